/* The ranges that are leased to clients. Which of their slots are in use is not known here.
 *
 * A run is equal slots that are laid out from the start of a chunk, so that a client can find a
 * slot from an address by arithmetic. A new run is one block. It falls into pieces as slots leave
 * it, and the holes between them are ordinary free space until the run claims them again. A chunk
 * has one run at most.
 *
 * A span is any number of whole grains, which the client divides into slots of any length. Its
 * record is that of a piece with no slot size. An owner's spans join when they touch. */
#pragma once

#include "heap/heap.h"

static inline uint32_t piece_chunk(const struct block *piece)
{
    return (uint32_t)chunk_of(block_offset(piece));
}

static inline uint32_t piece_first_slot(const struct block *piece)
{
    return chunk_position(block_offset(piece)) / piece->requested;
}

static inline uint32_t piece_slots(const struct block *piece)
{
    return (uint32_t)block_size(piece) / piece->requested;
}

/* The number of the slot after its last. */
static inline uint32_t piece_end_slot(const struct block *piece)
{
    return piece_first_slot(piece) + piece_slots(piece);
}

/* Starts a run of up to `slots` in a chunk that is all free. NULL if there is none. */
struct block *run_place(struct heap *heap, owner_id owner, uint32_t slot_size, uint32_t slots);

/* Starts a run of one slot among the blocks of a chunk that has no run, if its holes have room for
 * at least `least` slots. NULL otherwise. */
struct block *run_place_in(struct heap *heap, uint32_t chunk, owner_id owner, uint32_t slot_size,
                           uint32_t least);

/* Adds up to `slots` to the run of a piece, from the free space in its chunk. Returns how many,
 * and tells `claimed` of each range of them. */
uint32_t run_claim(struct heap *heap, const struct block *piece, uint32_t slots,
                   void (*claimed)(void *context, uint32_t first, uint32_t count), void *context);

/* The pieces of a chunk's run, in address order. The next one stays valid when a piece is freed. */
struct block *run_first_piece(const struct heap *heap, uint32_t chunk);
struct block *run_next_piece(const struct heap *heap, const struct block *piece);

#define run_for_each_piece(piece, heap, chunk)                                                     \
    for (const struct block *(piece) = run_first_piece((heap), (chunk)); (piece);                  \
         (piece) = run_next_piece((heap), (piece)))

/* Starts a span whose first payload has the alignment. Returns its first grain, or 0 if there is no
 * room. */
uint32_t span_place(struct heap *heap, owner_id owner, uint32_t grains, uint64_t alignment);
/* Leases the free grains from `first` on, if there are at least `least`, but no more than `most`.
 * Returns how many. */
uint32_t span_claim(struct heap *heap, owner_id owner, uint32_t first, uint32_t least,
                    uint32_t most);

/* Makes some whole slots of a piece, or grains of a span, a piece of their own. */
struct block *piece_cut(struct heap *heap, struct block *piece, uint64_t offset, uint64_t size);
/* Turns a piece of one slot into a live block, and frees what its requested size does not need. */
void piece_adopt(struct heap *heap, struct block *piece, uint32_t generation, uint32_t requested,
                 unsigned flags);
