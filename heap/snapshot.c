/* Copies a heap's layout and counters. */
#include "heap/block.h"
#include "heap/inspect.h"

struct clone_sizes {
    uint64_t records, index, chunk_firsts;
};

static struct clone_sizes clone_sizes_of(const struct heap *heap)
{
    return (struct clone_sizes){heap->header->records * sizeof(struct block),
                                max_u64(heap->index_slots, 2 * heap->live_blocks + 256) *
                                    sizeof(block_id),
                                heap->header->committed / HEAP_CHUNK * sizeof(block_id)};
}

uint64_t heap_clone_size(const struct heap *heap)
{
    struct clone_sizes sizes = clone_sizes_of(heap);

    return round_up(sizeof(struct heap_header) + sizes.records + sizes.index + sizes.chunk_firsts,
                    HEAP_ALIGNMENT);
}

void heap_clone(struct heap *clone, const struct heap *heap, void *memory, bool whole)
{
    struct clone_sizes sizes = clone_sizes_of(heap);

    *clone = whole ? *heap
                   : (struct heap){.header_size = heap->header_size, .min_block = heap->min_block};
    clone->host = (struct heap_host){.page_size = heap->host.page_size};
    clone->header = memcpy(memory, heap->header, sizeof(*heap->header));
    clone->blocks = (struct block *)(clone->header + 1);
    clone->index = (block_id *)((char *)clone->blocks + sizes.records);
    clone->chunk_firsts = (block_id *)((char *)clone->index + sizes.index);
    if (whole) {
        memcpy(clone->index, heap->index, heap->index_slots * sizeof(block_id));
        memcpy(clone->chunk_firsts, heap->chunk_firsts, sizes.chunk_firsts);
    }
}

struct block *heap_clone_record(struct heap *clone, const struct heap *heap, block_id id)
{
    struct block *block = &clone->blocks[id];

    *block = heap->blocks[id];
    if (heap->header->debug && block->state == BLOCK_LIVE && !heap_guards_intact(heap, block))
        block->flags |= BLOCK_DAMAGED;
    return block;
}

uint64_t heap_block_count(const struct heap *heap)
{
    uint64_t count = 0;

    for (block_id id = 1; id < heap->header->records; id++)
        if (heap->blocks[id].state != BLOCK_SPARE)
            count += block_count(&heap->blocks[id]);
    return count;
}

static void entry_describe(const struct heap *heap, const struct heap_witness *witness,
                           const struct block *block, uint64_t offset, struct heap_block_info *info)
{
    bool is_slot = block->state == BLOCK_RUN && !block_is_span(block);

    *info = (struct heap_block_info){.offset = offset,
                                     .size = is_slot ? block->requested : block_end(block) - offset,
                                     .owner = block->owner,
                                     .state = block->state};
    if (block->state == BLOCK_LIVE) {
        info->ref = block->flags & BLOCK_SHARED ? block_ref(block) : 0;
        info->requested = block->requested;
        info->alloc_id = block_alloc_id(heap, block);
        info->flags = block->flags | (heap_guards_intact(heap, block) ? 0 : BLOCK_DAMAGED);
    }
    if (witness && (block->state == BLOCK_LIVE || block->state == BLOCK_RUN))
        witness->describe(witness->context, block, info);
}

/* Adds a block's entries to the summary, writes them unless `infos` is NULL, and returns how many
 * there are. */
static uint64_t block_describe(const struct heap *heap, const struct heap_witness *witness,
                               const struct block *block, struct heap_block_info *infos,
                               struct heap_summary *summary)
{
    uint64_t count = 0;

    for (uint64_t offset = block_offset(block); offset < block_end(block); count++) {
        struct heap_block_info scratch;
        struct heap_block_info *info = infos ? &infos[count] : &scratch;

        entry_describe(heap, witness, block, offset, info);
        summary->live_blocks += info->state == BLOCK_LIVE;
        summary->live_bytes += info->state == BLOCK_LIVE ? info->size : 0;
        summary->requested_bytes += info->requested;
        offset += info->size;
    }
    return count;
}

static void summary_start(const struct heap *heap, struct heap_summary *summary)
{
    const struct heap_header *header = heap->header;

    *summary = (struct heap_summary){
        .reserved = header->reserved,
        .committed = header->committed,
        .header_size = heap->header_size,
        .guard_size = header->debug ? HEAP_GUARD : 0,
        .min_block = heap->min_block,
        .block_count = heap_block_count(heap),
    };
    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        const struct bucket *bucket = &header->buckets[i];

        summary->buckets[i] = (struct heap_bucket_info){size_class_size(i), bucket->length,
                                                        bucket_cap(bucket), bucket->active};
    }
}

/* The summary needs no order, and the records are quicker to read as they lie. */
static void summary_count(const struct heap *heap, const struct heap_witness *witness,
                          struct heap_summary *summary)
{
    for (block_id id = 1; id < heap->header->records; id++)
        if (heap->blocks[id].state != BLOCK_SPARE)
            block_describe(heap, witness, &heap->blocks[id], NULL, summary);
}

heap_status heap_snapshot(const struct heap *heap, const struct heap_witness *witness,
                          struct heap_summary *summary, struct heap_block_info *blocks,
                          uint64_t capacity, struct heap_fault *fault)
{
    summary_start(heap, summary);
    summary->block_count += witness ? witness->span_splits : 0;

    bool fits = summary->block_count <= capacity;
    if (!fits)
        summary_count(heap, witness, summary);
    else if (heap_validate(heap, fault) == HEAP_CORRUPT)
        return HEAP_CORRUPT;
    else
        for (block_id id = heap->chunk_firsts[0]; id; id = heap->blocks[id].after)
            blocks += block_describe(heap, witness, &heap->blocks[id], blocks, summary);

    /* Clients count only their allocations, and may count them wrongly. */
    summary->total_allocs = max_u64(
        heap->header->totals.allocs + (witness ? witness->leased_allocs : 0), summary->live_blocks);
    summary->total_frees = summary->total_allocs - summary->live_blocks;
    return fits ? HEAP_OK : HEAP_SHORT_BUFFER;
}
