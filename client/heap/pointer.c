/* Calls on a block that the caller has: freeing, resizing and sharing it. Each works on the slot's
 * word if the block is leased, and falls back on a request. */
#include "client/heap/cache.h"
#include "client/heap/protection.h"

#include <inttypes.h>
#include <string.h>

/* The generation moves at each free. So refs to the slot's earlier lives are stale, and the daemon
 * can tell a run that is in use from one that has gone cold. */
static inline struct entry slot_entry_once_freed(const struct slot *slot, enum word_state state)
{
    return slot_entry(slot, slot->word - state + word_make(1, 0, WORD_PARKED));
}

static bool slot_is_in_use(const struct slot *slot)
{
    return word_state(slot->word) == WORD_LIVE || word_state(slot->word) == WORD_SHARED;
}

/* The daemon may adopt a shared or a large slot at any moment, so those change only this way. */
static bool slot_change(const struct cache *cache, struct slot *slot, uint64_t word)
{
    return atomic_compare_exchange_strong(&cache->page->words[slot->index], &slot->word, word);
}

static bool slot_park(struct cache *cache, struct slot *slot)
{
    struct entry entry = slot_entry_once_freed(slot, word_state(slot->word));
    unsigned bin = slot->size_class < SIZE_CLASSES
                       ? (unsigned)slot->size_class
                       : bin_of_slot(slot_size_at(cache->heap, slot->offset));

    if (!slot_change(cache, slot, entry.parked))
        return false;
    cache_push(cache, bin, entry);
    if (!atomic_load_explicit(&cache->page->awake, memory_order_relaxed))
        lease_wake(cache);
    return true;
}

/* A caller's pointer. With no cache, only the daemon can tell what it is. */
struct found {
    uint64_t offset;
    struct cache *cache;
    struct slot slot;
};

static inline int block_find(heapd_heap *heap, const void *block, bool to_write,
                             struct found *found)
{
    int error = heap_check(heap, to_write);

    if (error || (error = block_offset_of(heap, block, &found->offset)))
        return error;

    found->cache = cache_get(heap);
    if (!found->cache || !slot_find(heap, found->cache->page, block, &found->slot))
        found->slot.word = WORD_VACANT;
    if (slot_was_freed(&found->slot))
        return fail(HEAPD_E_DOUBLE_FREE, "the block at offset %" PRIu64 " has been freed already",
                    found->offset);
    if (!slot_is_in_use(&found->slot))
        found->cache = NULL;
    return 0;
}

__attribute__((noinline)) static int free_slowly(heapd_heap *heap, void *block)
{
    KEEP_ERRNO;
    struct found found;
    int error = block ? block_find(heap, block, true, &found) : 0;

    if (!block || error)
        return error;
    if (found.cache && slot_park(found.cache, &found.slot))
        return heap_check(heap, true); /* waking the daemon may have shown that it is gone */

    Heapd__Target target = target_at(heap, found.offset);
    error = client_ask(heap->client, REQUEST(FREE), &target);
    if (!error)
        protections_review(heap, found.offset, 1);
    return error;
}

static inline bool free_quickly(heapd_heap *heap, struct cache *cache, const void *block)
{
    struct lease_page *page = cache->page;
    struct slot slot;

    if (!likely(atomic_load_explicit(&page->awake, memory_order_relaxed) &&
                slot_find(heap, page, block, &slot) && word_state(slot.word) == WORD_LIVE))
        return false;

    struct stack *stack = &cache->stacks[slot.size_class];
    struct entry *top = stack->top;
    if (!likely(top != stack->limit))
        return false;

    struct entry entry = slot_entry_once_freed(&slot, WORD_LIVE);
    *top = entry;
    stack->top = top + 1;
    /* Release, with the daemon's swap in a recall: this thread is done with the payload. */
    atomic_store_explicit(&page->words[slot.index], entry.parked, memory_order_release);
    return true;
}

int heapd_free(heapd_heap *heap, void *block)
{
    if (heap)
        ORDER_BEFORE_DAEMON(heap->client);
    if (likely(heap && cache_is_recent(heap) &&
               free_quickly(heap, recent_place(heap)->cache, block)))
        return 0;
    return free_slowly(heap, block);
}

