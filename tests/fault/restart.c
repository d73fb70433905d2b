/* What a restart keeps, what it refuses to touch, and what clients see when the state is gone. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "daemon/state/state.h"
#include "tests/fault/fixture.h"
#include "tests/support/process.h"
#include "tests/support/suite.h"

enum {
    LEASED = 100,
    DIRECT = 20 << 20,
    LONG_WAIT_MS = 60000,
    SURVIVOR_EVERY = 20,
    FREED_RECORD_BYTES = 200 * 4096, /* of 700 pages at least; other pages come and go */
};

static heapd_heap *heap;

static void setup(void)
{
    service_open((struct test_daemon_options){.config = "[daemon]\ndecay = 1ms\n"});
    heap = must_open(observer, "kept", 0);
}

TEST_FIXTURE(setup, service_close)

/* A client with two blocks of its own and one that it has shared, which stops itself. When it is
 * continued, it checks and frees its own. */
static pid_t sleeper_start(void)
{
    pid_t pid = process_fork();
    int status;

    if (pid == 0) {
        heapd_heap *own = must_open(client_new(), "kept", 0);
        void *leased = pattern_new(own, LEASED, 1);
        void *direct = pattern_new(own, DIRECT, 2);

        OK(RESULT_OF(heapd_share(own, pattern_new(own, LEASED, 3))));
        raise(SIGSTOP);
        pattern_expect(leased, LEASED, 1);
        pattern_expect(direct, DIRECT, 2);
        OK(heapd_free(own, direct));
        OK(heapd_free(own, leased));
        _exit(EXIT_SUCCESS);
    }
    REQUIRE(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
    return pid;
}

TEST(a_stopped_client_keeps_its_blocks_through_many_restarts)
{
    pid_t pid = sleeper_start();

    for (int i = 0; i < 5; i++) {
        server_crash();
        OK(heapd_trim(heap));
        test_daemon_restart(server);
        ck_assert_uint_eq(live_blocks_in(heap), 3);
    }
    REQUIRE(kill(pid, SIGCONT) == 0);
    ck_assert_int_eq(process_wait(pid), EXIT_SUCCESS);
}
END_TEST

TEST(a_client_that_died_in_the_gap_leaves_only_what_it_shared)
{
    pid_t pid = sleeper_start();
    uint64_t orphans = 0;

    test_daemon_kill(server);
    process_kill(pid);
    test_daemon_restart(server);
    WAIT_UNTIL(live_blocks_in(heap) == 1);
    OK(heapd_sweep(heap, 0, &orphans, NULL));
    ck_assert_uint_eq(orphans, 1);
    heapd_close(heap);
    service_expect_empty();
}
END_TEST

TEST(a_lease_works_in_the_gap)
{
    void *before = pattern_new(heap, LEASED, 1);
    heapd_ref queued = heapd_share(heap, heapd_aligned_alloc(heap, 4096, LEASED));

    test_daemon_kill(server);
    OK(heapd_free(heap, before));
    heapd_ref during = heapd_share(heap, pattern_new(heap, LEASED, 2));
    OK(heapd_free_ref(heap, queued));
    test_daemon_restart(server);

    void *block;
    OK(heapd_hold(heap, during, &block, NULL));
    pattern_expect(block, LEASED, 2);
    EXPECT(heapd_hold(heap, queued, NULL, NULL), HEAPD_E_STALE);
    OK(heapd_sync(observer));
    ck_assert_uint_eq(live_blocks_in(heap), 1);
}
END_TEST

TEST(names_holds_and_charges_are_as_they_were)
{
    heapd_client *reader = client_with_quota(1 << 20);
    heapd_heap *view = must_open(reader, "kept", HEAPD_READ_ONLY);
    heapd_ref old = heapd_publish(heap, "frame", pattern_new(heap, 5000, 1));
    heapd_ref found;
    void *block;

    OK(heapd_lookup(view, "frame", &found, &block, NULL));
    heapd_ref latest = heapd_publish(heap, "frame", pattern_new(heap, LEASED, 2));
    heapd_status before = status_of(reader);
    server_crash();

    heapd_status after = status_of(reader);
    ck_assert(after.client_id == before.client_id && after.quota == 1 << 20);
    ck_assert(after.charged == before.charged && after.charged > 5000);
    pattern_expect(block, 5000, 1);
    OK(heapd_release(view, old));
    ck_assert_uint_eq(status_of(reader).charged, 0);
    OK(heapd_lookup(view, "frame", &found, NULL, NULL));
    ck_assert_uint_eq(found, latest);
    heapd_disconnect(reader);
}
END_TEST

TEST(a_watch_wakes_at_a_restart_and_goes_on_working)
{
    heapd_watch *watch;

    OK(heapd_watch_names(heap, "frame", &watch));
    struct pollfd readable = {.fd = heapd_watch_fd(watch), .events = POLLIN};
    server_crash();
    ck_assert_int_eq(poll(&readable, 1, LONG_WAIT_MS), 1);
    OK(heapd_watch_wait(watch, 0));
    ck_assert_int_eq(poll(&readable, 1, 0), 0);

    OK(RESULT_OF(heapd_publish(heap, "frame", pattern_new(heap, LEASED, 1))));
    ck_assert_int_eq(poll(&readable, 1, LONG_WAIT_MS), 1);
    OK(heapd_watch_wait(watch, 0));
    EXPECT(heapd_watch_wait(watch, 0), HEAPD_E_TIMEOUT);
}
END_TEST

/* Opens the state file in the store for writing, as a daemon of another version would have it. */
static int stored_state_open(void)
{
    char *pattern = text_format("/proc/%d/fd/*", server->manager_pid);
    glob_t paths;
    int file = -1;

    REQUIRE(test_daemon_stored(server) > 0 && glob(pattern, 0, NULL, &paths) == 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        char target[64] = "";

        if (readlink(paths.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
            strstr(target, "heapd-state") && chmod(paths.gl_pathv[i], S_IRUSR | S_IWUSR) == 0)
            file = open(paths.gl_pathv[i], O_RDWR | O_CLOEXEC);
    }
    globfree(&paths);
    free(pattern);
    REQUIRE(file >= 0);
    return file;
}

static void state_set_version(int file, uint32_t version)
{
    REQUIRE(pwrite(file, &version, sizeof(version), offsetof(struct state_stamp, version)) > 0);
}

static uint64_t sparse_checksum(int file)
{
    uint64_t page[512];
    uint64_t sum = 0;

    for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0; at += (off_t)sizeof(page)) {
        REQUIRE(pread(file, page, sizeof(page), at) == sizeof(page));
        for (size_t i = 0; i < COUNT_OF(page); i++)
            sum = sum * 33 + page[i];
    }
    return sum;
}

TEST(state_of_another_version_is_left_for_the_daemon_that_can_read_it)
{
    void *block = pattern_new(heap, DIRECT, 1);
    heapd_client *newcomer;

    test_daemon_kill(server);
    size_t stored = test_daemon_stored(server);
    int file = stored_state_open();
    state_set_version(file, STATE_VERSION + 1);
    uint64_t checksum = sparse_checksum(file);
    test_daemon_restart(server);
    test_daemon_reload(server, "[quotas]\nclient-quota = 32M\n");

    EXPECT(heapd_connect(server->socket, NULL, &newcomer), HEAPD_E_VERSION);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "left alone"));
    EXPECT(heapd_validate(heap), HEAPD_E_VERSION);
    ck_assert_ptr_nonnull(strstr(test_daemon_log(server), "the kept state has format"));
    test_daemon_terminate(server);
    ck_assert_uint_eq(sparse_checksum(file), checksum);
    ck_assert_uint_eq(test_daemon_stored(server), stored);

    state_set_version(file, STATE_VERSION);
    test_daemon_restart(server);
    pattern_expect(block, DIRECT, 1);
    OK(heapd_free(heap, block));
    close(file);
}
END_TEST

