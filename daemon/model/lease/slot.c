#include "daemon/model/lease/slot.h"

#include <stdlib.h>

enum {
    MAX_ADOPTION_TRIES = 64
};

/* A grain's word may claim more than is leased. */
static struct slot grain_decode(uint64_t word, const struct block *span, uint64_t offset)
{
    uint64_t claimed = (uint64_t)word_grains(word) * HEAP_GRAIN;

    return slot_decode(word, offset, min_u64(claimed, block_end(span) - offset));
}

/* Acquire, with the client's release when it shares: the block's contents are written. */
static uint64_t word_read(const _Atomic uint64_t *place)
{
    return atomic_load_explicit(place, memory_order_acquire);
}

static struct slot run_slot_at(struct run *run, uint64_t offset)
{
    _Atomic uint64_t *place = &run->words[chunk_position(offset) / run->kept->slot_size];
    struct slot slot = slot_decode(word_read(place), offset, run->kept->slot_size);

    slot.lease = run->lease;
    slot.run = run;
    slot.place = place;
    return slot;
}

struct slot slot_at(struct lease *lease, const struct block *piece, uint64_t offset)
{
    if (!block_is_span(piece))
        return run_slot_at(run_at(lease->attachment->hosted, offset), offset);

    _Atomic uint64_t *place = &lease->grains[grain_of(offset)];
    struct slot slot = grain_decode(word_read(place), piece, offset);
    slot.lease = lease;
    slot.place = place;
    slot.was_used = true; /* free slots are joined, so a span cannot tell */
    return slot;
}

struct slot slot_read(const struct hosted_heap *hosted, uint64_t offset)
{
    const struct block *piece = heap_covering(&hosted->heap, offset);
    struct lease *lease = attachment_of(piece)->lease;
    uint64_t start = offset - (offset - block_offset(piece)) % piece_step(piece);

    while (block_is_span(piece) && start > block_offset(piece) &&
           offset - start <= LEASE_MAX_REQUEST &&
           !word_grains(word_read(&lease->grains[grain_of(start)])))
        start -= HEAP_GRAIN;

    struct slot slot = slot_at(lease, piece, start);
    return offset - start < slot.size ? slot
                                      : slot_at(lease, piece, grain_offset(grain_of(offset)));
}

struct slot slot_read_shared(const struct hosted_heap *hosted, uint64_t offset)
{
    struct run *run = run_at(hosted, offset);

    if (!run || chunk_position(offset) % run->kept->slot_size)
        return (struct slot){0};

    struct slot slot = run_slot_at(run, offset);
    slot.live = slot.flags & BLOCK_SHARED;
    return slot;
}

struct block *slot_adopt(const struct slot *slot, struct block *piece)
{
    struct heap *heap = lease_heap(slot->lease);
    uint64_t expected = slot->word;

    if (slot->lease->is_lost ||
        !atomic_compare_exchange_strong(slot->place, &expected, expected | WORD_ADOPTED))
        return NULL;

    /* An unshared slot's generation may be that of a ref to its earlier life. */
    uint32_t generation =
        slot->flags & BLOCK_SHARED ? word_generation(slot->word) : heap_next_generation(heap);
    bool ends_piece = block_size(piece) == slot->size;
    struct block *block = piece_cut(heap, piece, slot->offset, slot->size);
    piece_adopt(heap, block, generation, slot->requested, slot->flags);
    /* The nearest pieces are looked for first, or ending a run would take quadratic time. */
    if (slot->run && ends_piece && !run_next_piece(heap, block) &&
        !run_first_piece(heap, slot->run->kept->chunk))
        run_settle(slot->run);
    return block;
}

struct block *slot_adopt_shared(struct hosted_heap *hosted, uint64_t ref)
{
    struct block *piece = NULL;
    struct block *block = NULL;

    if (heap_find_at(&hosted->heap, ref_offset(ref), &piece) != HEAP_OK ||
        piece->state != BLOCK_RUN)
        return NULL;
    /* The owner may be changing the requested size, which leaves the ref good. */
    for (int tries = 0; tries < MAX_ADOPTION_TRIES && !block; tries++) {
        struct slot slot = slot_at(attachment_of(piece)->lease, piece, ref_offset(ref));

        if (!(slot.flags & BLOCK_SHARED) || word_generation(slot.word) != ref_generation(ref))
            return NULL;
        block = slot_adopt(&slot, piece);
    }
    return block;
}

bool word_vacate(_Atomic uint64_t *place, uint64_t word)
{
    return word_state(word) == WORD_VACANT ||
           (word_state(word) == WORD_PARKED &&
            atomic_compare_exchange_strong(place, &word, word_with_state(word, WORD_VACANT)));
}

uint32_t piece_word_count(const struct block *piece)
{
    return (uint32_t)(block_size(piece) / piece_step(piece));
}

const _Atomic uint64_t *piece_words(const struct hosted_heap *hosted, const struct block *piece)
{
    if (block_is_span(piece))
        return attachment_of(piece)->lease->grains + grain_of(block_offset(piece));
    return run_at(hosted, block_offset(piece))->words + piece_first_slot(piece);
}

/* A block shows with the size that adopting it would give it, and the rest of its last grain as a
 * part of the parked range that follows. */
static struct slot span_part_at(const struct block *span, const uint64_t *words, uint64_t offset)
{
    uint32_t first = grain_of(block_offset(span));
    uint64_t start = grain_offset(grain_of(offset + HEAP_GRAIN - 1));
    struct slot slot = {0};

    while (start < block_end(span) &&
           !(slot = grain_decode(words[grain_of(start) - first], span, start)).live)
        start += HEAP_GRAIN;
    if (start > offset)
        return (struct slot){.offset = offset, .size = start - offset};
    slot.size -= slot_waste(&slot);
    return slot;
}

void piece_describe(const struct block *piece, const uint64_t *words, uint64_t offset,
                    struct heap_block_info *info)
{
    uint32_t size = piece->requested;
    struct slot slot =
        block_is_span(piece)
            ? span_part_at(piece, words, offset)
            : slot_decode(words[(uint32_t)(offset - block_offset(piece)) / size], offset, size);

    info->size = slot.size;
    if (!slot.live)
        return;
    info->state = BLOCK_LIVE;
    info->requested = slot.requested;
    info->flags = (uint8_t)slot.flags;
    info->ref = slot.flags ? ref_make(offset, word_generation(slot.word)) : 0;
}

static int word_index_compare(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

void takers_read(struct takers *takers, const struct lease *lease)
{
    uint64_t threads = lease_count_threads(lease);

    takers->count = 0;
    for (uint64_t i = 0; i < threads; i++) {
        /* Acquire, with the release that clears it: the thread's store to the word is visible. */
        uint32_t word = atomic_load_explicit(&lease->page->threads[i].taking, memory_order_acquire);

        if (word && word < lease->used_words)
            takers->words[takers->count++] = word;
    }
    qsort(takers->words, takers->count, sizeof(uint32_t), word_index_compare);
}

bool takers_include(const struct takers *takers, const struct run *run, uint32_t index)
{
    uint32_t word = run->kept->first_word + index;

    return takers->count &&
           bsearch(&word, takers->words, takers->count, sizeof(uint32_t), word_index_compare);
}
