/* Placing runs, and cutting and joining their pieces. */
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
                                  .clearance = round_up(size, HEAP_CHUNK)};
    struct block *piece = bins_take(heap, &placement);
    if (piece)
        piece_init(heap, piece, owner, slot_size);
    return piece;
}

static struct block *piece_from(const struct heap *heap, block_id id, uint32_t chunk)
{
    for (struct block *block = heap_block(heap, id); block && piece_chunk(block) == chunk;
         block = heap_block(heap, block->after))
        if (block->state == BLOCK_RUN)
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

/* Joins a block and the one after it, if both are pieces of the same run. */
static bool piece_join_next(struct heap *heap, struct block *piece)
{
    struct block *after = piece ? heap_block(heap, piece->after) : NULL;

    if (!after || piece->state != BLOCK_RUN || after->state != BLOCK_RUN ||
        piece_chunk(piece) != piece_chunk(after))
        return false;
    block_disown(heap, piece);
    block_disown(heap, after);
    block_save(heap, piece);
    block_absorb_next(heap, piece);
    block_own(heap, piece);
    return true;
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
        piece_init(heap, block, owner, (uint32_t)slot_size);
        piece_join_next(heap, block);

        struct block *before = heap_block(heap, block->before);
        if (piece_join_next(heap, before))
            block = before;
        claimed(context, first, count);
        total += count;
    }
    return total;
}

static struct block *piece_split(struct heap *heap, struct block *piece, uint32_t slots)
{
    block_disown(heap, piece);
    block_save(heap, piece);

    struct block *rest = block_split(heap, piece, (uint64_t)slots * piece->requested);
    block_own(heap, piece);
    block_own(heap, rest);
    return rest;
}

struct block *run_cut(struct heap *heap, struct block *piece, uint32_t first, uint32_t count)
{
    if (first > piece_first_slot(piece))
        piece = piece_split(heap, piece, first - piece_first_slot(piece));
    if (count < piece_slots(piece))
        piece_split(heap, piece, count);
    return piece;
}

void run_adopt(struct heap *heap, struct block *piece, uint32_t generation, uint32_t requested,
               unsigned flags)
{
    struct heap_totals *totals = &heap->header->totals;

    block_save(heap, piece);
    piece->state = BLOCK_LIVE;
    piece->generation = generation;
    piece->requested = requested;
    piece->flags = (uint8_t)flags;
    index_insert(heap, piece);
    JOURNAL_SET(&heap->host.storage, totals->adopted, totals->adopted + 1);
}

void run_trim_adopted(struct heap *heap, struct block *block)
{
    uint64_t needed = size_for_request(block->requested, false);

    if (block_size(block) < needed + HEAP_MIN_BLOCK)
        return;
    block_disown(heap, block);
    block_save(heap, block);
    bins_release(heap, block_split(heap, block, needed));
    block_own(heap, block);
}
