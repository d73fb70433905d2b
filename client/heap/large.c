/* A gap is the pool's private note of a parked slot, kept in a bin by its length. The slot's first
 * and last words have the gap's number in place of a generation, which is how a slot that is freed
 * finds its neighbours. The daemon may recall any parked slot, so a gap counts for nothing until
 * its word has been swapped. */
#include "client/heap/large.h"

#include <stdlib.h>

enum {
    MIN_GAPS = 64,
    PROBES = 4, /* a bin's gaps differ in length and alignment, so a search tries a few */
};

/* A slot counts its generations up by one while it stays on a shelf, so new ones lie far apart. */
#define GENERATION_STRIDE 0x85ebca6aU

struct gap {
    uint32_t first, grains; /* `grains` is 0 for a spare */
    uint32_t previous, next;
};

void pool_deinit(struct pool *pool)
{
    free(pool->gaps);
}

/* A number for a gap, or 0 if there is no memory. */
static uint32_t gap_new(struct pool *pool)
{
    uint32_t number = pool->first_spare;

    if (number) {
        pool->first_spare = pool->gaps[number].next;
        return number;
    }
    if (pool->gap_count + 1 >= pool->gap_capacity) {
        KEEP_ERRNO;
        uint32_t capacity = (uint32_t)max_u64(2ULL * pool->gap_capacity, MIN_GAPS);
        struct gap *gaps = realloc(pool->gaps, capacity * sizeof(*gaps));

        if (!gaps)
            return 0;
        pool->gaps = gaps;
        pool->gap_capacity = capacity;
    }
    return ++pool->gap_count;
}

/* Parks grains that the caller has taken. With no memory for a gap, they wait for a recall. */
static void gap_park(struct lease *lease, uint32_t first, uint32_t grains)
{
    struct pool *pool = &lease->pool;
    uint32_t number = gap_new(pool);
    unsigned bin = bin_of(grains);

    if (number) {
        pool->gaps[number] = (struct gap){first, grains, 0, pool->bins[bin]};
        pool->gaps[pool->bins[bin]].previous = number;
        pool->bins[bin] = number;
        pool->bins_in_use[bin / 64] |= UINT64_C(1) << bin % 64;
    }
    atomic_store_explicit(&lease->grains[first + grains - 1], word_make(number, 0, WORD_VACANT),
                          memory_order_relaxed);
    /* Release, with the daemon's swap in a recall: this thread is done with the grains. */
    atomic_store_explicit(&lease->grains[first], word_make(number, grains, WORD_PARKED),
                          memory_order_release);
}

/* Ends a gap. Returns how many grains that gives the caller, which is 0 if they were recalled. */
static uint32_t gap_take(struct lease *lease, uint32_t number)
{
    struct pool *pool = &lease->pool;
    struct gap gap = pool->gaps[number];
    unsigned bin = bin_of(gap.grains);
    uint64_t parked = word_make(number, gap.grains, WORD_PARKED);

    *(gap.previous ? &pool->gaps[gap.previous].next : &pool->bins[bin]) = gap.next;
    pool->gaps[gap.next].previous = gap.previous;
    pool->bins_in_use[bin / 64] &= ~((uint64_t)!pool->bins[bin] << bin % 64);
    pool->gaps[number] = (struct gap){.next = pool->first_spare};
    pool->first_spare = number;
    return atomic_compare_exchange_strong(&lease->grains[gap.first], &parked, 0) ? gap.grains : 0;
}

/* The gap that covers a grain at either of its ends, or 0. */
static uint32_t gap_at(const struct lease *lease, uint32_t grain)
{
    const struct pool *pool = &lease->pool;
    uint32_t number =
        word_generation(atomic_load_explicit(&lease->grains[grain], memory_order_relaxed));

    return number - 1 < pool->gap_count &&
                   grain - pool->gaps[number].first < pool->gaps[number].grains
               ? number
               : 0;
}

/* Each takes the gap that touches a boundary from one side, and returns its grains, or 0. */

static uint32_t gap_take_after(struct lease *lease, uint32_t end)
{
    uint32_t number = gap_at(lease, end);

    return number && lease->pool.gaps[number].first == end ? gap_take(lease, number) : 0;
}

static uint32_t gap_take_before(struct lease *lease, uint32_t first)
{
    uint32_t number = gap_at(lease, first - 1);
    const struct gap *gaps = lease->pool.gaps;

    return number && gaps[number].first + gaps[number].grains == first ? gap_take(lease, number)
                                                                       : 0;
}

