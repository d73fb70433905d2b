/* The daemon with a million blocks and a thousand clients: its memory, snapshots, recovery and
 * reclaim, and how long its largest requests keep another client waiting. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/bench/bench.h"

enum {
    SNAPSHOT_ROOM = MILLION + MILLION / 8
};

static heapd_client *client;
static heapd_snapshot_block *snapshot_blocks;

/* A bystander: another process, which makes a small request again and again. */
static struct probe {
    atomic_ulong replies, longest_ns;
} * probe;

static pid_t probe_start(void)
{
    pid_t child = process_fork();

    if (child == 0) {
        heapd_client *own = client_new();

        for (;; probe->replies++) {
            uint64_t waited = (uint64_t)(TIME_ONCE(status_of(own)) * 1e9);

            if (waited > probe->longest_ns)
                probe->longest_ns = waited;
            measure_sleep(200e-6);
        }
    }
    return child;
}

static void probe_await_replies(void)
{
    unsigned long seen = probe->replies;

    WAIT_UNTIL(probe->replies >= seen + 3);
}

/* Times the statements once, and reports the bystander's longest wait meanwhile. */
#define REPORT_STALL(work, ...)                                                                    \
    do {                                                                                           \
        pid_t bystander = probe_start();                                                           \
        probe_await_replies();                                                                     \
        probe->longest_ns = 0;                                                                     \
        report_figure(work, TIME(TIME_ONCE(__VA_ARGS__)));                                         \
        probe_await_replies();                                                                     \
        process_kill(bystander);                                                                   \
        report_limit("… another client's longest wait", TIME((double)probe->longest_ns * 1e-9),    \
                     0.1);                                                                         \
    } while (0)

static void snapshot_take(heapd_heap *heap, uint64_t live_blocks)
{
    heapd_snapshot_summary summary;

    MUST(heapd_snapshot(heap, &summary, snapshot_blocks, SNAPSHOT_ROOM) == 0);
    MUST(summary.live_blocks == live_blocks);
}

/* From the launch of a new daemon to its first reply to an old client. */
static double recovery_time(void)
{
    test_daemon_kill(server);
    return TIME_ONCE(test_daemon_launch(server); status_of(client);
                     MUST(test_daemon_wait_ready(server)));
}

static void report_million(const char *kind, bool by_request)
{
    heapd_client *creator = client_with_quota(LARGE_QUOTA);
    heapd_heap *small = must_open(creator, "small", 0);
    heapd_heap *large = must_open(creator, "large", 0);
    heapd_heap *kept = must_open(client, "large", 0);

    bench_fill(small, MILLION / 10, by_request);
    double before = bench_daemon_bytes(server, client);

    bench_fill(large, MILLION, by_request);
    report_limit(label("the daemon's memory for each of a million %s blocks", kind),
                 FIGURE((bench_daemon_bytes(server, client) - before) / MILLION, BYTES), 64);
    report_duel("snapshot of them, with validation", "ten snapshots of 100,000",
                DUEL(TIME_ONCE(snapshot_take(large, MILLION)),
                     TIME_ONCE(for (int i = 0; i < 10; i++) snapshot_take(small, MILLION / 10))),
                AT_MOST(1.5));
    report_limit("recovery after kill -9", TIME(MEDIAN_OF(recovery_time())), 0.5);
    REPORT_STALL("snapshot", snapshot_take(large, MILLION));
    REPORT_STALL("validate", MUST(heapd_validate(large) == 0));
    REPORT_STALL("trim", MUST(heapd_trim(large) == 0));
    REPORT_STALL("disconnect", heapd_disconnect(creator));
    if (by_request)
        REPORT_STALL("sweep of a million orphans", MUST(heapd_sweep(kept, 0, NULL, NULL) == 0));
    heapd_close(kept);
    heapd_destroy(client, "small");
}

