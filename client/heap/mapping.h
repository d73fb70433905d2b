/* The mappings of heaps, which can be found again from an address. */
#pragma once

#include "client/heap/heap.h"

/* Maps the whole heap. NULL on failure. */
struct mapping *mapping_new(heapd_heap *heap, int protection, unsigned char **base);
/* NULL is fine. */
void mapping_free(struct mapping *mapping);

/* As heap->payloads, but in a mapping that cannot be written. NULL on failure. */
unsigned char *heap_read_only_payloads(heapd_heap *heap);
/* How far from the start of the heap an address in either mapping is. For any other address, at
 * least the reservation. */
static inline uint64_t heap_offset_of(const heapd_heap *heap, const void *address)
{
    uint64_t offset = (uintptr_t)address - (uintptr_t)heap->base;

    if (offset < heap->reserved || !heap->read_only_payloads)
        return offset;
    return heap_payload_position(heap, (uintptr_t)address - (uintptr_t)heap->read_only_payloads);
}
