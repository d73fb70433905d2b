#include "client/heap/shelf.h"

#include <stdlib.h>

enum {
    LENGTHS_PER_DOUBLING = 8,
    MAX_SHELVED_LEVEL = 15, /* slots of up to 2^15 grains */
    SHELF_BINS = (MAX_SHELVED_LEVEL - 2) * BINS_PER_LEVEL,
    SHELF_DEPTH = 7,
    /* A shelf may have as many grains as its thread has in use, and a share of these. */
    SPARE_GRAINS = 1024,
    MISSES_PER_CLEARING = 4096, /* lengths that are no longer asked for go back then */
    LEAN_STEPS = 16384,
};

struct shelf {
    uint64_t shelved; /* grains */
    uint32_t misses;
    struct {
        uint32_t count;
        uint32_t firsts[SHELF_DEPTH];
    } bins[SHELF_BINS];
};

/* The shortest length that a shelf keeps which has so many grains, or 0. */
static uint32_t shelf_length(uint32_t grains)
{
    unsigned level = log2_floor(grains | LENGTHS_PER_DOUBLING);

    return level < MAX_SHELVED_LEVEL
               ? (uint32_t)round_up(grains, (1U << level) / LENGTHS_PER_DOUBLING)
               : 0;
}

/* Near the quota, shelves would only cause recalls, so they stay empty for a while. */
static bool lease_is_lean(const struct lease *lease)
{
    return atomic_load_explicit(&lease->lean_steps, memory_order_relaxed) > 0;
}

void shelf_clear(struct cache *cache)
{
    struct shelf *shelf = cache->shelf;

    if (!shelf || !shelf->shelved)
        return;
    for (unsigned bin = 0; bin < SHELF_BINS; bin++)
        while (shelf->bins[bin].count)
            pool_add(&cache->heap->lease, shelf->bins[bin].firsts[--shelf->bins[bin].count]);
    shelf->shelved = 0;
}

/* The word has the last say: the slot may have been recalled, and its grains granted again. */
static uint32_t shelf_take(struct cache *cache, const struct large_order *order)
{
    struct lease *lease = &cache->heap->lease;
    typeof(cache->shelf->bins[0]) *bin = &cache->shelf->bins[bin_of(order->grains)];

    while (bin->count &&
           !((uint64_t)bin->firsts[bin->count - 1] * HEAP_GRAIN & (order->alignment - 1))) {
        uint32_t first = bin->firsts[--bin->count];
        uint64_t word = atomic_load_explicit(&lease->grains[first], memory_order_relaxed);

        cache->shelf->shelved -= order->grains;
        if (word_state(word) == WORD_PARKED && word_requested(word) == order->grains &&
            atomic_compare_exchange_strong(&lease->grains[first], &word, 0)) {
            slot_begin(lease, first, generation_next(word_generation(word)), order);
            return first;
        }
    }
    return 0;
}

/* The pool has nothing that fits. The daemon is asked unless it would have to recall something. */
static uint32_t large_take_more(struct cache *cache, struct large_order *order)
{
    struct lease *lease = &cache->heap->lease;

    if (lease->room < (uint64_t)order->grains * HEAP_GRAIN) {
        lease->lean_steps = cache->shelf ? LEAN_STEPS : 0;
        order->grains = grains_for_request(order->size);
        shelf_clear(cache);
    } else if (cache->shelf && cache->shelf->shelved > cache->grains_in_use + SPARE_GRAINS) {
        shelf_clear(cache);
    }
    return lease_take_grains(cache->heap, order);
}

void *large_allocate(struct cache *cache, struct large_order *order)
{
    struct lease *lease = &cache->heap->lease;
    uint32_t grains = grains_for_request(order->size);
    uint32_t length =
        cache->shelf && !order->is_growing && !lease_is_lean(lease) ? shelf_length(grains) : 0;

    order->grains = length ? length : grains;

    uint32_t first = length ? shelf_take(cache, order) : 0;
    if (!first && cache->shelf &&
        (lease_is_lean(lease) || ++cache->shelf->misses % MISSES_PER_CLEARING == 0))
        shelf_clear(cache);
    if (!first && !(first = pool_take(lease, order)) && !(first = large_take_more(cache, order)))
        return NULL;
    cache->grains_in_use += grains;
    cache->thread->allocs++;
    return cache->heap->payloads + grain_offset(first);
}

/* A thread that only frees, as the end of a pipeline does, has no use for a shelf. */
static bool shelf_has_room(struct cache *cache, uint32_t length)
{
    const struct lease *lease = &cache->heap->lease;

    if (!cache->grains_in_use || shelf_length(length) != length || lease_is_lean(lease))
        return false;

    uint32_t threads = atomic_load_explicit(&lease->cache_count, memory_order_relaxed);
    return cache->shelf && cache->shelf->bins[bin_of(length)].count < SHELF_DEPTH &&
           (cache->shelf->shelved <= cache->grains_in_use ||
            (cache->shelf->shelved + length) * threads <= SPARE_GRAINS);
}

bool large_free(struct cache *cache, uint32_t first, uint64_t word)
{
    struct lease *lease = &cache->heap->lease;
    uint32_t grains = word_grains(word);

    if (!atomic_compare_exchange_strong(&lease->grains[first], &word, 0))
        return false;

    uint32_t length = grains + padding_take(lease, first + grains);
    if (shelf_has_room(cache, length)) {
        typeof(cache->shelf->bins[0]) *bin = &cache->shelf->bins[bin_of(length)];

        /* Release, with whoever swaps the word next: this thread is done with the payload. */
        atomic_store_explicit(&lease->grains[first],
                              word_make(word_generation(word), length, WORD_PARKED),
                              memory_order_release);
        bin->firsts[bin->count++] = first;
        cache->shelf->shelved += length;
    } else {
        pool_release(lease, first, length);
    }
    if (!cache->shelf && cache->grains_in_use) {
        KEEP_ERRNO;
        cache->shelf = calloc(1, sizeof(*cache->shelf));
    }
    cache->grains_in_use = room_under(cache->grains_in_use, grains);
    return true;
}
