/* Placing runs and spans, and cutting and joining their pieces. */
#include "heap/run.h"

#include "heap/block.h"

static void piece_init(struct heap *heap, struct block *piece, owner_id owner, uint32_t slot_size)
{
    piece->state = BLOCK_RUN;
    piece->requested = slot_size;
    piece->owner = owner;
    block_own(heap, piece);
}

static bool remainder_is_awkward(uint64_t remainder)
{
    return remainder > 0 && remainder < HEAP_MIN_BLOCK;
}

struct block *run_place(struct heap *heap, owner_id owner, uint32_t slot_size, uint32_t slots)
{
    uint64_t size = slot_size * min_u64(slots, run_capacity(slot_size));

    if (size > slot_size && remainder_is_awkward(HEAP_CHUNK - size))
        size -= slot_size;

    struct placement placement = {.size = size,
                                  .alignment = HEAP_CHUNK,
                                  .skew = HEAP_HEADER,
                                  .max_size = size,
                                  .clearance = HEAP_CHUNK};
    struct block *piece = bins_take(heap, &placement);
    if (piece)
        piece_init(heap, piece, owner, slot_size);
    return piece;
}

static struct block *piece_from(const struct heap *heap, block_id id, uint32_t chunk)
{
    for (struct block *block = heap_block(heap, id); block && piece_chunk(block) == chunk;
         block = heap_block(heap, block->after))
        if (block->state == BLOCK_RUN && !block_is_span(block))
            return block;
    return NULL;
}

struct block *run_first_piece(const struct heap *heap, uint32_t chunk)
{
    return piece_from(heap, heap->chunk_firsts[chunk], chunk);
}

struct block *run_next_piece(const struct heap *heap, const struct block *piece)
{
    return piece_from(heap, piece->after, piece_chunk(piece));
}

/* Joins a block and the one after it, if both are pieces of one run or spans of one owner. */
static bool piece_join_next(struct heap *heap, struct block *piece)
{
    struct block *after = piece ? heap_block(heap, piece->after) : NULL;

    if (!after || piece->state != BLOCK_RUN || after->state != BLOCK_RUN ||
        piece->owner != after->owner || piece->requested != after->requested ||
        (!block_is_span(piece) && piece_chunk(piece) != piece_chunk(after)))
        return false;
    block_disown(heap, piece);
    block_disown(heap, after);
    block_save(heap, piece);
    block_absorb_next(heap, piece);
    block_own(heap, piece);
    return true;
}

/* Leases a block that was just carved. Returns the piece that it has become a part of. */
static struct block *piece_add(struct heap *heap, struct block *block, owner_id owner,
                               uint32_t slot_size)
{
    struct block *before = heap_block(heap, block->before);

    piece_init(heap, block, owner, slot_size);
    piece_join_next(heap, block);
    return piece_join_next(heap, before) ? before : block;
}

/* How many slots a gap has room for, up to `most`, and the first of them. */
static uint32_t gap_slots(const struct block *gap, uint64_t base, uint64_t slot_size, uint64_t most,
                          uint32_t *first)
{
    uint64_t from = (max_u64(block_offset(gap), base) - base + slot_size - 1) / slot_size;
    uint64_t to = min_u64((block_end(gap) - base) / slot_size, run_capacity(slot_size));

    if (remainder_is_awkward(base + from * slot_size - block_offset(gap)))
        from++;
    to = min_u64(to, from + most);
    if (to > from && remainder_is_awkward(block_end(gap) - base - to * slot_size))
        to--;
    *first = (uint32_t)from;
    return to > from ? (uint32_t)(to - from) : 0;
}

struct block *run_place_in(struct heap *heap, uint32_t chunk, owner_id owner, uint32_t slot_size,
                           uint32_t least)
{
    uint64_t base = chunk_first_offset(chunk);
    struct block *chosen = NULL;
    uint32_t chosen_slot = 0;
    uint32_t total = 0;

    /* A chunk in which no block starts is all free, or all taken. */
    for (struct block *block = heap_block(heap, heap->chunk_firsts[chunk]);
         block && piece_chunk(block) == chunk && (total < least || !chosen);
         block = heap_block(heap, block->after)) {
        uint32_t first = 0;

        if (block->state != BLOCK_FREE)
            continue;
        total += gap_slots(block, base, slot_size, HEAP_CHUNK, &first);
        if (!chosen && gap_slots(block, base, slot_size, 1, &chosen_slot))
            chosen = block;
    }
    if (!chosen || total < least)
        return NULL;
    chosen = bins_carve(heap, chosen, base + (uint64_t)chosen_slot * slot_size, slot_size);
    return piece_add(heap, chosen, owner, slot_size);
}

