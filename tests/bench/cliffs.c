/* Work that lies just outside the usual workloads, where an allocator may have a cliff. */
#include "tests/bench/situation.h"

enum {
    CLIFF_ROUNDS = 3
};

#define PAIR(size)                                                                                 \
    .threads = 1, .blocks = 1, .min_size = (size), .max_size = (size), .writes_one_byte = true
#define WORK(kind, thread_count, block_count, least, most)                                         \
    {                                                                                              \
        .habit = (kind), .threads = (thread_count), .blocks = (block_count), .min_size = (least),  \
        .max_size = (most)                                                                         \
    }
#define CROWD(count) WORK(REPLACING, count, 64000, 16, 1500)

struct row {
    const char *name;
    struct situation situation;
};

static void rows_compare(const struct test_daemon *daemon, const struct row *rows, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct entrant entrants[] = {{&heapd_calls, situation_try, &rows[i].situation, {0, 0}},
                                     {&heapd_calls, situation_try, &rows[0].situation, {0, 0}}};

        if (!bench_wants(rows[i].name))
            continue;
        trials_hold(daemon, entrants, COUNT_OF(entrants), CLIFF_ROUNDS);
        report_outcomes(rows[i].name, &entrants[0], rows[0].name, &entrants[1], AT_MOST(10));
    }
}

static void pairs_measure(const struct test_daemon *daemon)
{
    static const struct row pairs[] = {
        {"a plain pair of 64 B", {PAIR(64)}},
        {"pair, beside an empty guest", {PAIR(64), .guests = 1}},
        {"pair of 64 KiB, beside two", {PAIR(KIB(64)), .guests = 2}},
        {"pair, in a heap of 16 MiB", {PAIR(64), .reserve = MIB(16)}},
        {"pair, in a heap that is 3/4 full", {PAIR(64), .reserve = MIB(64), .ballast = MIB(48)}},
        {"pair of 4 KiB, page-aligned", {PAIR(KIB(4)), .alignment = KIB(4)}},
        {"pair of 64 KiB, page-aligned", {PAIR(KIB(64)), .alignment = KIB(4)}},
        {"pair of 16 MiB", {PAIR(MIB(16))}},
    };
    static const struct row crowds[] = {
        {"1 thread", CROWD(1)},
        {"threads: 100, with 49 MiB live", CROWD(100)},
        {"threads: 1,000, with 49 MiB live", CROWD(1000)},
    };

    rows_compare(daemon, pairs, COUNT_OF(pairs));
    rows_compare(daemon, crowds, COUNT_OF(crowds));
}

static void rivalries_measure(const struct test_daemon *daemon)
{
    const struct {
        struct row row;
        const struct allocator_calls *rival;
        double most_time, most_memory; /* as multiples of the rival's */
        double most_bytes;
    } rivalries[] = {
        {{"realloc by 8 B to 4 MiB", WORK(GROWING, 1, 1, 8, MIB(4))}, &glibc_calls, 3, 0, 0},
        {{"realloc by 4 KiB to 16 MiB", WORK(GROWING, 1, 1, KIB(4), MIB(16))},
         &glibc_calls,
         3,
         0,
         0},
        {{"small blocks that another thread frees", WORK(PASSING, 2, 8192, 16, 256)},
         mimalloc_calls(),
         1.3,
         2,
         0},
        {{"small blocks that threads inherit", WORK(INHERITING, 2, 8192, 16, 1000)},
         mimalloc_calls(),
         1.3,
         2,
         0},
        {{"large blocks that another thread frees", WORK(PASSING, 2, 40, 20000, 400000)},
         mimalloc_calls(),
         0,
         0,
         MIB(24)},
        {{"large blocks that threads inherit", WORK(INHERITING, 1, 40, 20000, 400000)},
         mimalloc_calls(),
         0,
         0,
         MIB(24)},
    };

    for (size_t i = 0; i < COUNT_OF(rivalries); i++) {
        const struct row *row = &rivalries[i].row;
        const struct allocator_calls *rival = rivalries[i].rival;
        struct entrant entrants[] = {{&heapd_calls, situation_try, &row->situation, {0, 0}},
                                     {rival, situation_try, &row->situation, {0, 0}}};

        if (!bench_wants(row->name))
            continue;
        trials_hold(daemon, entrants, COUNT_OF(entrants), ROUNDS);
        report_outcomes(row->name, &entrants[0], rival->name, &entrants[1],
                        AT_MOST(rivalries[i].most_time));

        struct figure memory = FIGURE(entrants[0].outcome.bytes, BYTES);
        if (rivalries[i].most_memory > 0)
            report_ratio("their memory", memory, rival->name,
                         FIGURE(entrants[1].outcome.bytes, BYTES),
                         AT_MOST(rivalries[i].most_memory));
        if (rivalries[i].most_bytes > 0)
            report_limit("their memory, with 8 MiB live", memory, rivalries[i].most_bytes);
    }
}

/* Allocates for the worst case, shrinks to what was used, and keeps the block. */
static void shrinking_measure(void)
{
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "shrinking", HEAPD_TEMPORARY);

    for (int i = 0; i < 100; i++)
        MUST(heapd_realloc(heap, must_malloc(heap, MIB(20)), 1000));
    OK(heapd_trim(heap));
    report_limit("charged for 100 blocks that shrank from 20 MiB to 1,000 B",
                 FIGURE((double)status_of(client).charged, BYTES), KIB(100));
    heapd_disconnect(client);
}

static void outgrowing_measure(void)
{
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "outgrowing", HEAPD_TEMPORARY);
    size_t size = MIB(1);

    for (void *buffer = NULL; (buffer = heapd_realloc(heap, buffer, size)); size += MIB(1))
        must_malloc(heap, KIB(20));
    MUST(heapd_last_error() == HEAPD_E_QUOTA);
    report_ratio("a buffer that grows beside other blocks, when it is refused",
                 FIGURE((double)size, BYTES), "the quota",
                 FIGURE((double)status_of(client).quota, BYTES), FOR_SCALE);
    heapd_disconnect(client);
}

BENCH_GROUP(12, cliffs, JUDGED, "Unusual work: CPU time for a step, and peak resident memory")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);

    pairs_measure(daemon);
    rivalries_measure(daemon);
    if (bench_wants("realloc")) {
        shrinking_measure();
        outgrowing_measure();
    }
    test_daemon_free(daemon);
}
