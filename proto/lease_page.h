/* The pages that one client and the daemon share for one heap. The client can write all of them,
 * so the daemon reads each value once and trusts none.
 *
 * Each leased slot has a word:  generation (32 bits) | requested size (29) | state (3)
 *
 *     VACANT --daemon--> PARKED <--client--> LIVE --client--> SHARED
 *        ^-----daemon------'  ^--------------client-------------'|
 *        ^-----------daemon, for a free by someone else----------'
 *
 * The daemon sets ADOPTED on a LIVE or SHARED word when it makes its own record of the block. The
 * client must then ask it.
 *
 * Taking a parked slot needs no atomic instruction. The thread names the word in `taking`, checks
 * it, stores LIVE, and clears `taking`. To recall a slot, the daemon swaps PARKED for VACANT,
 * forces a barrier on the client with membarrier(2), and reads `taking` and then the word. If no
 * thread names the word and it is still VACANT, no thread can have seen PARKED and be about to
 * store. Nobody waits for anybody. A slot above the size classes is simply taken by a swap.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    LEASE_MIN_RESERVE = 32 << 20, /* a smaller heap grants nothing */
    LEASE_MAX_BLOCK = 16 << 20,
    LEASE_THREADS = 1024,
    LEASE_QUEUE = 8192,
    LEASE_MAX_WORDS = 1 << 26,
    LEASE_MIN_RUN_WORDS = 4,
    LEASE_MAX_RUNS_GRANTED = 64,
    LEASE_WASTE_DIVISOR = 8, /* a large slot may waste this part of itself for good */
};

enum word_state {
    WORD_VACANT = 0,
    WORD_PARKED = 1,
    WORD_LIVE = 2,
    WORD_SHARED = 3,
    WORD_ADOPTED = 4,
    WORD_STATE_MASK = 7,
};

struct lease_thread {
    alignas(64) _Atomic uint32_t taking; /* a word's index, or 0 */
    uint64_t allocs;                     /* only this thread writes it */
};

struct lease_page {
    /* The daemon clears this as time passes. A client that frees and finds it clear sets it and
     * sends an empty frame, so that the daemon need not watch an idle lease. */
    alignas(64) _Atomic uint32_t awake;
    _Atomic uint32_t thread_count;
    alignas(64) _Atomic uint32_t queue_tail; /* the client's */
    alignas(64) _Atomic uint32_t queue_head; /* the daemon's */
    struct lease_thread threads[LEASE_THREADS];
    _Atomic uint64_t queue[LEASE_QUEUE]; /* refs to free */
    _Atomic uint64_t words[];            /* word 0 is never used */
};

static inline uint64_t word_make(uint32_t generation, uint64_t requested, enum word_state state)
{
    return ((uint64_t)generation << 32) + requested * 8 + state;
}

static inline enum word_state word_state(uint64_t word)
{
    return (enum word_state)(word & WORD_STATE_MASK);
}

/* A parked word keeps this from its last use, so 0 means that the slot was never handed out. */
static inline uint32_t word_requested(uint64_t word)
{
    return (uint32_t)word >> 3;
}

static inline uint32_t word_generation(uint64_t word)
{
    return (uint32_t)(word >> 32);
}
