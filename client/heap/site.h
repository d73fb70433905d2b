/* Recording where the blocks of a debug heap were allocated. */
#pragma once

#include "client/heap/heap.h"

/* In a public function: the place in the program that called it. */
#define CALLER __builtin_return_address(0)

void site_record(heapd_heap *heap, void *block, const void *caller);
void sites_forget(heapd_heap *heap);

/* Returns the block, which may be NULL. If the site cannot be recorded, it is left unknown. */
static inline void *site_note(heapd_heap *heap, void *block, const void *caller)
{
    if (block && heap->debug)
        site_record(heap, block, caller);
    return block;
}