static void report_large_requests(void)
{
    heapd_client *own = client_with_quota(LARGE_QUOTA);
    heapd_heap *heap = must_open(own, "big", 0);
    heapd_checkpoint *checkpoint = NULL;
    heapd_block block;

    MUST(heapd_ref_alloc(heap, MIB(31), 0, false, &block) == 0);
    memset(heapd_resolve(heap, block.ref), 1, MIB(31));
    bench_fill(heap, 1, true);
    REPORT_STALL("realloc by request that moves 31 MiB",
                 MUST(heapd_ref_realloc(heap, block.ref, MIB(60), &block) == 0));
    memset(heapd_resolve(heap, block.ref), 1, MIB(60));
    MUST(heapd_ref_free(heap, block.ref) == 0);
    REPORT_STALL("60 MiB zeroed by request, over used pages",
                 MUST(heapd_ref_alloc(heap, MIB(60), 0, true, &block) == 0));
    REPORT_STALL("destroy of that heap", heapd_close(heap); MUST(heapd_destroy(own, "big") == 0));

    struct full_guest guest = bench_full_guest(own, "guest", HEAPD_SPACE_OWNERLESS);

    MUST(heapd_checkpoint_save(guest.space, NULL, -1, &checkpoint) == 0);
    REPORT_STALL("FREE of a full guest's memory",
                 bench_control(guest.space, HEAPD_OP_FREE, guest.address, guest.size, 0));
    REPORT_STALL("restore of all of it",
                 MUST(heapd_checkpoint_restore(guest.space, checkpoint, -1) == 0));
    REPORT_STALL("destroy of that guest", MUST(heapd_space_destroy(own, "guest") == 0));
    heapd_checkpoint_free(checkpoint);
    heapd_disconnect(own);
}

/* From the signal until the heap is charged to nobody. */
static double reclaim_time(size_t blocks)
{
    atomic_bool *filled = process_shared_memory(sizeof *filled);
    pid_t child = process_fork();

    if (child == 0) {
        bench_fill(must_open(client_new(), "victim", 0), blocks, false);
        *filled = true;
        pause();
    }
    WAIT_UNTIL(*filled);
    double elapsed = TIME_ONCE(MUST(kill(child, SIGKILL) == 0);
                               while (bench_heap_info(client, "victim").usage.charged > 0)
                                   measure_sleep(100e-6));

    process_wait(child);
    munmap(filled, sizeof *filled);
    return elapsed;
}

static void report_reclaim(void)
{
    heapd_heap *heap = must_open(client, "victim", 0);

    report_limit("reclaim after kill -9 of a client with 1,000 blocks",
                 TIME(MEDIAN_OF(reclaim_time(1000))), 0.1);
    report_limit("the same with a million", TIME(MEDIAN_OF(reclaim_time(MILLION))), 0.1);
    heapd_close(heap);
}

static void report_thousand_clients(void)
{
    enum {
        CLIENTS = 1000
    };
    heapd_client *clients[CLIENTS];
    heapd_heap *heaps[CLIENTS];
    heapd_listing *listing = NULL;
    double before = bench_daemon_bytes(server, client);

    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = client_new();
        heaps[i] = must_open(clients[i], "crowd", 0);
    }
    report_limit("the daemon's memory for each of 1,000 idle clients with a heap open",
                 FIGURE((bench_daemon_bytes(server, client) - before) / CLIENTS, BYTES), KIB(32));
    for (size_t i = 0; i < CLIENTS; i++)
        bench_fill(heaps[i], 100, false);
    report_limit("the same, once each has allocated 100 blocks",
                 FIGURE((bench_daemon_bytes(server, client) - before) / CLIENTS, BYTES), KIB(32));
    REPORT_STALL("list of them", MUST(heapd_list(client, &listing) == 0));
    free(listing);
    report_figure("recovery with them", TIME(recovery_time()));
    for (size_t i = 0; i < CLIENTS; i++)
        heapd_disconnect(clients[i]);
}

/* Each part has a new daemon, so that none finds memory that an earlier one left. */
static void part_run(const char *name, void (*part)(void))
{
    if (!bench_wants(name))
        return;
    bench_daemon_start(NULL);
    client = client_new();
    part();
    heapd_disconnect(client);
    server_stop();
}

static void report_million_leased(void)
{
    report_million("leased", false);
}

static void report_million_shared(void)
{
    report_million("shared", true);
}

BENCH_GROUP(40, scale, JUDGED, "A million blocks and a thousand clients")
{
    probe = process_shared_memory(sizeof *probe);
    snapshot_blocks = process_shared_memory(SNAPSHOT_ROOM * sizeof *snapshot_blocks);
    part_run("leased", report_million_leased);
    part_run("shared", report_million_shared);
    part_run("reclaim", report_reclaim);
    part_run("clients", report_thousand_clients);
    part_run("large", report_large_requests);
    munmap(snapshot_blocks, SNAPSHOT_ROOM * sizeof *snapshot_blocks);
    munmap(probe, sizeof *probe);
}
