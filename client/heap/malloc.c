/* Allocating. Each call tries the lease, and falls back on a request. */
#include "client/heap/malloc.h"

#include "client/heap/site.h"

#include "client/heap/shelf.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Above this, it is cheaper to give the pages back than to clear them. */
    MAX_CLEARED = 1 << 20,
};

/* Makes a slot live, unless it was recalled. proto/lease_page.h explains the steps. */
static inline bool entry_take(const struct cache *cache, struct entry entry, size_t size,
                              uint32_t state)
{
    struct lease_thread *thread = cache->thread;
    _Atomic uint64_t *word = &cache->page->words[entry.word];

    atomic_store_explicit(&thread->taking, entry.word, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the daemon's membarrier makes this a real fence */

    bool parked = atomic_load_explicit(word, memory_order_relaxed) == entry.parked;
    if (likely(parked)) {
        atomic_store_explicit(word, word_make(word_generation(entry.parked), size, state),
                              memory_order_release);
        thread->allocs++;
    }
    /* Release, with the acquire in the daemon's takers_read. */
    atomic_store_explicit(&thread->taking, 0, memory_order_release);
    return parked;
}

/* A run's slots are as aligned as their size, so an aligned request takes a size that is a multiple
 * of its alignment. What is too large for a run is cut from a span, and so is what gets no run,
 * unless that is for lack of quota. */
static void *cache_allocate(struct cache *cache, struct large_order *order)
{
    uint64_t total = size_for_request(order->size, false);
    uint64_t aligned = round_up(total, order->alignment);
    struct entry entry;

    order->state = state_loosen(cache->birth_state);
    if (aligned > SIZE_CLASS_MAX)
        return large_allocate(cache, order);
    while (cache_pop(cache, size_class_of(aligned), &entry))
        if (entry_take(cache, entry, order->size,
                       aligned > total ? order->state : cache->birth_state))
            return entry_payload(cache->heap, entry);
    return cache->heap->lease.room >= HEAP_CHUNK ? large_allocate(cache, order) : NULL;
}

/* The daemon cannot see a slot that another thread is splitting or joining, so a shortage counts
 * only if it is met while no thread can be. */
static void *allocate_by_request(heapd_heap *heap, const struct large_order *order)
{
    struct lease *lease = &heap->lease;
    void *block = block_allocate(heap, order->size, order->alignment, false);

    if (block || lease->cache_count < 2 ||
        (heapd_last_error() != HEAPD_E_QUOTA && heapd_last_error() != HEAPD_E_HEAP_FULL))
        return block;
    pthread_mutex_lock(&lease->pool.lock);
    block = block_allocate(heap, order->size, order->alignment, false);
    pthread_mutex_unlock(&lease->pool.lock);
    return block;
}

__attribute__((noinline)) static void *
malloc_slowly(heapd_heap *heap, size_t size, size_t alignment, bool is_growing, const void *caller)
{
    struct large_order order = {.size = size, .alignment = alignment, .is_growing = is_growing};

    if (heap_check(heap, true))
        return fail_allocation();

    bool can_lease = size - 1 < LEASE_MAX_REQUEST && alignment <= HEAP_MAX_ALIGNMENT;
    struct cache *cache = can_lease ? cache_get(heap) : NULL;
    if (cache && --cache->thread->allowance < 0 && cache_renew_allowance(cache))
        return fail_allocation();

    void *block = cache ? cache_allocate(cache, &order) : NULL;
    return block ? block : site_note(heap, allocate_by_request(heap, &order), caller);
}

void *heapd_malloc(heapd_heap *heap, size_t size)
{
    if (likely(heap && cache_is_recent(heap) && size - 1 < MAX_CLASS_REQUEST)) {
        struct cache *cache = recent_place(heap)->cache;
        struct stack *stack = &cache->stacks[request_classes[(size - 1) / HEAP_ALIGNMENT]];

        if (likely(stack->top != stack->bottom && --cache->thread->allowance >= 0)) {
            struct entry entry = *--stack->top;

            if (likely(entry_take(cache, entry, size, cache->birth_state)))
                return entry_payload(heap, entry);
        }
    }
    return malloc_slowly(heap, size, HEAP_ALIGNMENT, false, CALLER);
}

void *malloc_growing(heapd_heap *heap, size_t size)
{
    return size <= MAX_CLASS_REQUEST ? heapd_malloc(heap, size)
                                     : malloc_slowly(heap, size, HEAP_ALIGNMENT, true, CALLER);
}

/* Pages that are given back read as zero. A program that has locked them cannot give them back. */
static void *block_clear(unsigned char *block, size_t size)
{
    if (size <= MAX_CLEARED)
        return memset(block, 0, size);

    KEEP_ERRNO;
    size_t page = (size_t)getpagesize();
    size_t front = round_up((uintptr_t)block, page) - (uintptr_t)block;
    size_t back = (size - front) % page;
    if (madvise(block + front, size - front - back, MADV_REMOVE) < 0)
        return memset(block, 0, size);
    memset(block + size - back, 0, back);
    return memset(block, 0, front);
}

void *heapd_calloc(heapd_heap *heap, size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total)) {
        fail(HEAPD_E_OVERFLOW, "%zu times %zu bytes overflows", count, size);
        return fail_allocation();
    }

    void *block = site_note(heap, heapd_malloc(heap, total), CALLER);
    return block ? block_clear(block, total) : NULL;
}

void *heapd_aligned_alloc(heapd_heap *heap, size_t alignment, size_t size)
{
    if (alignment == 0 || (alignment & (alignment - 1))) {
        fail(HEAPD_E_INVALID, "an alignment must be a power of two up to 2 MiB, not %zu",
             alignment);
        return fail_allocation();
    }
    return alignment <= HEAP_ALIGNMENT ? site_note(heap, heapd_malloc(heap, size), CALLER)
                                       : malloc_slowly(heap, size, alignment, false, CALLER);
}
