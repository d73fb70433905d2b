/* Allocating, freeing and resizing blocks. */
#include "heap/block.h"

/* Odd, so that generations take 2^32 steps to repeat, and large, so that those which a client
 * counts up from one of them in its lease stay clear of the next. */
#define GENERATION_STEP 0x9e3779b9U

uint32_t heap_next_generation(struct heap *heap)
{
    struct heap_header *header = heap->header;

    do
        header->generation += header->debug ? 1 : GENERATION_STEP;
    while (!header->generation);
    return header->generation;
}

heap_status heap_measure(const struct heap *heap, uint64_t size, uint64_t alignment,
                         uint64_t *total)
{
    if (size == 0)
        return HEAP_ZERO_SIZE;
    if (size > HEAP_MAX_REQUEST)
        return HEAP_OVERFLOW;
    if (alignment > HEAP_MAX_ALIGNMENT || (alignment & (alignment - 1)))
        return HEAP_BAD_ALIGNMENT;
    *total = size_for_request(size, heap->header->debug);
    return HEAP_OK;
}

static struct block *block_take(struct heap *heap, const struct heap_request *request,
                                uint64_t total)
{
    struct placement placement = {.size = total,
                                  .alignment = max_u64(request->alignment, HEAP_ALIGNMENT),
                                  .skew = heap->header_size,
                                  .max_size = request->max_size};
    struct block *block = NULL;

    buckets_tick(heap);
    if (total <= SIZE_CLASS_MAX && placement.alignment == HEAP_ALIGNMENT)
        block = bucket_take(heap, size_class_of(total));
    return block ? block : bins_take(heap, &placement);
}

heap_status heap_allocate(struct heap *heap, const struct heap_request *request,
                          struct block **allocated)
{
    struct heap_totals *totals = &heap->header->totals;
    uint64_t total;
    heap_status status = heap_measure(heap, request->size, request->alignment, &total);

    if (status != HEAP_OK)
        return status;

    struct block *block = total <= heap->header->reserved ? block_take(heap, request, total) : NULL;
    if (!block)
        return HEAP_FULL;

    block->state = BLOCK_LIVE;
    block->flags = request->flags;
    block->requested = (uint32_t)request->size;
    block->generation = heap_next_generation(heap);
    block->owner = request->owner;
    block_own(heap, block);
    index_insert(heap, block);
    JOURNAL_SET(&heap->host.storage, totals->allocs, totals->allocs + 1);

    if (request->zero)
        contents_zero(heap, heap_payload_offset(heap, block), request->size);
    contents_stamp(heap, block);
    *allocated = block;
    return HEAP_OK;
}

void heap_free(struct heap *heap, struct block *block)
{
    struct heap_totals *totals = &heap->header->totals;

    block_disown(heap, block);
    block_save(heap, block);
    if (block->state == BLOCK_LIVE) {
        contents_note_use(heap, block);
        index_remove(heap, block);
        JOURNAL_SET(&heap->host.storage, totals->frees, totals->frees + 1);
        if (bucket_park(heap, block))
            return;
    }
    bins_release(heap, block);
}

void heap_cancel(struct heap *heap, struct block *block)
{
    struct heap_totals *totals = &heap->header->totals;

    if (block->state == BLOCK_LIVE) {
        JOURNAL_SET(&heap->host.storage, totals->allocs, totals->allocs - 1);
        JOURNAL_SET(&heap->host.storage, totals->frees, totals->frees - 1);
    }
    heap_free(heap, block);
}

/* Whether the free space after a block can bring it to a total size. At the end of the committed
 * extent, that is made so. */
static bool block_can_extend(struct heap *heap, const struct block *block, uint64_t total,
                             uint64_t max_size)
{
    const struct block *after = heap_block(heap, block->after);
    uint64_t offset = block_offset(block);
    uint64_t end = after && after->state == BLOCK_FREE ? block_end(after) : block_end(block);

    if (end == heap->header->committed)
        end = max_u64(end, round_up(offset + total, HEAP_CHUNK));
    return end >= offset + total &&
           (end - offset - total < heap->min_block ? end - offset : total) <= max_size &&
           bins_commit(heap, end);
}

void block_trim(struct heap *heap, struct block *block)
{
    uint64_t needed = size_for_request(block->requested, heap->header->debug);

    if (block_size(block) < needed + heap->min_block)
        return;
    block_disown(heap, block);
    block_save(heap, block);
    bins_release(heap, block_split(heap, block, needed));
    block_own(heap, block);
}

bool heap_resize(struct heap *heap, struct block *block, uint64_t size, uint64_t max_size)
{
    uint64_t total = size_for_request(size, heap->header->debug);
    bool fits =
        heap->header_size + size + (heap->header->debug ? HEAP_GUARD : 0) <= block_size(block);

    if (fits ? block_size(block) > max_size : !block_can_extend(heap, block, total, max_size))
        return false;

    block_save(heap, block);
    if (!fits) {
        block_disown(heap, block);
        bins_carve(heap, &heap->blocks[block->after], block_end(block), total - block_size(block));
        block_absorb_next(heap, block);
        block_own(heap, block);
    }
    block->requested = (uint32_t)size;
    if (total <= block_size(block) / 2)
        block_trim(heap, block);
    contents_stamp(heap, block);
    return true;
}

void heap_copy(struct heap *heap, const struct block *to, const struct block *from)
{
    memcpy(heap->host.contents + heap_payload_offset(heap, to),
           heap->host.contents + heap_payload_offset(heap, from),
           min_u64(to->requested, from->requested));
}

heap_status heap_allocate_extent(struct heap *heap, uint64_t size, struct block **extent)
{
    if (size == 0)
        return HEAP_ZERO_SIZE;
    if (size >= HEAP_MAX_RESERVE)
        return HEAP_OVERFLOW;
    size = round_up(size, HEAP_CHUNK);

    struct placement placement = {.size = size, .alignment = HEAP_CHUNK, .max_size = size};
    struct block *block = bins_take(heap, &placement);
    if (!block)
        return HEAP_FULL;

    block->state = BLOCK_EXTENT;
    *extent = block;
    return HEAP_OK;
}
