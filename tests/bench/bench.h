/* The groups of benchmarks, and the fixtures that they share. */
#pragma once

#include "tests/bench/measure.h"
#include "tests/bench/report.h"
#include "tests/support/fixture.h"

struct bench_group {
    int place; /* groups run and are listed in this order */
    const char *name, *title;
    void (*measure)(void);
    enum {
        JUDGED,
        TIMED,
        ON_REQUEST /* judged, but it takes long */
    } kind;
};

/* Opens the function that measures a group, and registers it:
 *
 *     BENCH_GROUP(40, scale, JUDGED, "A million blocks and a thousand clients")
 *     {
 *         report_limit(...);
 *     }
 */
#define BENCH_GROUP(place, name, kind, title)                                                      \
    static void name##_group_measure(void);                                                        \
    __attribute__((constructor)) static void name##_group_register(void)                           \
    {                                                                                              \
        bench_register((struct bench_group){place, #name, title, name##_group_measure, kind});     \
    }                                                                                              \
    static void name##_group_measure(void)

void bench_register(struct bench_group group);

/* False if the group was named as GROUP:PREFIX, and `name` does not start with the prefix. */
bool bench_wants(const char *name);

enum {
    MILLION = 1000000
};

#define LARGE_QUOTA MIB(1024)

/* A private daemon with a descriptor store, which later clients and programs use. NULL gives the
 * default settings. */
struct test_daemon *bench_daemon_start(const char *config);
void bench_daemon_use(const struct test_daemon *daemon);

heapd_heap_info bench_heap_info(heapd_client *client, const char *name);
/* Leaves small live blocks in the heap: private ones from a lease, or shared ones by request. */
void bench_fill(heapd_heap *heap, size_t count, bool by_request);

/* A space with no page of its 64 MiB budget left, each holding random bytes. */
struct full_guest {
    heapd_space *space;
    uint32_t address, size; /* of its one large allocation */
    unsigned char *host;
};

heapd_space *bench_space_create(heapd_client *client, const char *name, uint32_t profile,
                                uint32_t flags);
struct full_guest bench_full_guest(heapd_client *client, const char *name, uint32_t flags);
/* ControlMemory, which must succeed. Returns the address. */
uint32_t bench_control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t size,
                       uint32_t permissions);

/* Runs a program, which must succeed, and discards its output. */
void bench_run(const char *const *argv, const char *input);

#define HEAPCTL(...) STRINGS((TEST_BIN_DIR "/heapctl"), __VA_ARGS__)

/* A run of `heapctl bench`. */
struct load {
    const char *path, *workload, *clients, *pipeline, *batch;
};

struct throughput {
    double per_second;
    double cpu_each; /* the server's CPU time for one operation */
};

struct throughput bench_load(const struct test_daemon *daemon, const struct load *load);

/* Bytes that the daemon holds in private memory and in memfds, apart from the contents of heaps. */
double bench_daemon_bytes(const struct test_daemon *daemon, heapd_client *client);
/* Waits until what is free now has gone back to the kernel. */
void bench_await_decay(heapd_client *client);
