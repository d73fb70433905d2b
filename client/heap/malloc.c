/* Allocating. Each call tries the lease, and falls back on a request. */
#include "client/heap/cache.h"

#include <string.h>

enum {
    /* An aligned request takes a leased size that wastes at most this, or an eighth. */
    MAX_ALIGNED_WASTE = 256,
    /* Above this, it is cheaper to have the daemon give the pages back than to clear them. */
    MAX_CLEARED = 1 << 20,
};

/* Makes a slot live, unless it was recalled. proto/lease_page.h explains the steps. */
static inline bool entry_take(const struct cache *cache, struct entry entry, size_t size)
{
    struct lease_thread *thread = cache->thread;
    _Atomic uint64_t *word = &cache->page->words[entry.word];

    atomic_store_explicit(&thread->taking, entry.word, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the daemon's membarrier makes this a real fence */

    bool parked = atomic_load_explicit(word, memory_order_relaxed) == entry.parked;
    if (likely(parked)) {
        atomic_store_explicit(word, word_make(word_generation(entry.parked), size, WORD_LIVE),
                              memory_order_release);
        thread->allocs++;
    }
    /* Release, with the acquire in the daemon's takers_read. */
    atomic_store_explicit(&thread->taking, 0, memory_order_release);
    return parked;
}

static void *take_of_class(struct cache *cache, unsigned size_class, size_t size)
{
    struct stack *stack = &cache->stacks[size_class];

    while (stack->top != stack->bottom || cache_draw(cache, size_class))
        if (entry_take(cache, *--stack->top, size))
            return entry_payload(cache->heap, *stack->top);
    return NULL;
}

/* The size of the slots that serve a request, or 0 if none does. A slot that shares its run is as
 * aligned as its size, and one that is alone as a chunk. */
static uint32_t slot_size_for(size_t size, size_t alignment)
{
    if (size - 1 >= MAX_LEASE_REQUEST || alignment > HEAP_CHUNK)
        return 0;

    uint64_t total = size_for_request(size, false);
    if (alignment <= HEAP_ALIGNMENT || total > HEAP_CHUNK / 2)
        return (uint32_t)total;

    uint64_t rounded = size_for_request(round_up(total, alignment) - HEAP_HEADER, false);
    return rounded - total <= max_u64(MAX_ALIGNED_WASTE, total / 8) ? (uint32_t)rounded : 0;
}

static void *take_parked(struct cache *cache, uint32_t slot_size, size_t size, size_t alignment)
{
    return slot_size <= SIZE_CLASS_MAX ? take_of_class(cache, size_class_of(slot_size), size)
                                       : large_take(cache, slot_size, size, alignment);
}

__attribute__((noinline)) static void *malloc_slowly(heapd_heap *heap, size_t size,
                                                     size_t alignment)
{
    if (heap_check(heap, true))
        return fail_allocation();

    uint32_t slot_size = slot_size_for(size, alignment);
    struct cache *cache = slot_size ? cache_get(heap) : NULL;
    void *block = cache ? take_parked(cache, slot_size, size, alignment) : NULL;
    if (!block && cache && lease_more(cache, slot_size))
        block = take_parked(cache, slot_size, size, alignment);
    return block ? block : block_allocate(heap, size, alignment, false);
}

void *heapd_malloc(heapd_heap *heap, size_t size)
{
    if (likely(heap && cache_is_recent(heap) && size - 1 < MAX_CLASS_REQUEST)) {
        struct cache *cache = recent_place(heap)->cache;
        struct stack *stack = &cache->stacks[request_classes[(size - 1) / HEAP_ALIGNMENT]];

        if (likely(stack->top != stack->bottom)) {
            struct entry entry = *--stack->top;

            if (likely(entry_take(cache, entry, size)))
                return entry_payload(heap, entry);
        }
    }
    return malloc_slowly(heap, size, HEAP_ALIGNMENT);
}

void *heapd_calloc(heapd_heap *heap, size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total)) {
        fail(HEAPD_E_OVERFLOW, "%zu times %zu bytes overflows", count, size);
        return fail_allocation();
    }
    if (total > MAX_CLEARED)
        return block_allocate(heap, total, 0, true);

    void *block = heapd_malloc(heap, total);
    return block ? memset(block, 0, total) : NULL;
}

void *heapd_aligned_alloc(heapd_heap *heap, size_t alignment, size_t size)
{
    if (alignment == 0 || (alignment & (alignment - 1))) {
        fail(HEAPD_E_INVALID, "an alignment must be a power of two up to 2 MiB, not %zu",
             alignment);
        return fail_allocation();
    }
    return alignment <= HEAP_ALIGNMENT ? heapd_malloc(heap, size)
                                       : malloc_slowly(heap, size, alignment);
}
