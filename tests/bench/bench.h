/* The groups of benchmarks, and the fixtures that they share. */
#pragma once

#include <heapd.h>

#include "tests/bench/measure.h"
#include "tests/bench/report.h"
#include "tests/support/daemon.h"

void bench_race(void);
void bench_socket(void);
void bench_polling(void);
void bench_scale(void);
void bench_memory(void);
void bench_soak(void);
void bench_guest(void);
void bench_tools(void);
void bench_calls(void);
void bench_commands(void);

/* False if the group was named as GROUP:PREFIX, and `name` does not start with the prefix. */
bool bench_wants(const char *name);

enum {
    MILLION = 1000000
};

#define LARGE_QUOTA ((uint64_t)1024 * MIB)

/* A private daemon with a descriptor store, which later clients and programs use. NULL gives the
 * default settings. */
struct test_daemon *bench_daemon_start(const char *config);
void bench_daemon_use(const struct test_daemon *daemon);

/* A quota of 0 is the default. */
heapd_client *bench_connect(uint64_t quota);
heapd_heap *bench_open(heapd_client *client, const char *name);
heapd_status bench_status(heapd_client *client);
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
size_t bench_daemon_descriptors(const struct test_daemon *daemon);
/* Waits until what is free now has gone back to the kernel. */
void bench_await_decay(heapd_client *client);
