/* Making blocks at given offsets, to rebuild a heap that was saved. They are placed in address
 * order, in the free space after the last block. */
#pragma once

#include "heap/heap.h"

struct heap_place {
    uint64_t ref; /* with a generation of 0 for a new one */
    uint64_t size;
    uint32_t requested;
    uint8_t flags;
};

/* Where the free space at the end of the heap starts. */
uint64_t heap_tail_offset(const struct heap *heap);
/* Why the block cannot be next when all is free from `tail` on, or NULL if it can. */
const char *heap_place_fault(const struct heap *heap, const struct heap_place *place,
                             uint64_t tail);
/* Commits the heap for blocks that end by `end`. False if it cannot grow that far. */
bool heap_prepare_places(struct heap *heap, uint64_t end);
/* For a block that has no fault, in a heap that is prepared for it. */
struct block *heap_place(struct heap *heap, const struct heap_place *place, owner_id owner);
