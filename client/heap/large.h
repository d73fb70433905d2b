/* The pool: cutting slots of any length from the lease's spans, and joining them when they are
 * freed. Nothing here makes a request. */
#pragma once

#include "client/heap/cache.h"

void pool_deinit(struct pool *pool);
/* Accepts a grant. */
void pool_add(struct lease *lease, uint32_t first, uint32_t grains, uint32_t generation);
/* Cuts a slot, and returns its payload. NULL if nothing that is parked can serve. */
void *pool_take(heapd_heap *heap, const struct large_order *order);
/* Parks a slot that is in use. False if its word has changed. */
bool pool_free(struct lease *lease, const struct slot *slot);

/* The grains that a slot lacks, to grow where it is. */
struct shortfall {
    uint32_t first, grains;
};

/* Gives a slot another requested size where it is. If it cannot, `shortfall` says what it lacks,
 * which is nothing if no grant could help. */
bool pool_resize(struct lease *lease, const struct slot *slot, size_t size,
                 struct shortfall *shortfall);