uint32_t run_claim(struct heap *heap, const struct block *piece, uint32_t slots,
                   void (*claimed)(void *context, uint32_t first, uint32_t count), void *context)
{
    uint64_t base = chunk_first_offset(piece_chunk(piece));
    uint64_t slot_size = piece->requested;
    owner_id owner = piece->owner;
    uint32_t total = 0;

    for (struct block *block = heap_covering(heap, base);
         block && block_offset(block) < base + HEAP_CHUNK && total < slots;
         block = heap_block(heap, block->after)) {
        uint32_t first = 0;
        uint32_t count = block->state == BLOCK_FREE
                             ? gap_slots(block, base, slot_size, slots - total, &first)
                             : 0;

        if (!count)
            continue;
        block = bins_carve(heap, block, base + first * slot_size, count * slot_size);
        block = piece_add(heap, block, owner, (uint32_t)slot_size);
        claimed(context, first, count);
        total += count;
    }
    return total;
}

uint32_t span_place(struct heap *heap, owner_id owner, uint32_t grains, uint64_t alignment)
{
    uint64_t size = (uint64_t)grains * HEAP_GRAIN;
    struct placement placement = {.size = size,
                                  .alignment = max_u64(alignment, HEAP_GRAIN),
                                  .skew = HEAP_HEADER,
                                  .max_size = size};
    struct block *block = bins_take(heap, &placement);
    uint32_t first = block ? grain_of(block_offset(block)) : 0;

    if (block)
        piece_add(heap, block, owner, 0);
    return first;
}

/* How many grains a gap that ends at `end` can give, from `offset` on. */
static uint32_t gap_grains(uint64_t offset, uint64_t end, uint32_t most)
{
    uint64_t grains = min_u64(room_under(end, offset) / HEAP_GRAIN, most);

    return (uint32_t)(grains -
                      (grains && remainder_is_awkward(end - offset - grains * HEAP_GRAIN)));
}

uint32_t span_claim(struct heap *heap, owner_id owner, uint32_t first, uint32_t least,
                    uint32_t most)
{
    const struct heap_header *header = heap->header;
    uint64_t offset = grain_offset(first);
    struct block *gap = offset < header->committed ? heap_covering(heap, offset) : NULL;

    if (!gap || gap->state != BLOCK_FREE || remainder_is_awkward(offset - block_offset(gap)))
        return 0;
    if (!gap->after)
        bins_commit(heap, min_u64(offset + (most + 1ULL) * HEAP_GRAIN, header->reserved));

    uint32_t grains = gap_grains(offset, block_end(gap), most);
    if (!grains || grains < least)
        return 0;
    piece_add(heap, bins_carve(heap, gap, offset, (uint64_t)grains * HEAP_GRAIN), owner, 0);
    return grains;
}

static struct block *piece_split(struct heap *heap, struct block *piece, uint64_t size)
{
    block_disown(heap, piece);
    block_save(heap, piece);

    struct block *rest = block_split(heap, piece, size);
    block_own(heap, piece);
    block_own(heap, rest);
    return rest;
}

struct block *piece_cut(struct heap *heap, struct block *piece, uint64_t offset, uint64_t size)
{
    if (offset > block_offset(piece))
        piece = piece_split(heap, piece, offset - block_offset(piece));
    if (size < block_size(piece))
        piece_split(heap, piece, size);
    return piece;
}

void piece_adopt(struct heap *heap, struct block *piece, uint32_t generation, uint32_t requested,
                 unsigned flags)
{
    struct heap_totals *totals = &heap->header->totals;

    block_save(heap, piece);
    piece->state = BLOCK_LIVE;
    piece->generation = generation;
    piece->requested = requested;
    heap_set_flags(heap, piece, flags);
    index_insert(heap, piece);
    block_trim(heap, piece);
    JOURNAL_SET(&heap->host.storage, totals->adopted, totals->adopted + 1);
}
