#include "heap/place.h"

#include "heap/block.h"

uint64_t heap_tail_offset(const struct heap *heap)
{
    const struct block *last = &heap->blocks[heap->last];

    return last->state == BLOCK_FREE ? block_offset(last) : block_end(last);
}

const char *heap_place_fault(const struct heap *heap, const struct heap_place *place, uint64_t tail)
{
    uint64_t offset = ref_offset(place->ref);
    uint64_t overhead = heap->header_size + (heap->header->debug ? HEAP_GUARD : 0);

    if (place->size % HEAP_ALIGNMENT || place->size < heap->min_block)
        return "has a size that no block can have";
    if (!place->requested || place->requested + overhead > place->size)
        return "has a requested size that does not fit it";
    if (place->size > room_under(heap->header->reserved, offset))
        return "ends outside the reservation";
    if (offset != tail && offset < tail + heap->min_block)
        return "overlaps the block before it, or leaves too small a gap";
    return NULL;
}

/* With room for a free block after the last, which would otherwise swallow a small remainder. */
bool heap_prepare_places(struct heap *heap, uint64_t end)
{
    return bins_commit(heap, end + heap->min_block) || bins_commit(heap, end);
}

struct block *heap_place(struct heap *heap, const struct heap_place *place, owner_id owner)
{
    struct heap_totals *totals = &heap->header->totals;
    uint32_t generation = ref_generation(place->ref);
    struct block *block =
        bins_carve(heap, &heap->blocks[heap->last], ref_offset(place->ref), place->size);

    block->state = BLOCK_LIVE;
    block->flags = place->flags;
    block->requested = place->requested;
    block->generation = generation ? generation : heap_next_generation(heap);
    block->owner = owner;
    block_own(heap, block);
    index_insert(heap, block);
    JOURNAL_SET(&heap->host.storage, totals->allocs, totals->allocs + 1);
    contents_stamp(heap, block);
    return block;
}
