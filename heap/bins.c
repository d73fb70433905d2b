/* Free space: segregated bins with bitmaps, carving and merging, and growth of the committed
 * extent. Each power of two is a level of sixteen bins. No two free blocks are ever adjacent. */
#include "heap/block.h"

/* A bin's blocks differ in size and alignment, so a search tries a few before it moves up. */
enum {
    QUICK_PROBES = 4,
    LARGEST_GAP_PROBES = 1024,
};

#define NO_FIT UINT64_MAX

static uint64_t whole_page_bytes(const struct heap *heap, const struct block *block)
{
    uint64_t page_size = heap->host.page_size;

    return room_under(block_end(block) & ~(page_size - 1),
                      round_up(block_offset(block), page_size));
}

void bin_insert(struct heap *heap, struct block *block)
{
    unsigned bin = bin_of(block->units);

    list_push(heap, &heap->bins[bin], block);
    heap->bins_in_use[bin / BINS_PER_LEVEL] |= (uint16_t)(1U << bin % BINS_PER_LEVEL);
    heap->levels_in_use |= 1U << bin / BINS_PER_LEVEL;
    heap->free_bytes += block_size(block);
    heap->free_page_bytes += whole_page_bytes(heap, block);
}

static void bin_remove(struct heap *heap, struct block *block)
{
    unsigned bin = bin_of(block->units);
    uint16_t *in_use = &heap->bins_in_use[bin / BINS_PER_LEVEL];

    list_remove(heap, &heap->bins[bin], block);
    if (!heap->bins[bin])
        *in_use &= (uint16_t) ~(1U << bin % BINS_PER_LEVEL);
    if (!*in_use)
        heap->levels_in_use &= ~(1U << bin / BINS_PER_LEVEL);
    heap->free_bytes -= block_size(block);
    heap->free_page_bytes -= whole_page_bytes(heap, block);
}

/* The first bin from `bin` up that is not empty, or BINS. */
static unsigned bin_next_in_use(const struct heap *heap, unsigned bin)
{
    if (bin >= BINS)
        return BINS;

    unsigned level = bin / BINS_PER_LEVEL;
    unsigned bins = heap->bins_in_use[level] & ~0U << bin % BINS_PER_LEVEL;
    if (!bins) {
        unsigned levels = heap->levels_in_use & ~1U << level;

        if (!levels)
            return BINS;
        level = (unsigned)__builtin_ctz(levels);
        bins = heap->bins_in_use[level];
    }
    return level * BINS_PER_LEVEL + (unsigned)__builtin_ctz(bins);
}

static void bins_merge_in(struct heap *heap, struct block *block)
{
    struct block *after = heap_block(heap, block->after);
    struct block *before = heap_block(heap, block->before);

    if (after && after->state == BLOCK_FREE) {
        bin_remove(heap, after);
        block_absorb_next(heap, block);
    }
    if (before && before->state == BLOCK_FREE) {
        bin_remove(heap, before);
        block_save(heap, before);
        block_absorb_next(heap, before);
        block = before;
    }
    bin_insert(heap, block);
}

void bins_release(struct heap *heap, struct block *block)
{
    block->state = BLOCK_FREE;
    block->requested = block->generation = block->owner = block->flags = 0;
    block->dirty = true;
    heap->released_bytes += block_size(block);
    bins_merge_in(heap, block);
}

struct block *bins_carve(struct heap *heap, struct block *gap, uint64_t offset, uint64_t size)
{
    struct block *block = gap;

    bin_remove(heap, gap);
    block_save(heap, gap);
    if (offset > block_offset(gap)) {
        block = block_split(heap, gap, offset - block_offset(gap));
        bin_insert(heap, gap);
    }
    if (block_size(block) - size >= heap->min_block)
        bin_insert(heap, block_split(heap, block, size));
    return block;
}

/* Where a placement starts in the free range, or NO_FIT. What is left before it must be nothing
 * or a block. */
