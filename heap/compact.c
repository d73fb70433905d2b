/* Giving back the storage of records that a heap once needed, and no longer does. */
#include "heap/block.h"

enum {
    MIN_RECORDS = 4096,
    MIN_SPARSENESS = 4,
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

/* The old record is about to be cut off, and the index to be rebuilt, so neither is changed. */
static void record_move(struct heap *heap, block_id from, block_id to)
{
    struct block *block = &heap->blocks[to];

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
}

static void spares_rebuild(struct heap *heap)
{
    heap->spares = 0;
    heap->spare_count = 0;
    for (block_id id = heap->header->records - 1; id > 0; id--)
        if (heap->blocks[id].state == BLOCK_SPARE)
            spares_push(heap, &heap->blocks[id]);
}

bool heap_compact(struct heap *heap)
{
    struct heap_header *header = heap->header;
    block_id top = header->records - 1;
    block_id hole = 1;

    if (header->records < MIN_RECORDS ||
        header->records / (header->records - heap->spare_count) < MIN_SPARSENESS)
        return false;

    for (; top > hole; top--) {
        if (heap->blocks[top].state == BLOCK_SPARE)
            continue;
        while (hole < top && heap->blocks[hole].state != BLOCK_SPARE)
            hole++;
        if (hole == top || record_is_pinned(&heap->blocks[top]))
            break;
        record_move(heap, top, hole);
    }
    if (top == header->records - 1)
        return false;
    JOURNAL_SET(&heap->host.storage, header->records, top + 1);
    spares_rebuild(heap);
    index_reset(heap, heap->live_blocks);
    return true;
}
