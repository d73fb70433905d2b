/* The library's side of a lease. proto/lease_page.h describes what it shares with the daemon.
 *
 *   slot       a leased block, with a word in the lease's pages
 *   directory  for each chunk of the heap, how to get from an address to a word of its run
 *   entry      a note that a run's slot was parked; the word decides, since it may be recalled
 *   cache      one thread's short stack of entries for each size class
 *   depot      the heap's stack for a class, from which the caches are filled and relieved
 *   shelf      one thread's parked slots of spans, which serve all that is above the size classes
 *   pool       the rest of the spans' parked slots, which are split and joined as needed
 *
 * Locks are taken in this order: `asking`, the pool's, the client's, a depot's or the queue's.
 */
#pragma once

#include "heapd.h"
#include "proto/lease_page.h"
#include "util/clock.h"

#include <pthread.h>
#include <sys/queue.h>

/* For what must leave its structs in registers. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)

enum {
    MAX_CLASS_REQUEST = SIZE_CLASS_MAX - HEAP_HEADER,
    POOL_BINS = 24 * BINS_PER_LEVEL, /* enough for the grains of the largest heap */
};

struct entry {
    uint64_t parked; /* what its word was then */
    uint32_t start;  /* the block's offset, in units of HEAP_ALIGNMENT */
    uint32_t word;
};

struct stack {
    struct entry *top, *bottom, *limit;
};

/* How fast grants of one kind have been used up. */
struct appetite {
    uint64_t asked_ms;
    uint32_t amount;          /* that was asked for then */
    uint32_t rest, rest_left; /* allocations to serve in other ways before asking again */
};

struct depot {
    pthread_mutex_t lock;
    struct stack stack;
    uint64_t drawn_at;    /* the lease's `granted`, when an entry was last taken */
    uint64_t given_up_ms; /* when its slots were last given back */
};

struct pool {
    pthread_mutex_t lock;
    struct gap *gaps; /* there is no gap 0 */
    uint32_t gap_count, gap_capacity, first_spare;
    uint32_t generation; /* of the latest slot that was taken */
    uint64_t bins_in_use[POOL_BINS / 64];
    uint32_t bins[POOL_BINS];
};

/* All zero is a lease that has not been mapped. */
struct lease {
    _Atomic uint64_t *directory;
    struct lease_page *page; /* NULL until a thread needs a cache */
    _Atomic uint64_t *grains;
    size_t file_size;

    pthread_mutex_t asking;       /* held while the lease is mapped or a grant is asked for */
    _Atomic uint32_t *run_chunks; /* by a run's number */
    struct appetite appetites[SIZE_CLASSES], span_appetite;
    _Atomic uint64_t granted; /* bytes, in all */
    _Atomic uint64_t room;    /* under the quota, as the latest grant said */

    LIST_HEAD(, cache) caches; /* under the lock of all caches */
    _Atomic uint32_t cache_count;
    struct depot depots[SIZE_CLASSES];
    struct pool pool;
    _Atomic uint32_t lean_steps; /* allocations from the pool until shelves are used again */

    pthread_mutex_t queue_lock;
    uint32_t queue_tail, queue_head;
};

/* A request for a slot of a span. */
struct large_order {
    size_t size, alignment;
    uint32_t grains; /* to take, padding included */
    uint32_t state;  /* for its word */
    bool is_growing; /* so it should have free grains around it */
};

static inline uint64_t coarse_now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / NS_PER_MS;
}

bool lease_map(heapd_heap *heap);
void lease_unmap(heapd_heap *heap);
/* Takes an entry from a class's depot, asking the daemon for more if need be. */
bool lease_take_entry(heapd_heap *heap, unsigned size_class, struct entry *entry);
/* As pool_take, but it asks the daemon for more if need be. */
uint32_t lease_take_grains(heapd_heap *heap, struct large_order *order);
/* Asks for grains that start at `first`, and adds them to the pool. */
bool lease_extend_span(heapd_heap *heap, uint32_t first, uint32_t grains);
/* For a free that found the lease's `awake` clear. Returns an error if the client has ended. */
int lease_wake(heapd_heap *heap);
/* Has the daemon free a block later. A ref with generation 0 means whichever is at its offset. */
int lease_queue_free(heapd_heap *heap, heapd_ref ref);
