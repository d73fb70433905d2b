/* Reading a client's words without believing them, and adopting their slots. A word that makes no
 * sense counts as live. */
#pragma once

#include "daemon/model/lease/lease.h"
#include "heap/inspect.h"

/* What a word said when it was read, made safe. */
struct slot {
    struct lease *lease;
    struct run *run; /* NULL in a span */
    _Atomic uint64_t *place;
    uint64_t word;
    uint64_t offset, size; /* the size is 0 for a grain whose word claims nothing */
    bool live, was_used;
    unsigned flags;
    uint32_t requested;
};

/* The words that threads are in the middle of taking. */
struct takers {
    uint32_t count;
    uint32_t words[LEASE_THREADS];
};

static inline struct slot slot_decode(uint64_t word, uint64_t offset, uint64_t size)
{
    uint32_t requested = word_requested(word);
    bool sensible = requested > 0 && requested + HEAP_HEADER <= size;
    bool shared = sensible && word_generation(word) && (word & WORD_SHARED) == WORD_SHARED;
    bool queued = shared && (word & WORD_QUEUED) == WORD_QUEUED;

    return (struct slot){
        .word = word,
        .offset = offset,
        .size = size,
        .live = size > 0 && word_state(word) > WORD_PARKED,
        .was_used = requested > 0,
        .flags = (shared ? BLOCK_SHARED : 0) | (queued ? BLOCK_QUEUED : 0),
        .requested = sensible ? requested : (uint32_t)(size - HEAP_HEADER),
    };
}

/* The bytes that adopting a live slot would free. */
static inline uint64_t slot_waste(const struct slot *slot)
{
    uint64_t waste = slot->size - size_for_request(slot->requested, false);

    return waste < HEAP_MIN_BLOCK ? 0 : waste;
}

/* The slot at an offset where a word of a piece or a span lies. */
struct slot slot_at(struct lease *lease, const struct block *piece, uint64_t offset);
/* The slot that covers any offset in a piece or a span. It may start before the offset. */
struct slot slot_read(const struct hosted_heap *hosted, uint64_t offset);
/* For any offset. Not live unless a run's word says that a shared block starts there, though the
 * slot may still not be leased. */
struct slot slot_read_shared(const struct hosted_heap *hosted, uint64_t offset);
/* Makes a live slot of a piece a block like any other. NULL if the client has changed it. */
struct block *slot_adopt(const struct slot *slot, struct block *piece);
struct block *slot_adopt_shared(struct hosted_heap *hosted, uint64_t ref);
/* Makes a parked word vacant. Returns whether the word is vacant now. */
bool word_vacate(_Atomic uint64_t *place, uint64_t word);

/* How many words a piece or a span has, and the first of them. */
uint32_t piece_word_count(const struct block *piece);
const _Atomic uint64_t *piece_words(const struct hosted_heap *hosted, const struct block *piece);
/* Describes the block or the parked range that starts at an offset, from a copy of those words. */
void piece_describe(const struct block *piece, const uint64_t *words, uint64_t offset,
                    struct heap_block_info *info);

void takers_read(struct takers *takers, const struct lease *lease);
bool takers_include(const struct takers *takers, const struct run *run, uint32_t index);

static inline bool slot_is_vacant(const struct run *run, uint32_t index)
{
    return word_state(atomic_load_explicit(&run->words[index], memory_order_relaxed)) ==
           WORD_VACANT;
}

/* Vacant, and no thread is about to make it live. */
static inline bool slot_is_spare(const struct run *run, const struct takers *takers, uint32_t index)
{
    return slot_is_vacant(run, index) && !takers_include(takers, run, index);
}
