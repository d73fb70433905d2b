/* Whether memory goes back: resident bytes after churn, an idle daemon, and a long soak. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/bench.h"

static const struct churn {
    const char *name, *sizes;
    uint32_t blocks, min_size, max_size, replacements;
} churns[] = {
    {"small", "100,000 blocks of 16 B to 1 KiB", 100000, 16, KIB(1), 2000000},
    {"medium", "10,000 blocks of 16 B to 16 KiB", 10000, 16, KIB(16), 1000000},
    {"large", "100 blocks of 16 KiB to 1 MiB", 100, KIB(16), MIB(1), 10000},
};

/* Every byte is written, so that all the pages of every block have been resident. */
static void churn_run(heapd_heap *heap, const struct churn *churn, uint64_t seed)
{
    void **blocks = calloc(churn->blocks, sizeof *blocks);

    MUST(blocks);
    for (uint32_t i = 0; i < churn->replacements; i++) {
        void **slot = &blocks[random_below(&seed, churn->blocks)];
        size_t size = random_log_uniform(&seed, churn->min_size, churn->max_size);

        MUST(heapd_free(heap, *slot) == 0);
        *slot = heapd_malloc(heap, size);
        MUST(*slot);
        memset(*slot, 1, size);
    }
    free(blocks);
}

BENCH_GROUP(50, memory, JUDGED, "Memory after churn")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *clients[COUNT_OF(churns)];
    heapd_heap *heaps[COUNT_OF(churns)];

    for (size_t i = 0; i < COUNT_OF(churns); i++) {
        clients[i] = client_new();
        heaps[i] = must_open(clients[i], churns[i].name, 0);
        churn_run(heaps[i], &churns[i], i + 1);
    }
    bench_await_decay(clients[0]);

    double cpu_before = measure_cpu_time(daemon->pid);
    double elapsed = TIME_ONCE(measure_sleep(1));

    report_limit("an idle daemon with clients and blocks",
                 FIGURE((measure_cpu_time(daemon->pid) - cpu_before) / elapsed, CPU_SHARE), 0);
    for (size_t i = 0; i < COUNT_OF(churns); i++) {
        heapd_snapshot_summary summary;

        MUST(heapd_snapshot(heaps[i], &summary, NULL, 0) == HEAPD_E_BUFFER);
        report_ratio(label("resident after decay: %s", churns[i].sizes),
                     FIGURE((double)summary.resident, BYTES), "live block bytes",
                     FIGURE((double)summary.live_bytes, BYTES), AT_MOST(1.25));
        heapd_disconnect(clients[i]);
    }
    test_daemon_free(daemon);
}

/* One client's whole life, with a bit of everything. Every other one is cut short. */
static _Noreturn void soak_visit(uint64_t visit)
{
    struct churn churn = churns[visit % COUNT_OF(churns)];
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "soak", 0);
    heapd_space *space =
        bench_space_create(client, "soak-guest", HEAPD_PROFILE_HLE, HEAPD_SPACE_UNIQUE);
    heapd_watch *watch = NULL;
    heapd_ref ref = 0;

    churn.replacements /= 50;
    MUST(heapd_watch_names(heap, NULL, &watch) == 0);
    churn_run(heap, &churn, visit);
    MUST(heapd_publish(heap, "latest", heapd_malloc(heap, MIB(1))));
    MUST(heapd_lookup(heap, "latest", &ref, NULL, NULL) == 0);
    MUST(heapd_store32(space, bench_control(space, HEAPD_OP_ALLOC, 0, MIB(1), 3), 1) == 0);
    MUST(heapd_validate(heap) == 0);
    if (visit % 2)
        heapd_disconnect(client);
    _exit(0);
}

struct footprint {
    double daemon_bytes, resident, descriptors;
};

/* The load lasts `seconds`. One lease lives through all of it. */
static struct footprint soak_for(double seconds, const struct test_daemon *daemon,
                                 heapd_client *client, heapd_heap *heap)
{
    static uint64_t visits;

    for (double end = measure_now() + seconds; measure_now() < end; visits++) {
        pid_t child = process_fork();

        if (child == 0)
            soak_visit(visits);
        for (uint64_t random = visits, i = 0; i < 1000; i++)
            MUST(heapd_free(heap, heapd_malloc(heap, random_log_uniform(&random, 16, MIB(1)))) ==
                 0);
        MUST(process_wait(child) == 0);
    }
    bench_await_decay(client);
    return (struct footprint){bench_daemon_bytes(daemon, client),
                              (double)bench_heap_info(client, "soak").resident,
                              (double)process_descriptors(daemon->pid)};
}

BENCH_GROUP(100, soak, ON_REQUEST, "Growth over ten minutes of mixed load")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "soak", 0);
    struct footprint early = soak_for(60, daemon, client, heap);
    struct footprint late = soak_for(540, daemon, client, heap);

    /* High-water marks still creep a little under a random load; a leak would give about 10x. */
    report_ratio("the daemon's memory", FIGURE(late.daemon_bytes, BYTES), "after one minute",
                 FIGURE(early.daemon_bytes, BYTES), AT_MOST(1.1));
    report_ratio("the heap's resident bytes", FIGURE(late.resident, BYTES), "after one minute",
                 FIGURE(early.resident, BYTES), AT_MOST(1.1));
    report_limit("the daemon's descriptors", FIGURE(late.descriptors, COUNT), early.descriptors);
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
