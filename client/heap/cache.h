/* Threads' caches, and the lease that fills them. */
#pragma once

#include "client/heap/block.h"

#define likely(condition) __builtin_expect(!!(condition), 1)

/* How fast a thread has been using up a bin's grants. */
struct appetite {
    uint64_t allocs; /* the thread's count, at the last grant */
    uint32_t count;  /* of slots asked for then */
    uint32_t slot_size;
};

struct cache {
    /* The last has no room, which keeps all larger slots off the fast path of a free. */
    struct stack stacks[SIZE_CLASSES + 1];
    struct stack large_stacks[LEASE_BINS - SIZE_CLASSES];
    struct lease_page *page;
    struct lease_thread *thread;

    heapd_heap *heap;
    uint32_t rest;        /* allocations to make by request, after a grant of nothing */
    uint32_t tight_waste; /* bytes that a large slot may waste near the quota */
    struct appetite appetites[LEASE_BINS];
    LIST_ENTRY(cache) of_heap, of_thread;
};

enum {
    RECENT_CACHES = 8
};

struct recent_cache {
    uint64_t key;
    struct cache *cache;
};

extern _Thread_local struct recent_cache recent_caches[RECENT_CACHES]
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* The class of each request up to MAX_CLASS_REQUEST, by (size - 1) / HEAP_ALIGNMENT. It is filled
 * in before any cache exists. */
extern uint8_t request_classes[MAX_CLASS_REQUEST / HEAP_ALIGNMENT]
    __attribute__((visibility("hidden")));

/* The fast paths are bound by how many of their instructions fit beside the cache misses of a
 * program with many blocks, so a few things here are shaped to save one. */

static inline struct recent_cache *recent_place(const heapd_heap *heap)
{
    return (struct recent_cache *)((char *)recent_caches + heap->recent);
}

/* Whether this thread's cache for the heap is in its place. */
static inline bool cache_is_recent(const heapd_heap *heap)
{
    return recent_place(heap)->key == atomic_load_explicit(heap->key, memory_order_relaxed);
}

static inline struct stack *cache_stack(struct cache *cache, unsigned bin)
{
    return bin < SIZE_CLASSES ? &cache->stacks[bin] : &cache->large_stacks[bin - SIZE_CLASSES];
}

static inline unsigned bin_of_slot(uint64_t slot_size)
{
    if (slot_size <= SIZE_CLASS_MAX)
        return size_class_of(slot_size);

    unsigned doubling = log2_floor(slot_size);
    unsigned band = (unsigned)(slot_size >> (doubling - log2_floor(BANDS_PER_DOUBLING)));
    return SIZE_CLASSES + (doubling - log2_floor(SIZE_CLASS_MAX) - 1) * BANDS_PER_DOUBLING + band;
}

/* A directory entry is one word, so that it is read whole. Multiplying a position in the chunk by
 * the divider gives the slot's number in the high half, and a low half that is below the divider
 * only at a slot's start. With no run, the divider is 0.
 *
 *     size class, or SIZE_CLASSES (6 bits) | first word (26) | divider (32) */
enum {
    FIRST_WORD_BITS = 26
};

static_assert(LEASE_MAX_WORDS <= 1 << FIRST_WORD_BITS, "any word fits the directory");

static inline uint64_t directory_make(uint32_t first_word, uint32_t slot_size)
{
    uint64_t divider = slot_size < HEAP_CHUNK ? UINT32_MAX / slot_size + 1 : 1;

    return (min_u64(bin_of_slot(slot_size), SIZE_CLASSES) << FIRST_WORD_BITS | first_word) << 32 |
           divider;
}

static inline uint32_t directory_first_word(uint64_t run)
{
    return (uint32_t)(run >> 32) % (1U << FIRST_WORD_BITS);
}

struct slot {
    uint64_t offset;
    uint64_t word; /* as it was read */
    size_t index;
    size_t size_class; /* or SIZE_CLASSES */
};

/* Whether the payload of a slot of one of this client's runs starts at the address. The slot may
 * have left the run, in which case its word is vacant or adopted. Any address is safe to pass. */
static inline bool slot_find(const heapd_heap *heap, struct lease_page *page, const void *payload,
                             struct slot *slot)
{
    uint64_t position = (uintptr_t)payload - (uintptr_t)heap->base;

    if (!likely(position < heap->reserved))
        return false;

    _Atomic uint64_t *place = &heap->directory[position / HEAP_CHUNK];
    uint64_t run = atomic_load_explicit(place, memory_order_relaxed);
    uint64_t product = position % HEAP_CHUNK * (uint32_t)run;
    if (!likely((uint32_t)product < (uint32_t)run))
        return false;

    slot->offset = position - HEAP_HEADER;
    slot->size_class = run >> (32 + FIRST_WORD_BITS);
    slot->index = directory_first_word(run) + (product >> 32);
    /* Acquire, with the release in entry_take. If the run had ended and its words have gone to
     * another, whose slot is now live, then this entry was cleared first, and that shows below. */
    slot->word = atomic_load_explicit(&page->words[slot->index], memory_order_acquire);
    return atomic_load_explicit(place, memory_order_relaxed) == run;
}

/* A parked word that was never used may be another chunk's, from a grant that is still on its way
 * to the directory. */
static inline bool slot_was_freed(const struct slot *slot)
{
    return word_state(slot->word) == WORD_PARKED && word_requested(slot->word);
}

static inline uint32_t slot_size_at(const heapd_heap *heap, uint64_t offset)
{
    return atomic_load_explicit(&heap->slot_sizes[chunk_of(offset)], memory_order_relaxed);
}

static inline struct entry slot_entry(const struct slot *slot, uint64_t parked)
{
    return (struct entry){parked, (uint32_t)(slot->offset / HEAP_ALIGNMENT), (uint32_t)slot->index};
}

static inline void *entry_payload(const heapd_heap *heap, struct entry entry)
{
    return heap->payloads + (uint64_t)entry.start * HEAP_ALIGNMENT;
}

/* cache.c */

/* This thread's cache for a writable heap, made if need be. NULL if there can be none, which is not
 * a failure: requests do everything that a lease does. */
struct cache *cache_seek(heapd_heap *heap);

static inline struct cache *cache_get(heapd_heap *heap)
{
    return likely(cache_is_recent(heap)) ? recent_place(heap)->cache : cache_seek(heap);
}
/* Pushes an entry, making room first. With no memory for it, the slot stays parked for a recall. */
void cache_push(struct cache *cache, unsigned bin, struct entry entry);
/* Moves some entries from the depot to an empty stack. Returns whether there were any. */
bool cache_draw(struct cache *cache, unsigned size_class);
/* Frees every thread's cache for a heap that is closing. */
void caches_discard(heapd_heap *heap);

/* large.c */

/* A parked slot for a request above MAX_CLASS_REQUEST, or NULL. `total` is the least size of slot
 * that serves it. It makes no request. */
void *large_take(struct cache *cache, uint32_t total, size_t size, size_t alignment);

/* lease.c */

bool lease_map(heapd_heap *heap);
void lease_unmap(heapd_heap *heap);
/* Asks the daemon for slots, and pushes them. Returns whether it got any. */
bool lease_more(struct cache *cache, uint32_t slot_size);
/* Gives a parked slot up, for the daemon to take when it next looks. */
void lease_vacate(const struct cache *cache, struct entry entry);
void lease_wake(const struct cache *cache);
int lease_queue_free(const struct cache *cache, heapd_ref ref);
