/* Real programs, which take their memory through their own allocator hooks. */
#define ZSTD_STATIC_LINKING_ONLY /* for its hooks */

#include <lauxlib.h>
#include <lualib.h>
#include <sqlite3.h>
#include <zstd.h>

#include "tests/bench/allocator.h"

enum {
    ZSTD_INPUT = 4 << 20,
    ZSTD_MESSAGE = 64 << 10,
    ZSTD_LEVEL = 6,
};

static const struct allocator_calls *calls;

static void *sqlite_allocate(int size)
{
    return calls->allocate((size_t)size);
}

static void *sqlite_reallocate(void *block, int size)
{
    return calls->reallocate(block, (size_t)size);
}

static int sqlite_size_of(void *block)
{
    return (int)calls->size_of(block);
}

static int sqlite_round_up(int size)
{
    return (size + 7) & ~7;
}

static int sqlite_start(void *unused)
{
    (void)unused;
    return SQLITE_OK;
}

static void sqlite_work(void)
{
    static const char script[] =
        "CREATE TABLE reading(sensor, day, note);"
        "WITH RECURSIVE n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n WHERE i < 60000)"
        "  INSERT INTO reading SELECT i * 31 % 211, i / 211, hex(i * 2654435761) || zeroblob(i % "
        "90)"
        "  FROM n;"
        "CREATE INDEX by_note ON reading(note);"
        "UPDATE reading SET note = note || sensor WHERE day % 2;"
        "SELECT sensor, length(group_concat(note)) FROM reading GROUP BY sensor;"
        "DELETE FROM reading WHERE sensor % 3 = 0;";
    sqlite3_mem_methods methods = {.xMalloc = sqlite_allocate,
                                   .xFree = calls->release,
                                   .xRealloc = sqlite_reallocate,
                                   .xSize = sqlite_size_of,
                                   .xRoundup = sqlite_round_up,
                                   .xInit = sqlite_start};
    sqlite3 *database = NULL;

    MUST(sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) == SQLITE_OK);
    MUST(sqlite3_open(":memory:", &database) == SQLITE_OK);
    MUST(sqlite3_exec(database, script, NULL, NULL, NULL) == SQLITE_OK);
    MUST(sqlite3_close(database) == SQLITE_OK);
}

static void *lua_hook(void *unused, void *block, size_t old_size, size_t size)
{
    (void)unused, (void)old_size;
    if (size > 0)
        return block ? calls->reallocate(block, size) : calls->allocate(size);
    calls->release(block);
    return NULL;
}

static void lua_work(void)
{
    static const char script[] = "local function tree(depth) return depth == 0 and {} or "
                                 "{tree(depth - 1), tree(depth - 1)} end "
                                 "local kept = tree(14) "
                                 "for round = 1, 200 do tree(10) end "
                                 "local words, counts = {}, {} "
                                 "for i = 1, 100000 do "
                                 "  words[i] = ('w%d'):format(i * 7919 % 30011) "
                                 "  counts[words[i]] = (counts[words[i]] or 0) + 1 "
                                 "end "
                                 "local text = '' "
                                 "for i = 1, 10000 do text = text .. words[i] end "
                                 "assert(#kept == 2 and #table.concat(words) > #text)";
    lua_State *state = lua_newstate(lua_hook, NULL);

    MUST(state);
    luaL_openlibs(state);
    MUST(!luaL_dostring(state, script));
    lua_close(state);
}

static void *zstd_allocate(void *unused, size_t size)
{
    (void)unused;
    return calls->allocate(size);
}

static void zstd_release(void *unused, void *block)
{
    (void)unused;
    calls->release(block);
}

/* A context for each message, as a server that keeps no state would have. */
static void zstd_work(void)
{
    static char message[ZSTD_MESSAGE];
    static char packed[ZSTD_COMPRESSBOUND(ZSTD_MESSAGE)];
    ZSTD_customMem hooks = {zstd_allocate, zstd_release, NULL};
    uint64_t random = 1;

    for (size_t done = 0, size; done < ZSTD_INPUT; done += size) {
        ZSTD_CCtx *packer = ZSTD_createCCtx_advanced(hooks);
        ZSTD_DCtx *unpacker = ZSTD_createDCtx_advanced(hooks);

        size = random_log_uniform(&random, 1024, ZSTD_MESSAGE);
        for (size_t i = 0; i < size; i++)
            message[i] = (char)(i < 64 || i % 16 == 0 ? 'a' + random_below(&random, 8)
                                                      : (unsigned)message[i - 48]);
        MUST(packer && unpacker);

        size_t length =
            ZSTD_compressCCtx(packer, packed, sizeof(packed), message, size, ZSTD_LEVEL);
        MUST(!ZSTD_isError(length));
        MUST(ZSTD_decompressDCtx(unpacker, message, sizeof(message), packed, length) == size);
        ZSTD_freeCCtx(packer);
        ZSTD_freeDCtx(unpacker);
    }
}

struct real_program {
    const char *name;
    void (*work)(void);
};

static void program_try(struct trial *trial, const void *subject)
{
    calls = trial->calls;
    if (trial->client)
        trial_heap = must_open(trial->client, "program", HEAPD_TEMPORARY);
    trial_start_memory(trial);
    trial_start_time(trial);
    ((const struct real_program *)subject)->work();
    trial_stop(trial, 1);
}

BENCH_GROUP(14, programs, JUDGED, "Real programs: CPU time, and peak resident memory")
{
    static const struct real_program programs[] = {
        {"SQLite: a table of 60,000 rows, in memory", sqlite_work},
        {"Lua: trees, tables and strings", lua_work},
        {"zstd: 4 MiB of messages, each with new contexts", zstd_work},
    };
    struct test_daemon *daemon = bench_daemon_start(NULL);

    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct entrant entrants[] = {{&heapd_calls, program_try, &programs[i], {0, 0}},
                                     {&glibc_calls, program_try, &programs[i], {0, 0}},
                                     {mimalloc_calls(), program_try, &programs[i], {0, 0}}};

        trials_hold(daemon, entrants, COUNT_OF(entrants), ROUNDS);
        for (size_t rival = 1; rival < COUNT_OF(entrants); rival++)
            report_outcomes(programs[i].name, &entrants[0], entrants[rival].calls->name,
                            &entrants[rival], FOR_SCALE);
    }
    test_daemon_free(daemon);
}
