/* The pages that one client and the daemon share for one heap. The client can write all of them,
 * so the daemon reads each value once and trusts none.
 *
 * Each leased slot has a word:  generation (32 bits) | queued (1) | requested size (28) | state (3)
 *
 *     VACANT --daemon--> PARKED <--client--> LIVE, LOOSE --client--> SHARED --client--> QUEUED
 *        ^-----daemon------'  ^-------------------client---------------'------------------'
 *        ^--------------daemon, for a free by someone else-------------'------------------'
 *
 * The daemon makes a word ADOPTED when it makes its own record of the block. The client must then
 * ask it. Both sides change words by compare-and-swap, with two exceptions in runs. A LIVE slot is
 * never adopted unless its client asks, so it is freed by a plain store. And a parked slot is taken
 * with no atomic instruction: the thread names the word in `taking`, checks it, stores the new
 * state, and clears `taking`. To recall a slot, the daemon swaps PARKED for VACANT, forces a
 * barrier on the client with membarrier(2), and reads `taking` and then the word. If no thread
 * names the word and it is still VACANT, no thread can have seen PARKED and be about to store.
 *
 * A span is a leased range that the client divides as it likes, into slots of whole grains. Each
 * grain of the heap has a word, and a slot's word is that of its first grain. A slot in use is as
 * long as its requested size needs. A PARKED or VACANT word has its slot's number of grains in
 * place of a requested size. Every other word has 0 there, and claims nothing:
 *
 *     grains   |  1  |  2  |  3  |  4  |  5  |  6  |
 *     words    | LOOSE, 2,500 B  | PARKED, 3       |
 *
 * Whoever swaps a word has the whole slot. To split or join slots, the client takes them that way,
 * and then stores the words of the new ones. So claims never overlap, and nobody waits for anybody.
 */
#pragma once

#include "heap/size_class.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    LEASE_MAX_REQUEST = (1 << 28) - 1,
    LEASE_THREADS = 1024,
    LEASE_QUEUE = 8192,
    LEASE_MAX_WORDS = 1 << 26,
    LEASE_MIN_RUN_WORDS = 4,
    LEASE_MAX_RUNS_GRANTED = 64,
};

enum {
    WORD_VACANT = 0,
    WORD_PARKED = 1,
    WORD_LIVE = 2,
    WORD_SHARED = 3,
    WORD_LOOSE = 4,   /* live and unshared, in a slot that the daemon may cut down to size */
    WORD_ADOPTED = 6, /* all of these bits are added to the state */
};

#define WORD_QUEUED (UINT32_C(1) << 31 | WORD_SHARED)
#define WORD_STATE_MASK (UINT64_C(1) << 31 | 7)

/* In a common heap, the daemon starts a block's header with this when it may refuse to reallocate
 * the block, so that a library which did not allocate it knows to ask. It is never cleared. */
#define HEADER_GUARDED UINT64_C(0x6465647261756721)

struct lease_thread {
    alignas(64) _Atomic uint32_t taking; /* a word's index, or 0 */
    int32_t allowance; /* allocations until the thread checks that the lease goes on */
    uint64_t allocs;   /* only this thread writes it */
};

/* The words of the runs follow it, and those of the grains end the file. */
struct lease_page {
    /* The daemon clears this as time passes. A client that frees and finds it clear sets it and
     * sends an empty envelope, so that the daemon need not watch an idle lease. */
    alignas(64) _Atomic uint32_t awake;
    _Atomic uint32_t thread_count;
    _Atomic uint32_t stopped; /* set by the daemon, which then clears `awake` and each allowance */
    alignas(64) _Atomic uint32_t queue_tail; /* the client's */
    alignas(64) _Atomic uint32_t queue_head; /* the daemon's */
    struct lease_thread threads[LEASE_THREADS];
    /* Refs to free. One with generation 0 means whichever block is at its offset. */
    _Atomic uint64_t queue[LEASE_QUEUE];
    _Atomic uint64_t words[]; /* word 0 is never used */
};

/* The part of the file that the words of a heap's grains take. */
static inline uint64_t lease_grain_bytes(uint64_t reserved)
{
    return round_up((reserved / HEAP_GRAIN + 1) * sizeof(uint64_t), HEAP_CHUNK);
}

static inline uint64_t word_make(uint32_t generation, uint64_t requested, uint32_t state)
{
    return generation * (UINT64_C(1) << 32) + requested * 8 + state;
}

static inline uint32_t word_state(uint64_t word)
{
    return (uint32_t)(word & WORD_STATE_MASK);
}

static inline uint64_t word_with_state(uint64_t word, uint32_t state)
{
    return (word & ~WORD_STATE_MASK) | state;
}

/* A run's parked word keeps this from its last use, so 0 means that it was never handed out. */
static inline uint32_t word_requested(uint64_t word)
{
    return (uint32_t)word >> 3 & LEASE_MAX_REQUEST;
}

static inline uint32_t word_generation(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

/* How many grains the word of a grain claims. */
static inline uint32_t word_grains(uint64_t word)
{
    uint32_t requested = word_requested(word);

    return word_state(word) > WORD_PARKED && requested ? grains_for_request(requested) : requested;
}