static uint64_t placement_fit(const struct heap *heap, const struct placement *placement,
                              uint64_t from, uint64_t to)
{
    uint64_t offset = round_up(from + placement->skew, placement->alignment) - placement->skew;

    if (offset != from && offset - from < heap->min_block)
        offset += round_up(heap->min_block - (offset - from), placement->alignment);
    if (offset + max_u64(placement->size, placement->clearance) > to)
        return NO_FIT;
    if (to - offset - placement->size < heap->min_block && to - offset > placement->max_size)
        return NO_FIT;
    return offset;
}

static struct block *bins_search(struct heap *heap, const struct placement *placement,
                                 uint64_t probes)
{
    uint64_t span = max_u64(placement->size, placement->clearance);

    for (unsigned bin = bin_next_in_use(heap, bin_of(units_of(span))); bin < BINS;
         bin = bin_next_in_use(heap, bin + 1)) {
        struct block *gap = &heap->blocks[heap->bins[bin]];

        for (uint64_t i = 0; gap && i < probes; i++, gap = heap_block(heap, gap->next)) {
            uint64_t offset = placement_fit(heap, placement, block_offset(gap), block_end(gap));

            if (offset != NO_FIT)
                return bins_carve(heap, gap, offset, placement->size);
        }
    }
    return NULL;
}

/* A record cannot describe all of the largest reservation. */
static uint64_t commit_limit(const struct heap *heap)
{
    return min_u64(heap->header->reserved, HEAP_MAX_RESERVE - HEAP_CHUNK);
}

/* A bin's blocks differ by a sixteenth at most, so some of them are enough to look at. */
uint64_t heap_largest_gap(const struct heap *heap)
{
    const struct block *last = &heap->blocks[heap->last];
    uint64_t largest =
        commit_limit(heap) - (last->state == BLOCK_FREE ? block_offset(last) : block_end(last));

    if (!heap->levels_in_use)
        return largest;

    unsigned level = log2_floor(heap->levels_in_use);
    const struct block *gap =
        &heap->blocks[heap->bins[level * BINS_PER_LEVEL + log2_floor(heap->bins_in_use[level])]];
    for (unsigned i = 0; gap && i < LARGEST_GAP_PROBES; i++, gap = heap_block(heap, gap->next))
        largest = max_u64(largest, block_size(gap));
    return largest;
}

bool bins_commit(struct heap *heap, uint64_t end)
{
    struct heap_header *header = heap->header;

    end = round_up(end, HEAP_CHUNK);
    if (end > commit_limit(heap))
        return false;
    if (end > header->committed) {
        if (heap->host.grow && !heap->host.grow(heap->host.context, end))
            return false;
        bins_merge_in(heap, block_append(heap, header->committed, end - header->committed));
        JOURNAL_SET(&heap->host.storage, header->committed, end);
    }
    return true;
}

/* Commits enough for the block by itself, joins that to a free tail, and carves the block. */
static struct block *bins_grow(struct heap *heap, const struct placement *placement)
{
    const struct heap_header *header = heap->header;
    const struct block *last = &heap->blocks[heap->last];
    uint64_t from = last->state == BLOCK_FREE ? block_offset(last) : header->committed;
    uint64_t limit = commit_limit(heap);
    uint64_t to = min_u64(header->committed + round_up(placement->size, HEAP_CHUNK), limit);
    uint64_t offset = placement_fit(heap, placement, from, to);

    while (offset == NO_FIT && to < limit && to < from + placement->size + 2 * HEAP_MAX_ALIGNMENT) {
        to += HEAP_CHUNK;
        offset = placement_fit(heap, placement, from, to);
    }
    if (offset == NO_FIT || !bins_commit(heap, to))
        return NULL;
    return bins_carve(heap, &heap->blocks[heap->last], offset, placement->size);
}

struct block *bins_take(struct heap *heap, const struct placement *placement)
{
    struct block *block = bins_search(heap, placement, QUICK_PROBES);

    if (!block && buckets_retire_cold(heap))
        block = bins_search(heap, placement, QUICK_PROBES);
    if (!block && buckets_drain_warm(heap))
        block = bins_search(heap, placement, QUICK_PROBES);
    if (!block)
        block = bins_grow(heap, placement);
    if (block)
        return block;

    heap_drain_buckets(heap, true);
    block = bins_search(heap, placement, UINT64_MAX);
    return block ? block : bins_grow(heap, placement);
}