TEST(after_a_stop_mappings_stay_readable_and_calls_say_that_the_state_is_gone)
{
    void *block = pattern_new(heap, LEASED, 1);
    heapd_ref ref = heapd_share(heap, block);

    test_daemon_stop(server);
    /* A new daemon with a heap of the same name must not be taken for the old. */
    test_daemon_restart(server);
    heapd_client *newcomer = client_new();
    heapd_heap *again = must_open(newcomer, "kept", HEAPD_EXCLUSIVE);
    heapd_ref new_ref = heapd_share(again, pattern_new(again, LEASED, 2));

    EXPECT(heapd_ref_free(heap, ref), HEAPD_E_GONE);
    EXPECT(RESULT_OF(heapd_malloc(heap, LEASED)), HEAPD_E_GONE);
    EXPECT(heapd_free(heap, block), HEAPD_E_GONE);
    pattern_expect(block, LEASED, 1);
    EXPECT(heapd_ref_free(again, ref), HEAPD_E_STALE);
    OK(heapd_ref_free(again, new_ref));
    heapd_disconnect(newcomer);
}
END_TEST

TEST(a_call_that_waits_for_the_daemon_ends_when_the_service_stops)
{
    int ready[2];
    char byte;

    REQUIRE(pipe(ready) == 0);
    pid_t pid = process_fork();
    if (pid == 0) {
        heapd_client *client = client_new();
        int error;

        REQUIRE(write(ready[1], "!", 1) == 1);
        while (!(error = heapd_sync(client)))
            sleep_us(100);
        EXPECT(error, HEAPD_E_GONE);
        _exit(EXIT_SUCCESS);
    }
    REQUIRE(read(ready[0], &byte, 1) == 1);
    test_daemon_kill(server);
    test_daemon_stop(server);
    ck_assert_int_eq(process_wait(pid), EXIT_SUCCESS);
}
END_TEST

