/* The allocator workloads. One piece of code and one seed serve every allocator. */
#pragma once

#include <heapd.h>
#include <stdatomic.h>

#include "tests/bench/boost_segment.h"

enum allocator {
    HEAPD,
    BOOST,
    MIMALLOC,
    ALLOCATORS
};

enum pattern {
    PAIR,    /* allocate a block and free it */
    REPLACE, /* free one of the live blocks at random, and allocate another */
    BURST,   /* allocate all the blocks, then free them all */
    HANDOFF, /* one worker allocates, its partner frees */
};

struct workload {
    const char *name;
    enum pattern pattern;
    uint32_t blocks; /* that one process keeps live */
    uint32_t min_size, max_size;
    bool log_uniform;
};

enum {
    SIZES = 4096,
    PARCEL = 256,
    PARCELS = 16
};

/* Carries parcels of handles from one worker to its partner. Lives in shared memory. */
struct conveyor {
    _Alignas(64) atomic_uint sent;
    _Alignas(64) atomic_uint received;
    _Alignas(64) uint64_t parcels[PARCELS][PARCEL];
};

struct worker {
    const struct workload *workload;
    enum allocator allocator;
    heapd_client *client;
    heapd_heap *heap;
    struct boost_segment *segment;
    struct conveyor *conveyor;
    bool receives;
    uint32_t block_count;
    uint64_t random;
    void **blocks;
    uint32_t sizes[SIZES];
};

/* Call it before any worker uses mimalloc. */
void workload_load_mimalloc(void);

/* Draws the sizes, and brings the live blocks to a steady state. */
void worker_prepare(struct worker *worker);
/* Works until `*stop` is set. Returns how many blocks it freed. */
uint64_t worker_run(struct worker *worker, const atomic_bool *stop);