static void *block_move(heapd_heap *heap, void *to, void *from, size_t size)
{
    if (to) {
        memcpy(to, from, size);
        heapd_free(heap, from);
    }
    return to;
}

static void *realloc_by_request(heapd_heap *heap, void *block, uint64_t offset, size_t size)
{
    Heapd__Reallocate reallocate = {
        .heap = heap->handle, .by_offset = true, .offset = offset, .size = size, .in_place = true};
    heapd_block result;
    int error = block_call(heap, REQUEST(REALLOCATE), &reallocate, &result);

    if (error == HEAPD_E_LIMIT) /* it is shared, and too large for the daemon to move */
        error = heapd_ref_realloc(heap, heapd_share(heap, block), size, &result);
    if (error)
        return fail_allocation();
    if (result.requested == size)
        return heap->payloads + result.offset;
    return block_move(heap, heapd_malloc(heap, size), block, result.requested);
}

void *heapd_realloc(heapd_heap *heap, void *block, size_t size)
{
    struct found found;

    if (!block)
        return heapd_malloc(heap, size);
    if (size == 0) {
        heapd_free(heap, block);
        return NULL;
    }
    if (block_find(heap, block, true, &found))
        return fail_allocation();
    if (!found.cache)
        return realloc_by_request(heap, block, found.offset, size);

    uint64_t word = found.slot.word;
    if (size <= slot_size_at(heap, found.offset) - HEAP_HEADER) {
        if (slot_change(found.cache, &found.slot,
                        word_make(word_generation(word), size, word_state(word))))
            return block;
    } else if (word_state(word) == WORD_LIVE && size <= MAX_LEASE_REQUEST) {
        /* With no large slot at hand, a request is needed anyway, and it may save the copy. */
        void *moved = found.slot.size_class < SIZE_CLASSES
                          ? heapd_malloc(heap, size)
                          : large_take(found.cache, (uint32_t)size_for_request(size, false), size,
                                       HEAP_ALIGNMENT);

        if (moved || found.slot.size_class < SIZE_CLASSES)
            return block_move(heap, moved, block, word_requested(word));
    }
    return realloc_by_request(heap, block, found.offset, size);
}

size_t heapd_block_size(heapd_heap *heap, const void *block)
{
    struct found found;
    heapd_block result;

    if (block_find(heap, block, false, &found))
        return 0;
    if (found.cache)
        return word_requested(found.slot.word);

    Heapd__Target target = target_at(heap, found.offset);
    return block_call(heap, REQUEST(QUERY), &target, &result) ? 0 : result.requested;
}

heapd_ref heapd_share(heapd_heap *heap, void *block)
{
    struct found found;
    heapd_block result;

    if (block_find(heap, block, true, &found))
        return 0;
    if (found.cache) {
        uint64_t word = found.slot.word;
        uint32_t generation = word_generation(word);

        if (word_state(word) == WORD_SHARED)
            return ref_make(found.offset, generation);
        generation += generation == 0;
        if (slot_change(found.cache, &found.slot,
                        word_make(generation, word_requested(word), WORD_SHARED)))
            return ref_make(found.offset, generation);
    }

    Heapd__Target target = target_at(heap, found.offset);
    return block_call(heap, REQUEST(SHARE), &target, &result) ? 0 : result.ref;
}

int heapd_free_ref(heapd_heap *heap, heapd_ref ref)
{
    struct slot slot;
    int error = heap_check(heap, true);

    if (error)
        return error;

    ORDER_BEFORE_DAEMON(heap->client);

    const void *block = heapd_resolve(heap, ref);
    struct cache *cache = block ? cache_get(heap) : NULL;
    if (!cache)
        return heapd_ref_free(heap, ref);
    if (slot_find(heap, cache->page, block, &slot) && word_state(slot.word) == WORD_SHARED &&
        word_generation(slot.word) == ref_generation(ref) && slot_park(cache, &slot))
        return 0;
    return lease_queue_free(cache, ref);
}
