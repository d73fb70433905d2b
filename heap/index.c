/* Finds a live block from its offset: a hash table that is chained through the records. It
 * grows and shrinks one slot at a time (linear hashing), so that no call rebuilds it. */
#include "heap/block.h"

enum {
    INDEX_MIN_SLOTS = 256
};

/* The largest power of two that is not above the number of slots. */
static uint32_t index_half(const struct heap *heap)
{
    return 1U << log2_floor(heap->index_slots);
}

/* Chunks scatter, but neighbours within one stay close, since they tend to be used together. */
static block_id *index_slot(const struct heap *heap, uint32_t start)
{
    uint64_t chunk = start / units_of(HEAP_CHUNK) + (uint64_t)heap->header->seed;
    uint32_t base = (uint32_t)(chunk * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    uint32_t slot = (base + start / 4) & (2 * index_half(heap) - 1);

    return &heap->index[slot < heap->index_slots ? slot : slot - index_half(heap)];
}

static void index_link(struct heap *heap, struct block *block)
{
    block_id *slot = index_slot(heap, block->start);

    block->chain = *slot;
    *slot = heap_block_id(heap, block);
}

/* Sizes the table for a number of blocks, and fills it from the records. */
void index_reset(struct heap *heap, uint64_t blocks)
{
    uint64_t slots = UINT64_C(2) << log2_floor(blocks | (INDEX_MIN_SLOTS - 1));

    heap->index_slots = (uint32_t)slots;
    memset(heap->index, 0, slots * sizeof(*heap->index));
    for (block_id id = 1; id < heap->header->records; id++)
        if (heap->blocks[id].state == BLOCK_LIVE)
            index_link(heap, &heap->blocks[id]);
}

/* Empties a slot, and links its blocks where they now belong. */
static void index_rehash(struct heap *heap, uint32_t slot)
{
    block_id id = heap->index[slot];

    heap->index[slot] = 0;
    while (id) {
        struct block *block = &heap->blocks[id];

        id = block->chain;
        index_link(heap, block);
    }
}

void index_insert(struct heap *heap, struct block *block)
{
    if (++heap->live_blocks > heap->index_slots) {
        uint32_t divided = heap->index_slots - index_half(heap);

        heap->index[heap->index_slots++] = 0;
        index_rehash(heap, divided);
    }
    index_link(heap, block);
}

bool index_shrink(struct heap *heap)
{
    if (heap->index_slots <= max_u64(heap->live_blocks, INDEX_MIN_SLOTS))
        return false;
    index_rehash(heap, --heap->index_slots);
    return true;
}

block_id *index_link_to(const struct heap *heap, const struct block *block)
{
    block_id *link = index_slot(heap, block->start);

    while (*link != heap_block_id(heap, block))
        link = &heap->blocks[*link].chain;
    return link;
}

void index_remove(struct heap *heap, struct block *block)
{
    *index_link_to(heap, block) = block->chain;
    heap->live_blocks--;
}

struct block *index_find(const struct heap *heap, uint32_t start)
{
    block_id id = *index_slot(heap, start);

    /* The bounds are for the validator, which must get through a damaged chain. */
    for (uint64_t left = heap->live_blocks; id && id < heap->header->records && left; left--) {
        if (heap->blocks[id].start == start)
            return &heap->blocks[id];
        id = heap->blocks[id].chain;
    }
    return NULL;
}

struct block *heap_find(const struct heap *heap, uint64_t ref)
{
    struct block *block = index_find(heap, (uint32_t)ref);

    return block && block->generation == ref_generation(ref) ? block : NULL;
}

heap_status heap_find_at(const struct heap *heap, uint64_t offset, struct block **found)
{
    if (offset >= heap->header->committed)
        return HEAP_FOREIGN;

    struct block *block = index_find(heap, units_of(offset));
    if (!block)
        block = heap_covering(heap, offset);

    uint64_t inside = offset - block_offset(block);
    if (block->state == BLOCK_FREE)
        return HEAP_ALREADY_FREE;
    if (block->state == BLOCK_EXTENT)
        return HEAP_FOREIGN;
    if (block->state == BLOCK_RUN ? inside % piece_step(block) : inside)
        return HEAP_INTERIOR;
    if (block->state == BLOCK_CACHED)
        return HEAP_PARKED;
    *found = block;
    return HEAP_OK;
}
