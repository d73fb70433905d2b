/* Inside heap/: the operations on records that the allocator's policies are made of. */
#pragma once

#include "heap/heap.h"

enum {
    BUCKET_ACTIVATION = 16,
    BUCKET_MIN_CAP = 4,
    BUCKET_MAX_CAP = 256,
    BUCKET_WARM_DIVISOR = 8,
    BUCKET_WINDOW = 4096,
};

/* Where a block could lie. Its start plus `skew` is a multiple of `alignment`. */
struct placement {
    uint64_t size;
    uint64_t alignment, skew;
    uint64_t max_size;
    uint64_t clearance; /* this much from its start must be free, if that is more than its size */
};

/* Journals a record's kept fields. Call it before changing any of them. */
static inline void block_save(struct heap *heap, struct block *block)
{
    if (heap->host.before_change)
        heap->host.before_change(heap->host.context, heap_block_id(heap, block));
    journal_save(&heap->host.storage, block, offsetof(struct block, before));
}

static inline uint32_t units_of(uint64_t bytes)
{
    return (uint32_t)(bytes / HEAP_ALIGNMENT);
}

/* A piece of a run counts as its slots, and a span as one block. */
static inline uint64_t block_count(const struct block *block)
{
    return block->state == BLOCK_RUN && block->requested ? block_size(block) / block->requested : 1;
}

static inline void list_push(struct heap *heap, block_id *first, struct block *block)
{
    block_id id = heap_block_id(heap, block);

    block->previous = 0;
    block->next = *first;
    if (*first)
        heap->blocks[*first].previous = id;
    *first = id;
}

static inline void list_remove(struct heap *heap, block_id *first, struct block *block)
{
    if (block->previous)
        heap->blocks[block->previous].next = block->next;
    else
        *first = block->next;
    if (block->next)
        heap->blocks[block->next].previous = block->previous;
}

static inline void spares_push(struct heap *heap, struct block *block)
{
    list_push(heap, &heap->spares, block);
    heap->spare_count++;
}

static inline void spares_remove(struct heap *heap, struct block *block)
{
    list_remove(heap, &heap->spares, block);
    heap->spare_count--;
}

/* block.c: the address order */
struct block *block_append(struct heap *heap, uint64_t offset, uint64_t size);
/* Cuts a block at `size`, and returns the second part: a copy that is in no list. */
struct block *block_split(struct heap *heap, struct block *block, uint64_t size);
/* Makes a block swallow the one after it, which must be in no list. */
void block_absorb_next(struct heap *heap, struct block *block);
void block_own(struct heap *heap, struct block *block);
void block_disown(struct heap *heap, struct block *block);

/* allocate.c: frees the end of a live block that its requested size does not need */
void block_trim(struct heap *heap, struct block *block);

/* index.c: live blocks by offset */
void index_reset(struct heap *heap, uint64_t blocks);
void index_insert(struct heap *heap, struct block *block);
void index_remove(struct heap *heap, struct block *block);
/* The slot, or the field of another record, that holds the id of a live block. */
block_id *index_link_to(const struct heap *heap, const struct block *block);
/* Gives up the last slot, if there are more slots than blocks. */
bool index_shrink(struct heap *heap);
struct block *index_find(const struct heap *heap, uint32_t start);

/* bins.c: free blocks */
void bin_insert(struct heap *heap, struct block *block);
/* Frees a saved block that is in no list, and merges it with free neighbours. */
void bins_release(struct heap *heap, struct block *block);
/* Takes a range out of a free block, as a saved block that is in no list. It includes what lies
 * after it, if that is too small to be a block. */
struct block *bins_carve(struct heap *heap, struct block *gap, uint64_t offset, uint64_t size);
/* Commits more, as free space, so that the extent reaches `end`. False if it cannot. */
bool bins_commit(struct heap *heap, uint64_t end);
/* Finds room and carves it, by every fallback in turn. NULL if the heap is full. */
struct block *bins_take(struct heap *heap, const struct placement *placement);

/* buckets.c */
unsigned bucket_cap(const struct bucket *bucket);
void buckets_tick(struct heap *heap);
struct block *bucket_take(struct heap *heap, unsigned size_class);
bool bucket_park(struct heap *heap, struct block *block);
/* Each returns whether it freed any block. */
bool buckets_retire_cold(struct heap *heap);
bool buckets_drain_warm(struct heap *heap);

/* contents.c: the few times that the allocator touches the contents */
void contents_stamp(struct heap *heap, const struct block *block);
/* Keeps the pages of a block that is being freed for one more decay. */
void contents_note_use(struct heap *heap, const struct block *block);
void contents_zero(struct heap *heap, uint64_t offset, uint64_t size);
uint32_t block_alloc_id(const struct heap *heap, const struct block *block);
