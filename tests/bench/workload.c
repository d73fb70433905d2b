/* The allocator workloads. Each is written once and inlined for each allocator, so that every
 * allocator is reached by one call. Each block is written when allocated and read when freed. */
#include "tests/bench/workload.h"

#include <sched.h>
#include <stdlib.h>

#include "tests/bench/allocator.h"

#define SPECIALISED static inline __attribute__((always_inline))

enum {
    STEP = 256,
    MARK = 0x5a
};

static void *(*mi_malloc)(size_t size);
static void (*mi_free)(void *block);

void workload_load_mimalloc(void)
{
    mi_malloc = mimalloc_calls()->allocate;
    mi_free = mimalloc_calls()->release;
}

SPECIALISED void *block_new(struct worker *worker, enum allocator allocator, size_t size)
{
    void *block = allocator == HEAPD   ? heapd_malloc(worker->heap, size)
                  : allocator == BOOST ? boost_allocate(worker->segment, size)
                                       : mi_malloc(size);

    MUST(block);
    *(volatile char *)block = MARK;
    return block;
}

SPECIALISED void block_free(struct worker *worker, enum allocator allocator, void *block)
{
    MUST(*(volatile char *)block == MARK);
    if (allocator == HEAPD)
        MUST(heapd_free(worker->heap, block) == 0);
    else if (allocator == BOOST)
        boost_deallocate(worker->segment, block);
    else
        mi_free(block);
}

SPECIALISED uint64_t handle_new(struct worker *worker, enum allocator allocator, size_t size)
{
    void *block = block_new(worker, allocator, size);

    return allocator == HEAPD   ? heapd_share(worker->heap, block)
           : allocator == BOOST ? boost_handle_of(worker->segment, block)
                                : (uintptr_t)block;
}

SPECIALISED void handle_free(struct worker *worker, enum allocator allocator, uint64_t handle)
{
    if (allocator == HEAPD) {
        volatile char *block = heapd_resolve(worker->heap, handle);

        MUST(block && *block == MARK);
        MUST(heapd_free_ref(worker->heap, handle) == 0);
    } else if (allocator == BOOST) {
        block_free(worker, allocator, boost_address_of(worker->segment, handle));
    } else {
        block_free(worker, allocator, (void *)handle); // NOLINT(performance-no-int-to-ptr)
    }
}

SPECIALISED uint32_t pair_step(struct worker *worker, enum allocator allocator)
{
    size_t size = worker->workload->min_size;

    for (int i = 0; i < STEP; i++)
        block_free(worker, allocator, block_new(worker, allocator, size));
    return STEP;
}

SPECIALISED uint32_t replace_step(struct worker *worker, enum allocator allocator)
{
    uint64_t random = worker->random;

    for (int i = 0; i < STEP; i++) {
        void **slot = &worker->blocks[random_below(&random, worker->block_count)];

        block_free(worker, allocator, *slot);
        *slot = block_new(worker, allocator, worker->sizes[(random >> 20) % SIZES]);
    }
    worker->random = random;
    return STEP;
}

SPECIALISED void blocks_fill(struct worker *worker, enum allocator allocator)
{
    for (uint32_t i = 0; i < worker->block_count; i++)
        worker->blocks[i] = block_new(worker, allocator, worker->sizes[i % SIZES]);
}

SPECIALISED uint32_t burst_step(struct worker *worker, enum allocator allocator)
{
    blocks_fill(worker, allocator);
    for (uint32_t i = 0; i < worker->block_count; i++)
        block_free(worker, allocator, worker->blocks[i]);
    return worker->block_count;
}

/* A parcel whose first handle is 0 ends the round. */
SPECIALISED void handoff_send(struct worker *worker, enum allocator allocator,
                              const atomic_bool *stop)
{
    struct conveyor *conveyor = worker->conveyor;

    for (bool last = false; !last; conveyor->sent++) {
        uint64_t *parcel = conveyor->parcels[conveyor->sent % PARCELS];

        while (conveyor->sent - conveyor->received == PARCELS)
            sched_yield();
        last = *stop;
        for (int i = 0; i < PARCEL; i++)
            parcel[i] = last ? 0 : handle_new(worker, allocator, worker->workload->min_size);
    }
}

SPECIALISED uint64_t handoff_receive(struct worker *worker, enum allocator allocator)
{
    struct conveyor *conveyor = worker->conveyor;
    uint64_t freed = 0;

    for (bool last = false; !last; conveyor->received++) {
        const uint64_t *parcel = conveyor->parcels[conveyor->received % PARCELS];

        while (conveyor->sent == conveyor->received)
            sched_yield();
        last = parcel[0] == 0;
        for (int i = 0; i < PARCEL && !last; i++, freed++)
            handle_free(worker, allocator, parcel[i]);
    }
    /* Frees that are still queued are not done. */
    if (allocator == HEAPD)
        MUST(heapd_sync(worker->client) == 0);
    return freed;
}

SPECIALISED uint64_t pattern_run(struct worker *worker, enum allocator allocator,
                                 const atomic_bool *stop)
{
    enum pattern pattern = worker->workload->pattern;
    uint64_t freed = 0;

    if (pattern == HANDOFF && worker->receives)
        return handoff_receive(worker, allocator);
    if (pattern == HANDOFF) {
        handoff_send(worker, allocator, stop);
        return 0;
    }
    do
        freed += pattern == PAIR      ? pair_step(worker, allocator)
                 : pattern == REPLACE ? replace_step(worker, allocator)
                                      : burst_step(worker, allocator);
    while (!*stop);
    return freed;
}

uint64_t worker_run(struct worker *worker, const atomic_bool *stop)
{
    if (worker->allocator == HEAPD)
        return pattern_run(worker, HEAPD, stop);
    if (worker->allocator == BOOST)
        return pattern_run(worker, BOOST, stop);
    return pattern_run(worker, MIMALLOC, stop);
}

void worker_prepare(struct worker *worker)
{
    const struct workload *workload = worker->workload;
    uint32_t low = workload->min_size;
    uint32_t high = workload->max_size;

    for (size_t i = 0; i < SIZES; i++)
        worker->sizes[i] = workload->log_uniform
                               ? random_log_uniform(&worker->random, low, high)
                               : low + random_below(&worker->random, high - low + 1);
    worker->blocks = calloc(worker->block_count + 1, sizeof *worker->blocks);
    MUST(worker->blocks);
    if (workload->pattern != REPLACE)
        return;
    blocks_fill(worker, worker->allocator);
    for (uint32_t replaced = 0; replaced < worker->block_count;)
        replaced += replace_step(worker, worker->allocator);
}
