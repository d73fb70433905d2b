/* SQLite with heapd as its allocator: two processes on one heap, while a third takes snapshots. */
#include "tests/programs/fixture.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Sorts, joins and growing strings, for blocks of many sizes and many reallocations. */
static const char workload[] =
    "CREATE TABLE item(id INTEGER PRIMARY KEY, shelf, name, body);"
    "WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 20000)"
    "  INSERT INTO item SELECT i, i * %d %% 97, printf('%%x', i * 2654435761 %% 1000003),"
    "                          printf('%%.*c', i * 7 %% 500, 'x') FROM n;"
    "CREATE INDEX by_name ON item(name);"
    "SELECT shelf, count(*), sum(length(body)), group_concat(name) FROM item GROUP BY shelf;"
    "UPDATE item SET body = body || name || body WHERE id %% 3 = 0;"
    "DELETE FROM item WHERE id %% 5 = 0;"
    "SELECT a.id, b.name FROM item a JOIN item b ON b.id = a.shelf ORDER BY a.body, a.id LIMIT 500;"
    "SELECT length(group_concat(body)) FROM item;"
    "VACUUM;"
    "PRAGMA integrity_check;";

static heapd_heap *heap;

static void *shared_malloc(int size)
{
    return heapd_malloc(heap, (size_t)size);
}

static void shared_free(void *block)
{
    REQUIRE(heapd_free(heap, block) == 0);
}

static void *shared_realloc(void *block, int size)
{
    return heapd_realloc(heap, block, (size_t)size);
}

static int shared_size(void *block)
{
    return (int)heapd_block_size(heap, block);
}

static int shared_round_up(int size)
{
    return (size + 7) & ~7;
}

static int shared_init(void *unused)
{
    (void)unused;
    return heapd_connect(NULL, NULL, &client) || heapd_open(client, "sql", 0, NULL, &heap);
}

static void shared_shutdown(void *unused)
{
    (void)unused;
    heapd_disconnect(client);
}

static int print_row(void *out, int count, char **values, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%c", values[i], i + 1 < count ? '|' : '\n');
    return 0;
}

static char *results_path(int variant, bool shared)
{
    return text_format("%s/results-%d-%d", server->folder, variant, shared);
}

static void run_workload(int variant, bool shared)
{
    sqlite3_mem_methods methods = {shared_malloc,   shared_free, shared_realloc,  shared_size,
                                   shared_round_up, shared_init, shared_shutdown, NULL};
    FILE *out = fopen(results_path(variant, shared), "w");
    sqlite3 *database;

    REQUIRE(!shared || sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) == SQLITE_OK);
    REQUIRE(sqlite3_open(":memory:", &database) == SQLITE_OK);
    if (sqlite3_exec(database, text_format(workload, 3 + variant), print_row, out, NULL))
        test_fail("%s: %s", sqlite3_errmsg(database), heapd_last_message());
    REQUIRE(sqlite3_close(database) == SQLITE_OK && fclose(out) == 0);
    REQUIRE(sqlite3_memory_used() == 0 && sqlite3_shutdown() == SQLITE_OK);
}

static pid_t start_workload(int variant, bool shared)
{
    pid_t pid = process_fork();

    if (pid == 0) {
        run_workload(variant, shared);
        _exit(0);
    }
    return pid;
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};

    REQUIRE(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0);
    return info.si_pid == pid;
}

/* Returns the number of live blocks, in a snapshot that must agree with itself. */
static uint64_t check_snapshot(heapd_snapshot_summary *summary)
{
    struct layout layout = layout_of(heap);
    heapd_snapshot_block *blocks = layout.blocks;

    *summary = layout.summary;
    uint64_t end = summary->metadata_size;
    uint64_t live = 0;

    for (size_t i = 0; i < summary->block_count; i++) {
        REQUIRE(blocks[i].offset == end);
        end += blocks[i].size;
        live += blocks[i].state == HEAPD_BLOCK_LIVE;
    }
    ck_assert_uint_eq(end, summary->committed);
    ck_assert_uint_eq(live, summary->live_blocks);
    free(blocks);
    return live;
}

static char *read_results(int variant, bool shared)
{
    char *path = results_path(variant, shared);
    char *results = file_read(path, NULL);

    free(path);
    return results;
}

TEST_FIXTURE(fixture_setup, fixture_teardown)

TEST(sqlite_gives_the_same_results_as_under_malloc)
{
    heapd_snapshot_summary summary;

    OK(heapd_open(client, "sql", HEAPD_CREATE, NULL, &heap));
    pid_t workers[] = {start_workload(0, true), start_workload(1, true)};
    while (!has_ended(workers[0]) || !has_ended(workers[1])) {
        check_snapshot(&summary);
        sleep_us(2000);
    }

    for (int variant = 0; variant < 2; variant++) {
        ck_assert_int_eq(process_wait(workers[variant]), 0);
        ck_assert_int_eq(process_wait(start_workload(variant, false)), 0);
        char *expected = read_results(variant, false);
        char *results = read_results(variant, true);
        ck_assert(strstr(expected, "\nok\n") && strcmp(results, expected) == 0);
        free(expected);
        free(results);
    }
    WAIT_UNTIL(check_snapshot(&summary) == 0);
    ck_assert_uint_gt(summary.total_allocs, 100000);
    OK(heapd_validate(heap));
}
