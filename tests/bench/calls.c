/* The library's other calls, on small and large inputs. No targets: look for what is out of
 * proportion. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/bench/bench.h"

#define REPORT(work, ...)                                                                          \
    do {                                                                                           \
        double each = MEDIAN_OF(TIME_EACH(__VA_ARGS__));                                           \
        report_figure(work, TIME(each));                                                           \
    } while (0)

static const struct {
    const char *name;
    size_t bytes;
} sizes[] = {{"40 B", 40}, {"50 KB", 50000}, {"8 MB", 8000000}};

static heapd_client *client;
static heapd_heap *heap;

static void block_drop(void *block)
{
    MUST(block && heapd_free(heap, block) == 0);
}

static void report_handles(void)
{
    heapd_client *other = client_new();
    heapd_listing *listing = NULL;

    REPORT("connect, disconnect", heapd_disconnect(client_new()));
    REPORT("open a heap, close", heapd_close(must_open(other, "calls", 0)));
    REPORT("create a heap, close", heapd_close(must_open(other, "new", 0)));
    REPORT("open a heap, first malloc, close", heapd_heap *opened = must_open(other, "calls", 0);
           bench_fill(opened, 1, false); heapd_close(opened));
    REPORT("sync", MUST(heapd_sync(client) == 0));
    REPORT("status", status_of(client));
    REPORT("list", MUST(heapd_list(client, &listing) == 0); free(listing));
    REPORT("chmod", MUST(heapd_chmod(client, "calls", 0600) == 0));
    heapd_disconnect(other);
}

static void block_grow(size_t limit, size_t step)
{
    void *block = NULL;

    for (size_t size = step; size <= limit; size += step) {
        block = heapd_realloc(heap, block, size);
        MUST(block);
    }
    block_drop(block);
}

static void report_blocks(const char *name, size_t size)
{
    void *buffer = calloc(1, size);
    heapd_block block;

    MUST(buffer);
    REPORT(label("malloc, free: %s", name), block_drop(heapd_malloc(heap, size)));
    REPORT(label("calloc, free: %s", name), block_drop(heapd_calloc(heap, 1, size)));
    REPORT(label("aligned to 64 B, free: %s", name),
           block_drop(heapd_aligned_alloc(heap, 64, size)));
    REPORT(label("aligned to 2 MiB, free: %s", name),
           block_drop(heapd_aligned_alloc(heap, MIB(2), size)));
    REPORT(label("realloc in 20 steps, free: %s", name), block_grow(size, size / 20));
    REPORT(label("allocate and free by request: %s", name),
           MUST(heapd_ref_alloc(heap, size, 0, false, &block) == 0 &&
                heapd_ref_free(heap, block.ref) == 0));
    MUST(heapd_ref_alloc(heap, size, 0, false, &block) == 0);
    REPORT(label("write through the socket: %s", name),
           MUST(heapd_ref_write(heap, block.ref, 0, buffer, size) == 0));
    REPORT(label("read through the socket: %s", name),
           MUST(heapd_ref_read(heap, block.ref, 0, buffer, size) == 0));
    MUST(heapd_ref_free(heap, block.ref) == 0);
    free(buffer);
}

static void report_names(const char *among, size_t count)
{
    heapd_name_info *names = NULL;
    size_t listed = 0;
    heapd_ref ref = 0;

    for (size_t i = 0; i < count; i++)
        MUST(heapd_publish(heap, label("name-%zu", i), heapd_malloc(heap, 64)));
    REPORT(label("publish, among %s", among),
           MUST(heapd_publish(heap, "name-0", heapd_malloc(heap, 64))));
    REPORT(
        label("lookup, release, among %s", among),
        MUST(heapd_lookup(heap, "name-0", &ref, NULL, NULL) == 0 && heapd_release(heap, ref) == 0));
    REPORT(label("list %s", among), MUST(heapd_list_names(heap, &names, &listed) == 0);
           free(names));
}

/* Notes the time at which it holds each new frame. */
static _Noreturn void consumer_run(_Atomic uint64_t *held_ns)
{
    heapd_heap *own = must_open(client_new(), "calls", 0);
    heapd_watch *watch = NULL;
    heapd_ref ref = 0;

    MUST(heapd_watch_names(own, "frame", &watch) == 0);
    for (*held_ns = 1;; MUST(heapd_release(own, ref) == 0)) {
        MUST(heapd_watch_wait(watch, -1) == 0);
        MUST(heapd_lookup(own, "frame", &ref, NULL, NULL) == 0);
        *held_ns = clock_now_ns();
    }
}

static double frame_latency(const _Atomic uint64_t *held_ns)
{
    void *frame = heapd_malloc(heap, 8000000);

    MUST(frame);
    memset(frame, 1, 8000000);
    uint64_t start_ns = clock_now_ns();

    MUST(heapd_publish(heap, "frame", frame));
    WAIT_UNTIL(*held_ns > start_ns);
    return (double)(*held_ns - start_ns) * 1e-9;
}

static void report_frames(void)
{
    _Atomic uint64_t *held_ns = process_shared_memory(sizeof *held_ns);
    pid_t consumer = process_fork();

    if (consumer == 0)
        consumer_run(held_ns);
    WAIT_UNTIL(*held_ns);
    report_figure("an 8 MB frame, from publish until a sleeping consumer holds it",
                  TIME(MEDIAN_OF(frame_latency(held_ns))));
    process_kill(consumer);
    munmap(held_ns, sizeof *held_ns);
}

static void report_spaces(void)
{
    heapd_client *other = client_new();
    struct full_guest guest = bench_full_guest(other, "full", 0);
    heapd_mapping *mappings = NULL;
    heapd_space *tool = NULL;
    size_t count = 0;

    REPORT("create a space, close",
           heapd_space_close(bench_space_create(client, "new", HEAPD_PROFILE_HLE, 0)));
    REPORT("attach to a space, close", MUST(heapd_space_attach(client, "full", 0, &tool) == 0);
           heapd_space_close(tool));
    MUST(heapd_space_attach(client, "full", 0, &tool) == 0);
    REPORT("its maps", MUST(heapd_space_maps(tool, &mappings, &count) == 0); free(mappings));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        REPORT(label("a tool's heapd_write: %s", sizes[i].name),
               MUST(heapd_write(tool, guest.address, guest.host + MIB(32), sizes[i].bytes) == 0));
    heapd_disconnect(other);
}

BENCH_GROUP(80, calls, TIMED, "Other calls")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);

    client = client_new();
    heap = must_open(client, "calls", 0);
    report_handles();
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        report_blocks(sizes[i].name, sizes[i].bytes);
    report_names("10 names", 10);
    report_names("1,000 names", 1000);
    report_frames();
    report_spaces();
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
