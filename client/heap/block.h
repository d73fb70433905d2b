/* Requests on single blocks. */
#pragma once

#include "client/heap/heap.h"

/* A whole call that is answered with a block. `block` may be NULL, and only its first four fields
 * are set. */
int block_call(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, heapd_block *block);
/* Where the header of a block at this address would be, in either mapping. Fails for an address
 * outside the heap. */
int block_offset_of(const heapd_heap *heap, const void *block, uint64_t *offset);
Heapd__Target target_at(const heapd_heap *heap, uint64_t offset);
/* Holds what a request names, and sets the outputs that are not NULL. */
int block_hold(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, heapd_ref *ref,
               void **block, size_t *size);
void *block_allocate(heapd_heap *heap, size_t size, size_t alignment, bool zero);