void pool_release(struct lease *lease, uint32_t first, uint32_t grains)
{
    pthread_mutex_lock(&lease->pool.lock);

    uint32_t before = gap_take_before(lease, first);
    gap_park(lease, first - before, before + grains + gap_take_after(lease, first + grains));
    pthread_mutex_unlock(&lease->pool.lock);
}

void pool_add(struct lease *lease, uint32_t first)
{
    uint64_t word = atomic_load_explicit(&lease->grains[first], memory_order_relaxed);

    if (word_state(word) == WORD_PARKED &&
        atomic_compare_exchange_strong(&lease->grains[first], &word, 0))
        pool_release(lease, first, word_requested(word));
}

/* The first bin from `bin` up that has a gap, or POOL_BINS. */
static unsigned bin_next_in_use(const struct pool *pool, unsigned bin)
{
    for (; bin < POOL_BINS; bin += 64 - bin % 64) {
        uint64_t bins = pool->bins_in_use[bin / 64] >> bin % 64;

        if (bins)
            return bin + (unsigned)__builtin_ctzll(bins);
    }
    return POOL_BINS;
}

/* One of the shortest gaps that has room at a multiple of `step` grains, or 0. */
static uint32_t gap_find(const struct pool *pool, uint32_t grains, uint32_t step)
{
    for (unsigned bin = bin_next_in_use(pool, bin_of(grains)); bin < POOL_BINS;
         bin = bin_next_in_use(pool, bin + 1)) {
        uint32_t number = pool->bins[bin];

        for (unsigned probe = 0; number && probe < PROBES; probe++) {
            const struct gap *gap = &pool->gaps[number];

            if (round_up(gap->first, step) + grains <= (uint64_t)gap->first + gap->grains)
                return number;
            number = gap->next;
        }
    }
    return 0;
}

/* Takes grains that have the order's alignment, and parks the rest of their gap. Returns the first,
 * or 0. A growing block keeps its distance from the block before, which may be growing too. */
static uint32_t grains_take(struct lease *lease, const struct large_order *order)
{
    uint32_t step = (uint32_t)max_u64(order->alignment / HEAP_GRAIN, 1);
    uint32_t grains = order->grains;
    uint32_t headroom = order->is_growing ? grains / 2 : 0;
    uint32_t number;

    while ((number = gap_find(&lease->pool, grains + headroom, step))) {
        struct gap gap = lease->pool.gaps[number];
        uint32_t first = (uint32_t)round_up(gap.first + headroom / 2, step);
        uint32_t end = gap.first + gap.grains;

        if (!gap_take(lease, number))
            continue;
        if (first > gap.first)
            gap_park(lease, gap.first, first - gap.first);
        if (first + grains < end)
            gap_park(lease, first + grains, end - first - grains);
        return first;
    }
    return 0;
}

uint32_t pool_take(struct lease *lease, const struct large_order *order)
{
    struct pool *pool = &lease->pool;
    uint32_t lean_steps = atomic_load_explicit(&lease->lean_steps, memory_order_relaxed);

    if (lean_steps)
        atomic_store_explicit(&lease->lean_steps, lean_steps - 1, memory_order_relaxed);
    pthread_mutex_lock(&pool->lock);

    uint32_t first = grains_take(lease, order);
    if (first) {
        pool->generation = generation_next(pool->generation + GENERATION_STRIDE);
        slot_begin(lease, first, pool->generation, order);
    }
    pthread_mutex_unlock(&pool->lock);
    return first;
}

void pool_seed(struct lease *lease, uint32_t generation)
{
    pthread_mutex_lock(&lease->pool.lock);
    lease->pool.generation = generation;
    pthread_mutex_unlock(&lease->pool.lock);
}

bool pool_resize(struct lease *lease, const struct slot *slot, size_t size,
                 struct shortfall *shortfall)
{
    uint32_t first = grain_of(slot->offset);
    uint32_t end = first + word_grains(slot->word);
    uint32_t wanted_end = first + grains_for_request(size);

    pthread_mutex_lock(&lease->pool.lock);

    uint32_t limit = end + padding_take(lease, end);
    limit += gap_take_after(lease, limit);

    bool resized = wanted_end <= limit && slot_resize(slot, size);
    if (resized)
        end = wanted_end;
    if (end < limit)
        gap_park(lease, end, limit - end);
    pthread_mutex_unlock(&lease->pool.lock);

    bool is_blocked = slot_is_in_use(&(struct slot){.word = lease->grains[limit]});
    *shortfall =
        (struct shortfall){limit, is_blocked ? 0 : (uint32_t)room_under(wanted_end, limit)};
    return resized;
}
