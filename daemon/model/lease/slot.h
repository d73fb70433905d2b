/* Reading a client's words without believing them, and adopting their slots. A word that makes no
 * sense counts as live. */
#pragma once

#include "daemon/model/lease/lease.h"

/* What a word said when it was read, made safe. */
struct slot {
    struct run *run;
    uint32_t index;
    uint64_t word;
    bool live, was_used;
    unsigned flags;
    uint32_t requested;
};

/* The words that threads are in the middle of taking. */
struct takers {
    uint32_t count;
    uint32_t words[LEASE_THREADS];
};

static inline struct slot slot_decode(uint64_t word, uint32_t slot_size)
{
    uint32_t capacity = slot_size - HEAP_HEADER;
    uint32_t requested = word_requested(word);
    bool sensible = requested > 0 && requested <= capacity;

    return (struct slot){
        .word = word,
        .live = word_state(word) > WORD_PARKED,
        .was_used = requested > 0,
        .flags = sensible && word_generation(word) && (word & WORD_SHARED) == WORD_SHARED
                     ? BLOCK_SHARED
                     : 0,
        .requested = sensible ? requested : capacity,
    };
}

struct slot slot_of(struct run *run, uint32_t index);
/* For the offset of a leased slot. */
struct slot slot_read(const struct hosted_heap *hosted, uint64_t offset);
/* For any ref. Not live unless a word claims that very ref; the slot may still not be leased. */
struct slot slot_read_shared(const struct hosted_heap *hosted, uint64_t ref);
/* Makes a live slot of a piece a block like any other. NULL if the client has changed it. */
struct block *slot_adopt(const struct slot *slot, struct block *piece);
struct block *slot_adopt_shared(struct hosted_heap *hosted, uint64_t ref);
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
