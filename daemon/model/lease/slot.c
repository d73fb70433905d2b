#include "daemon/model/lease/slot.h"

#include <stdlib.h>

struct slot slot_of(struct run *run, uint32_t index)
{
    /* Acquire, with the client's release when it shares: the block's contents are written. */
    struct slot slot = slot_decode(atomic_load_explicit(&run->words[index], memory_order_acquire),
                                   run->kept->slot_size);

    slot.run = run;
    slot.index = index;
    return slot;
}

struct slot slot_read(const struct hosted_heap *hosted, uint64_t offset)
{
    struct run *run = run_at(hosted, offset);

    return slot_of(run, chunk_position(offset) / run->kept->slot_size);
}

struct slot slot_read_shared(const struct hosted_heap *hosted, uint64_t ref)
{
    const struct run *run = run_at(hosted, ref_offset(ref));

    if (!run || chunk_position(ref_offset(ref)) % run->kept->slot_size)
        return (struct slot){0};

    struct slot slot = slot_read(hosted, ref_offset(ref));
    slot.live = slot.flags & BLOCK_SHARED && word_generation(slot.word) == ref_generation(ref);
    return slot;
}

struct block *slot_adopt(const struct slot *slot, struct block *piece)
{
    struct run *run = slot->run;
    struct heap *heap = &run->lease->attachment->hosted->heap;
    uint64_t expected = slot->word;

    if (!atomic_compare_exchange_strong(&run->words[slot->index], &expected,
                                        expected | WORD_ADOPTED))
        return NULL;

    /* An unshared slot's generation may be that of a ref to its earlier life. */
    uint32_t generation =
        slot->flags & BLOCK_SHARED ? word_generation(slot->word) : heap_next_generation(heap);
    struct block *block = run_cut(heap, piece, slot->index, 1);
    run_adopt(heap, block, generation, slot->requested, slot->flags);
    if (!run_first_piece(heap, run->kept->chunk))
        run_settle(run);
    return block;
}

struct block *slot_adopt_shared(struct hosted_heap *hosted, uint64_t ref)
{
    /* The owner may be changing the requested size, which leaves the ref good. */
    for (int tries = 0; tries < 4; tries++) {
        struct slot slot = slot_read_shared(hosted, ref);
        struct block *piece = NULL;

        if (!slot.live || heap_find_at(&hosted->heap, ref_offset(ref), &piece) != HEAP_OK ||
            piece->state != BLOCK_RUN)
            return NULL;

        struct block *block = slot_adopt(&slot, piece);
        if (block)
            return block;
    }
    return NULL;
}

static int word_index_compare(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

void takers_read(struct takers *takers, const struct lease *lease)
{
    uint64_t threads = min_u64(atomic_load(&lease->page->thread_count), LEASE_THREADS);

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
