/* Giving back the storage of records that a heap once needed, and no longer does. */
#include "heap/block.h"

enum {
    MIN_RECORDS = 4096,
    MIN_SPARSENESS = 4,
    STEP = 4096,
};

/* The caller refers to these by id. */
static bool record_is_pinned(const struct block *block)
{
    return block->state == BLOCK_EXTENT || block->first_hold || block->flags & BLOCK_PUBLISHED;
}

static block_id *record_list(struct heap *heap, const struct block *block)
{
    if (block->state == BLOCK_FREE)
        return &heap->bins[bin_of(block->units)];
    if (block->state == BLOCK_CACHED)
        return &heap->header->buckets[size_class_of(block_size(block))].first;
    return &heap->host.owners[block->owner].first;
}

/* The old record is about to be cut off, so it is left as it is. */
static void record_move(struct heap *heap, block_id from, block_id to)
{
    struct block *block = &heap->blocks[to];

    spares_remove(heap, block);
    block_save(heap, block);
    *block = heap->blocks[from];
    *(block->previous ? &heap->blocks[block->previous].next : record_list(heap, block)) = to;
    if (block->next)
        heap->blocks[block->next].previous = to;
    *(block->after ? &heap->blocks[block->after].before : &heap->last) = to;
    if (block->before) {
        block_save(heap, &heap->blocks[block->before]);
        heap->blocks[block->before].after = to;
    }
    if (heap->chunk_firsts[chunk_of(block_offset(block))] == from)
        heap->chunk_firsts[chunk_of(block_offset(block))] = to;
    if (block->state == BLOCK_LIVE)
        *index_link_to(heap, &heap->blocks[from]) = to;
}

/* Looks at one record. False if no more can be cut off. */
static bool compact_once(struct heap *heap, block_id *top)
{
    struct block *last = &heap->blocks[*top];

    if (last->state == BLOCK_SPARE) {
        spares_remove(heap, last);
        --*top;
    } else if (heap->next_hole >= *top || record_is_pinned(last)) {
        return false;
    } else if (heap->blocks[heap->next_hole].state == BLOCK_SPARE) {
        record_move(heap, (*top)--, heap->next_hole);
    } else {
        heap->next_hole++;
    }
    return true;
}

bool heap_compact(struct heap *heap)
{
    struct heap_header *header = heap->header;
    block_id top = header->records - 1;
    bool goes_on = true;

    if (!heap->next_hole &&
        (header->records < MIN_RECORDS ||
         header->records / (header->records - heap->spare_count) < MIN_SPARSENESS))
        return false;

    heap->next_hole += !heap->next_hole;
    for (unsigned i = 0; i < STEP && goes_on; i++) {
        bool records_go_on = compact_once(heap, &top);

        goes_on = index_shrink(heap) || records_go_on;
    }
    JOURNAL_SET(&heap->host.storage, header->records, top + 1);
    if (!goes_on)
        heap->next_hole = 0;
    return goes_on;
}
