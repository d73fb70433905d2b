/* Threads' caches, and finding a slot from its address. lease.h has the vocabulary. */
#pragma once

#include "client/heap/block.h"

struct cache {
    struct stack stacks[SIZE_CLASSES];
    struct lease_page *page;
    struct lease_thread *thread;
    uint32_t birth_state; /* of the slots that it takes */

    heapd_heap *heap;
    uint64_t ran_empty, ran_full; /* a bit for each stack, since it last grew */
    struct shelf *shelf;          /* NULL until it has freed a large block of its own */
    uint64_t grains_in_use;       /* what it has allocated from spans, less what it has freed */
    uint64_t probed_ms;           /* when it last made sure that the daemon is there */
    int32_t allowance;            /* that it gave itself then */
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

/* A directory entry is one word, so that it is read whole. Multiplying a position in the chunk by
 * the divider gives the slot's number in the high half, and a low half that is below the divider
 * only at a slot's start. With no run, the divider is 0.
 *
 *     size class (6 bits) | first word (26) | divider (32) */
enum {
    FIRST_WORD_BITS = 26,
    IN_SPAN = SIZE_CLASSES, /* in place of a size class */
};

static_assert(LEASE_MAX_WORDS <= 1 << FIRST_WORD_BITS, "any word fits the directory");

static inline uint64_t directory_make(uint32_t first_word, uint64_t size_class)
{
    return (size_class << FIRST_WORD_BITS | first_word) << 32 |
           (UINT32_MAX / size_class_size((unsigned)size_class) + 1);
}

static inline uint32_t directory_first_word(uint64_t run)
{
    return (uint32_t)(run >> 32) % (1U << FIRST_WORD_BITS);
}

struct slot {
    uint64_t offset;
    _Atomic uint64_t *place;
    uint64_t word; /* as it was read */
    size_t index;  /* of the word, in a run */
    size_t size_class;
};

/* Whether the payload of a slot of one of this client's runs starts at the address. The slot may
 * have left the run, in which case its word is vacant or adopted. Any address is safe to pass. */
ALWAYS_INLINE bool slot_find_in_run(const heapd_heap *heap, struct lease_page *page,
                                    const void *payload, struct slot *slot)
{
    uint64_t position = (uintptr_t)payload - (uintptr_t)heap->base;

    if (!likely(position < heap->reserved))
        return false;

    _Atomic uint64_t *entry = &heap->lease.directory[position / HEAP_CHUNK];
    uint64_t run = atomic_load_explicit(entry, memory_order_relaxed);
    uint64_t product = position % HEAP_CHUNK * (uint32_t)run;
    if (!likely((uint32_t)product < (uint32_t)run))
        return false;

    slot->offset = position - HEAP_HEADER;
    slot->size_class = run >> (32 + FIRST_WORD_BITS);
    slot->index = directory_first_word(run) + (product >> 32);
    slot->place = &page->words[slot->index];
    /* Acquire, with the release in entry_take. If the run had ended and its words have gone to
     * another, whose slot is now live, then this entry was cleared first, and that shows below. */
    slot->word = atomic_load_explicit(slot->place, memory_order_acquire);
    return atomic_load_explicit(entry, memory_order_relaxed) == run;
}

/* Whether the word says that the block is the program's, to free or to change. */
static inline bool slot_is_in_use(const struct slot *slot)
{
    return word_state(slot->word) - WORD_LIVE <= WORD_LOOSE - WORD_LIVE;
}

/* A run's parked word that was never used may be another chunk's, from a grant that is still on its
 * way to the directory. */
static inline bool slot_was_freed(const struct slot *slot)
{
    return word_state(slot->word) == WORD_PARKED && word_requested(slot->word);
}

/* The slot of a run or a span at any address. Its word is vacant or adopted if there is none. */
ALWAYS_INLINE struct slot slot_find(const heapd_heap *heap, const void *payload)
{
    uint64_t position = (uintptr_t)payload - (uintptr_t)heap->base;
    struct slot slot;

    if (slot_find_in_run(heap, heap->lease.page, payload, &slot) &&
        likely(slot_is_in_use(&slot) || slot_was_freed(&slot) ||
               word_state(slot.word) == WORD_QUEUED))
        return slot;
    slot = (struct slot){.offset = position - HEAP_HEADER, .size_class = IN_SPAN};
    if (position < heap->reserved && position % HEAP_GRAIN == 0) {
        slot.place = &heap->lease.grains[position / HEAP_GRAIN];
        slot.word = atomic_load_explicit(slot.place, memory_order_acquire);
    }
    return slot;
}

/* The daemon may adopt a slot at any moment unless it is LIVE, so words change this way. */
static inline bool slot_change(const struct slot *slot, uint64_t word)
{
    uint64_t expected = slot->word;

    return atomic_compare_exchange_strong(slot->place, &expected, word);
}

static inline bool slot_resize(const struct slot *slot, size_t size)
{
    return slot_change(slot, word_make(word_generation(slot->word), size, word_state(slot->word)));
}

/* The state for a slot that may be much larger than its block needs. */
static inline uint32_t state_loosen(uint32_t state)
{
    return state == WORD_LIVE ? WORD_LOOSE : state;
}

/* No ref has generation 0. */
static inline uint32_t generation_next(uint32_t generation)
{
    return generation + 1 + (generation == UINT32_MAX);
}

static inline void *entry_payload(const heapd_heap *heap, struct entry entry)
{
    return heap->payloads + (uint64_t)entry.start * HEAP_ALIGNMENT;
}

/* Makes room for more entries. */
bool stack_reserve(struct stack *stack, size_t more);
/* Takes the top entry of a depot, and fills half of an empty stack from those below it. `stack` may
 * be NULL. */
bool depot_draw(struct lease *lease, unsigned size_class, struct entry *entry, struct stack *stack);
/* Empties the depots that have lain unused while the lease grew, so that other sizes can have their
 * memory. Returns a bit for each, for the daemon. */
uint64_t depots_give_up_idle(struct lease *lease);

/* This thread's cache for a writable heap, made if need be. NULL if there can be none, which is not
 * a failure: requests do everything that a lease does. */
struct cache *cache_seek(heapd_heap *heap);

static inline struct cache *cache_get(heapd_heap *heap)
{
    return likely(cache_is_recent(heap)) ? recent_place(heap)->cache : cache_seek(heap);
}

/* Takes an entry from the cache, the depot or a new grant. */
bool cache_pop(struct cache *cache, unsigned size_class, struct entry *entry);
/* Pushes an entry on a stack that is full. With no memory for it, the slot waits for a recall. */
void cache_overflow(struct cache *cache, unsigned size_class, struct entry entry);
/* For a thread whose allowance has run out. Returns an error if the lease has stopped. */
int cache_renew_allowance(struct cache *cache);
/* Takes every thread off a lease that the daemon has stopped, and returns the reason. */
int cache_notice_stop(heapd_heap *heap);
/* Frees every thread's cache for a heap that is closing. */
void caches_discard(heapd_heap *heap);
