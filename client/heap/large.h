/* The pool: cutting slots of any length from the lease's spans, and joining them when they are
 * freed. Nothing here makes a request. */
#pragma once

#include "client/heap/cache.h"

/* A block may be given more grains than it needs. They become a parked slot of their own, its
 * padding, which is in no bin and has this for a generation. */
#define PADDING_MARK UINT32_MAX

/* Makes a block of grains that the caller has taken. */
static inline void slot_begin(struct lease *lease, uint32_t first, uint32_t generation,
                              const struct large_order *order)
{
    uint32_t grains = grains_for_request(order->size);

    if (order->grains > grains)
        atomic_store_explicit(&lease->grains[first + grains],
                              word_make(PADDING_MARK, order->grains - grains, WORD_PARKED),
                              memory_order_relaxed);
    atomic_store_explicit(&lease->grains[first], word_make(generation, order->size, order->state),
                          memory_order_release);
}

/* Takes the padding that starts at a grain, and returns its length, or 0. */
static inline uint32_t padding_take(struct lease *lease, uint32_t first)
{
    uint64_t word = atomic_load_explicit(&lease->grains[first], memory_order_relaxed);

    return word == word_make(PADDING_MARK, word_requested(word), WORD_PARKED) &&
                   atomic_compare_exchange_strong(&lease->grains[first], &word, 0)
               ? word_requested(word)
               : 0;
}

void pool_deinit(struct pool *pool);
/* Has the generations of new blocks follow from a grant's. */
void pool_seed(struct lease *lease, uint32_t generation);
/* Adds the slot that is parked at a grain, unless it has been recalled. */
void pool_add(struct lease *lease, uint32_t first);
/* Adds grains that the caller has taken. */
void pool_release(struct lease *lease, uint32_t first, uint32_t grains);
/* Cuts a block, and returns its first grain. 0 if nothing that is parked can serve. */
uint32_t pool_take(struct lease *lease, const struct large_order *order);

/* The grains that a slot lacks, to grow where it is. */
struct shortfall {
    uint32_t first, grains;
};

/* Gives a slot another requested size where it is. If it cannot, `shortfall` says what it lacks,
 * which is nothing if no grant could help. */
bool pool_resize(struct lease *lease, const struct slot *slot, size_t size,
                 struct shortfall *shortfall);
