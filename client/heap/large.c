/* Finding a parked slot for a request above the size classes. Such slots have exact sizes, so one
 * is reused at some waste.
 *
 * Near the quota, a new slot costs a request that recalls another. So more waste is allowed there,
 * and a thread takes slots that other threads parked. Large slots are therefore taken by a swap. */
#include "client/heap/cache.h"

enum {
    ENTRIES_SEARCHED = 8, /* in each bin */
    RUNS_SEARCHED = 2048,
    /* Near the quota, a slot may waste this part of all that is parked. More would leave too few
     * slots for larger requests, and the allowance falls as they run out. */
    PARKED_SHARE = 32,
    MAX_TIMES_REQUEST = 4,
};

struct want {
    uint32_t smallest, largest; /* sizes of slot */
    size_t size, alignment;
};

static uint32_t largest_slot(const struct cache *cache, uint32_t total, bool is_tight)
{
    uint64_t waste = max_u64(total / (LEASE_WASTE_DIVISOR - 1), is_tight ? cache->tight_waste : 0);

    return (uint32_t)min_u64(total + waste, min_u64(total * MAX_TIMES_REQUEST, LEASE_MAX_BLOCK));
}

static bool want_fits(const struct want *want, uint64_t offset, uint32_t slot_size)
{
    return slot_size >= want->smallest && slot_size <= want->largest &&
           !(chunk_position(offset) & (want->alignment - 1));
}

static void *entry_claim(const struct cache *cache, struct entry entry, size_t size)
{
    if (!atomic_compare_exchange_strong(&cache->page->words[entry.word], &entry.parked,
                                        word_make(word_generation(entry.parked), size, WORD_LIVE)))
        return NULL;
    cache->thread->allocs++;
    return entry_payload(cache->heap, entry);
}

/* Drops the stale entries that it passes. */
static void *take_from_stack(const struct cache *cache, struct stack *stack,
                             const struct want *want)
{
    void *block = NULL;
    unsigned misfits = 0;

    for (struct entry *at = stack->top;
         at != stack->bottom && !block && misfits < ENTRIES_SEARCHED;) {
        struct entry entry = *--at;
        uint64_t offset = (uint64_t)entry.start * HEAP_ALIGNMENT;

        if (want_fits(want, offset, slot_size_at(cache->heap, offset))) {
            block = entry_claim(cache, entry, want->size);
        } else if (cache->page->words[entry.word] == entry.parked) {
            misfits++;
            continue;
        }
        *at = *--stack->top;
    }
    return block;
}

/* What a search of the lease's runs has seen. */
struct search {
    uint64_t parked_bytes;
    struct entry best;
    uint32_t best_size;
};

static void search_run(struct search *search, const struct cache *cache, uint64_t first_offset,
                       const struct want *want)
{
    const heapd_heap *heap = cache->heap;
    uint32_t stride = slot_size_at(heap, first_offset);
    struct slot slot;

    if (stride <= SIZE_CLASS_MAX)
        return;
    for (uint64_t i = 0; i < run_capacity(stride); i++) {
        if (!slot_find(heap, cache->page, heap->payloads + first_offset + i * stride, &slot) ||
            !slot_was_freed(&slot))
            continue;

        /* Read after the word, so it is this slot's size if the word can still be claimed. */
        uint32_t slot_size = slot_size_at(heap, slot.offset);
        search->parked_bytes += slot_size;
        if (slot_size < search->best_size && want_fits(want, slot.offset, slot_size)) {
            search->best = slot_entry(&slot, slot.word);
            search->best_size = slot_size;
        }
    }
}

/* The best fit, whichever thread parked it. That thread's entry for it goes stale. */
static void *take_from_runs(struct cache *cache, const struct want *want)
{
    const heapd_heap *heap = cache->heap;
    struct search search = {.best_size = UINT32_MAX};
    uint32_t count = heap->run_count;

    for (uint64_t number = count - min_u64(count, RUNS_SEARCHED); number < count; number++)
        search_run(&search, cache, chunk_first_offset(heap->run_chunks[number]), want);
    cache->tight_waste = (uint32_t)min_u64(search.parked_bytes / PARKED_SHARE, LEASE_MAX_BLOCK);
    return search.best.word ? entry_claim(cache, search.best, want->size) : NULL;
}

void *large_take(struct cache *cache, uint32_t total, size_t size, size_t alignment)
{
    bool is_tight = atomic_load_explicit(&cache->heap->is_tight, memory_order_relaxed);
    struct want want = {total, largest_slot(cache, total, is_tight), size, alignment};

    for (unsigned bin = bin_of_slot(total), last = bin_of_slot(want.largest); bin <= last; bin++) {
        void *block = take_from_stack(cache, cache_stack(cache, bin), &want);

        if (block)
            return block;
    }
    return is_tight ? take_from_runs(cache, &want) : NULL;
}
