/* What a load test is to do, from its options. */
#pragma once

#include "tools/cli/call.h"

/* Of the clients that make the load. */
#define PLAN_LABEL "heapctl bench"

enum path {
    PATH_SOCKET,
    PATH_LEASE,
    PATH_ECHO, /* the socket path, to a bare echo instead of the daemon */
};
enum workload {
    WORKLOAD_HEAP,
    WORKLOAD_HOLD,
    WORKLOAD_GUEST,
    WORKLOAD_MIXED,
    /* The rest always go through the library. */
    WORKLOAD_SNAPSHOT,
    WORKLOAD_NAMES,
    WORKLOAD_QUEUES,
};
enum {
    MAX_SIZE_RANGES = 16
};

extern const char *const path_names[];
extern const char *const workload_names[];

struct plan {
    enum path path;
    enum workload workload;
    uint32_t clients, threads;
    uint32_t pipeline; /* requests in flight for each client */
    uint32_t batch;    /* blocks in a request */
    uint32_t live;     /* blocks that each client keeps */
    struct size_range {
        uint32_t least, count;
    } sizes[MAX_SIZE_RANGES];
    uint32_t size_count;
    uint64_t duration_ns;
    uint64_t rate;         /* requests a second, of all clients; 0 for as many as possible */
    bool check_all;        /* every byte of a block, rather than its ends */
    uint64_t p99_limit_ns; /* of a ramp, which goes up to `clients`; else 0 */

    /* Each trial sets the rest. */
    struct echo *echo;
    const char *socket_path;
    uint64_t quota;
    char heap[32];
    /* The payload of a block at offset 0, in this process's own mapping of the heap. */
    unsigned char *payloads;
    uint64_t reserved;
};

void plan_read(struct plan *plan, struct call *call);