TEST(the_last_good_settings_stay_across_a_restart)
{
    test_daemon_reload(server, "[quotas]\nclient-quota = 3M\n");
    WAIT_UNTIL(status_of(observer).quota == 3 << 20);
    test_daemon_kill(server);
    test_daemon_reload(server, "[quotas]\nclient-quota = plenty\n");
    test_daemon_restart(server);

    ck_assert_uint_eq(status_of(observer).quota, 3 << 20);
    ck_assert_ptr_nonnull(strstr(test_daemon_log(server), "plenty"));
}
END_TEST

TEST(bad_settings_with_none_before_them_never_become_the_defaults)
{
    test_daemon_stop(server);
    test_daemon_reload(server, "[quotas]\nclient-quota = plenty\n");
    for (int i = 0; i < 2; i++) {
        test_daemon_launch(server);
        ck_assert(!test_daemon_wait_ready(server));
        ck_assert_int_eq(test_daemon_wait_exit(server), EX_CONFIG);
    }
}
END_TEST

/* Compaction moves records and punches the pages that they leave, in the kept state itself. */
TEST(blocks_survive_the_compaction_of_their_records_and_a_crash)
{
    static heapd_ref refs[80000];

    /* A hold gives a leased block a record of its own. */
    for (size_t i = 0; i < COUNT_OF(refs); i++) {
        refs[i] = heapd_share(heap, pattern_new(heap, LEASED, i));
        OK(heapd_hold(heap, refs[i], NULL, NULL));
        OK(heapd_release(heap, refs[i]));
    }
    size_t before = process_memory(server->pid, "RssShmem");
    for (size_t i = 0; i < COUNT_OF(refs); i++)
        if (i % SURVIVOR_EVERY)
            OK(heapd_free_ref(heap, refs[i]));
    WAIT_UNTIL(process_memory(server->pid, "RssShmem") + FREED_RECORD_BYTES < before);

    server_crash();
    ck_assert_uint_eq(live_blocks_in(heap), COUNT_OF(refs) / SURVIVOR_EVERY);
    for (size_t i = 0; i < COUNT_OF(refs); i += SURVIVOR_EVERY) {
        pattern_expect(heapd_resolve(heap, refs[i]), LEASED, i);
        OK(heapd_ref_free(heap, refs[i]));
    }
}
END_TEST
