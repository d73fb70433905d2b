/* Copies a heap's layout and counters. */
#include "heap/block.h"
#include "heap/inspect.h"

enum {
    MAX_SLOTS = HEAP_CHUNK / HEAP_MIN_BLOCK
};

struct clone_sizes {
    uint64_t records, index, chunk_firsts;
};

static struct clone_sizes clone_sizes_of(const struct heap *heap)
{
    return (struct clone_sizes){heap->header->records * sizeof(struct block),
                                heap->index_slots * sizeof(block_id),
                                heap->header->committed / HEAP_CHUNK * sizeof(block_id)};
}

uint64_t heap_clone_size(const struct heap *heap)
{
    struct clone_sizes sizes = clone_sizes_of(heap);

    return round_up(sizeof(struct heap_header) + sizes.records + sizes.index + sizes.chunk_firsts,
                    HEAP_ALIGNMENT);
}

void heap_clone(struct heap *clone, const struct heap *heap, void *memory)
{
    struct clone_sizes sizes = clone_sizes_of(heap);

    *clone = *heap;
    clone->header = memcpy(memory, heap->header, sizeof(*heap->header));
    clone->blocks = memcpy(clone->header + 1, heap->blocks, sizes.records);
    clone->index = memcpy((char *)clone->blocks + sizes.records, heap->index, sizes.index);
    clone->chunk_firsts =
        memcpy((char *)clone->index + sizes.index, heap->chunk_firsts, sizes.chunk_firsts);
}

uint64_t heap_block_count(const struct heap *heap)
{
    uint64_t count = 0;

    for (block_id id = 1; id < heap->header->records; id++)
        if (heap->blocks[id].state != BLOCK_SPARE)
            count += block_count(&heap->blocks[id]);
    return count;
}

/* Writes a block's entries, adds them to the summary, and returns how many there are. */
static uint64_t block_describe(const struct heap *heap, const struct heap_witness *witness,
                               const struct block *block, struct heap_block_info *infos,
                               struct heap_summary *summary)
{
    uint64_t count = block_count(block);
    uint64_t size = block->state == BLOCK_RUN ? block->requested : block_size(block);

    for (uint64_t i = 0; i < count; i++)
        infos[i] = (struct heap_block_info){.offset = block_offset(block) + i * size,
                                            .size = size,
                                            .owner = block->owner,
                                            .state = block->state};
    if (block->state != BLOCK_LIVE && block->state != BLOCK_RUN)
        return count;

    if (block->state == BLOCK_LIVE) {
        infos->ref = block->flags & BLOCK_SHARED ? block_ref(block) : 0;
        infos->requested = block->requested;
        infos->alloc_id = block_alloc_id(heap, block);
        infos->flags = block->flags | (heap_guards_intact(heap, block) ? 0 : BLOCK_DAMAGED);
    }
    if (witness)
        witness->describe(witness->context, block, infos);
    for (uint64_t i = 0; i < count; i++) {
        summary->live_blocks += infos[i].state == BLOCK_LIVE;
        summary->live_bytes += infos[i].state == BLOCK_LIVE ? size : 0;
        summary->requested_bytes += infos[i].requested;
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
    struct heap_block_info scratch[MAX_SLOTS];

    for (block_id id = 1; id < heap->header->records; id++)
        if (heap->blocks[id].state != BLOCK_SPARE)
            block_describe(heap, witness, &heap->blocks[id], scratch, summary);
}

heap_status heap_snapshot(const struct heap *heap, const struct heap_witness *witness,
                          struct heap_summary *summary, struct heap_block_info *blocks,
                          uint64_t capacity, struct heap_fault *fault)
{
    summary_start(heap, summary);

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
