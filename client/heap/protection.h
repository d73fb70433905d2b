/* The pages that this process has made read-only in its own mapping of a heap.
 *
 * Another process may free such a block, or make it writable, without this one hearing of it. So
 * the protection is lifted wherever the library is about to hand out a pointer to that memory.
 *
 * In a common heap, pointers also arrive inside other blocks, with no call at all. There the
 * library holds each of these blocks, which keeps its memory from being used again too soon. */
#pragma once

#include "client/heap/heap.h"

void protections_lift_slowly(heapd_heap *heap, uint64_t offset, uint64_t size);
void protections_review_slowly(heapd_heap *heap, uint64_t offset, uint64_t size);

static inline bool protections_exist(const heapd_heap *heap)
{
    return atomic_load_explicit(&heap->protections.count, memory_order_relaxed) > 0;
}

/* For a range that the daemon has said is writable. If it was free, this makes no request. */
static inline void protections_lift(heapd_heap *heap, uint64_t offset, uint64_t size)
{
    if (protections_exist(heap))
        protections_lift_slowly(heap, offset, size);
}

/* For a block that starts at `offset`, and has at most `size` bytes. Asks the daemon about the
 * protected blocks there, up to the first that is still protected. */
static inline void protections_review(heapd_heap *heap, uint64_t offset, uint64_t size)
{
    if (protections_exist(heap))
        protections_review_slowly(heap, offset, size);
}

/* Asks about them all. Returns whether any had been freed or made writable. */
bool protections_review_all(heapd_heap *heap);

/* Makes the block's whole pages read-only, if it has any. */
int protection_add(heapd_heap *heap, const heapd_block *block);
