/* Calls on a block that the caller has: freeing, resizing and sharing it. Each works on the slot's
 * word if the block is leased, and falls back on the daemon. */
#include "client/heap/pointer.h"

#include "client/heap/malloc.h"
#include "client/heap/protection.h"
#include "client/heap/shelf.h"
#include "client/heap/site.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Copying this much takes about as long as a request. */
    REQUEST_WORTH = 64 << 10,
    SMALL_STEP = 32,
};

static inline struct entry slot_entry(const struct slot *slot, uint64_t parked)
{
    return (struct entry){parked, (uint32_t)(slot->offset / HEAP_ALIGNMENT), (uint32_t)slot->index};
}

/* As slot_change, but nobody else changes a LIVE word. Release, with the daemon's acquire: the
 * contents of a block that is being shared are written. */
static inline bool slot_set(const struct slot *slot, uint64_t word)
{
    if (word_state(slot->word) != WORD_LIVE)
        return word == slot->word || slot_change(slot, word);
    atomic_store_explicit(slot->place, word, memory_order_release);
    return true;
}

/* The generation moves at each free. So refs to the slot's earlier lives are stale, and the daemon
 * can tell a run that is in use from one that has gone cold. False if the word has changed. */
ALWAYS_INLINE bool slot_park(struct cache *cache, const struct slot *slot)
{
    if (slot->size_class == IN_SPAN)
        return large_free(cache, grain_of(slot->offset), slot->word);

    struct stack *stack = &cache->stacks[slot->size_class];
    uint64_t parked = word_make(generation_next(word_generation(slot->word)),
                                word_requested(slot->word), WORD_PARKED);
    if (!slot_set(slot, parked))
        return false;
    if (likely(stack->top != stack->limit))
        *stack->top++ = slot_entry(slot, parked);
    else
        cache_overflow(cache, (unsigned)slot->size_class, slot_entry(slot, parked));
    return true;
}

/* Tells the daemon of a free, if it has stopped watching. That may show that it is gone. */
static inline int cache_note_free(const struct cache *cache)
{
    return likely(atomic_load_explicit(&cache->page->awake, memory_order_relaxed))
               ? 0
               : lease_wake(cache->heap);
}

/* A caller's pointer. */
struct found {
    uint64_t offset;
    struct cache *cache; /* NULL if the thread cannot use the lease */
    struct slot slot;    /* if it is not in use, only the daemon can tell what the pointer is */
};

/* Whether the pointer is to a leased block that this thread can work on without more ado. */
ALWAYS_INLINE bool slot_is_at_hand(const heapd_heap *heap, const void *block, struct slot *slot)
{
    if (!likely(heap && cache_is_recent(heap)))
        return false;
    *slot = slot_find(heap, block);
    return likely(slot_is_in_use(slot));
}

static int block_find(heapd_heap *heap, const void *block, bool to_write, struct found *found)
{
    int error = heap_check(heap, to_write);

    if (error || (error = block_offset_of(heap, block, &found->offset)))
        return error;
    found->cache = cache_get(heap);
    found->slot = found->cache ? slot_find(heap, heap->payloads + found->offset) : (struct slot){0};
    if (slot_was_freed(&found->slot))
        return fail(HEAPD_E_DOUBLE_FREE, "the block at offset %" PRIu64 " has been freed already",
                    found->offset);
    return 0;
}

/* Whether the daemon can be left to free a block later, as it may be any writer's. */
static bool free_may_wait(const heapd_heap *heap, const struct found *found)
{
    return found->cache && heap_is_common(heap) && found->offset % HEAP_ALIGNMENT == 0 &&
           word_state(found->slot.word) != WORD_QUEUED;
}

static int free_by_daemon(heapd_heap *heap, const struct found *found)
{
    KEEP_ERRNO;
    Heapd__Target target = target_at(heap, found->offset);
    int error = free_may_wait(heap, found) ? lease_queue_free(heap, ref_make(found->offset, 0))
                                           : client_ask(heap->client, REQUEST(FREE), &target);

    if (!error)
        protections_review(heap, found->offset, 1);
    return error;
}

__attribute__((noinline)) static int free_slowly(heapd_heap *heap, void *block)
{
    struct found found;
    int error = block ? block_find(heap, block, true, &found) : 0;

    if (!block || error)
        return error;
    if (slot_is_in_use(&found.slot) && slot_park(found.cache, &found.slot))
        return cache_note_free(found.cache);
    return free_by_daemon(heap, &found);
}

__attribute__((noinline)) static int free_by_swap(heapd_heap *heap, void *block)
{
    struct slot slot;

    if (slot_is_at_hand(heap, block, &slot) && likely(slot_park(recent_place(heap)->cache, &slot)))
        return cache_note_free(recent_place(heap)->cache);
    return free_slowly(heap, block);
}

static inline bool free_quickly(heapd_heap *heap, struct cache *cache, const void *block)
{
    struct lease_page *page = cache->page;
    struct slot slot;

    if (!likely(atomic_load_explicit(&page->awake, memory_order_relaxed) &&
                slot_find_in_run(heap, page, block, &slot) && word_state(slot.word) == WORD_LIVE))
        return false;

    struct stack *stack = &cache->stacks[slot.size_class];
    struct entry *top = stack->top;
    if (!likely(top != stack->limit))
        return false;

    /* The generation may wrap to 0 here, which sharing makes up for. */
    struct entry entry = slot_entry(&slot, slot.word - WORD_LIVE + word_make(1, 0, WORD_PARKED));
    *top = entry;
    stack->top = top + 1;
    /* Release, with the daemon's swap in a recall: this thread is done with the payload. */
    atomic_store_explicit(slot.place, entry.parked, memory_order_release);
    return true;
}

int heapd_free(heapd_heap *heap, void *block)
{
    if (heap)
        ORDER_BEFORE_DAEMON(heap->client);
    if (likely(heap && cache_is_recent(heap) &&
               free_quickly(heap, recent_place(heap)->cache, block)))
        return 0;
    return free_by_swap(heap, block);
}

/* Copies `kept` bytes to a new block, and frees the old one. If `to` is NULL, does nothing. */
static void *block_move(heapd_heap *heap, void *to, void *from, size_t kept)
{
    if (to) {
        memmove(to, from, kept);
        heapd_free(heap, from);
    }
    return to;
}

static void *fail_to_move(void)
{
    if (heapd_last_error() == HEAPD_E_QUOTA)
        fail(HEAPD_E_QUOTA,
             "the block cannot grow where it is, and a move needs room for both copies: %s",
             heapd_last_message());
    return fail_allocation();
}

static void *realloc_by_request(heapd_heap *heap, void *block, uint64_t offset, size_t size)
{
    Heapd__Reallocate reallocate = {
        .heap = heap->handle, .by_offset = true, .offset = offset, .size = size, .in_place = true};
    heapd_block result;
    int error = block_call(heap, REQUEST(REALLOCATE), &reallocate, &result);

    /* This means that it is shared, and too large for the daemon to move. */
    if (error == HEAPD_E_LIMIT && heapd_ref_realloc(heap, heapd_share(heap, block), size, &result))
        return fail_to_move();
    if (error && error != HEAPD_E_LIMIT)
        return fail_allocation();
    if (result.requested == size)
        return heap->payloads + result.offset;

    void *moved = block_move(heap, malloc_growing(heap, size), block, result.requested);
    return moved ? moved : fail_to_move();
}

/* A block that shrinks to half of its slot stays there, and lets the daemon take the rest. */
ALWAYS_INLINE bool run_slot_resize(const struct slot *slot, size_t size)
{
    uint32_t slot_size = size_class_size((unsigned)slot->size_class);
    uint32_t state = word_state(slot->word);

    if (size > slot_size - HEAP_HEADER)
        return false;
    if (size_for_request(size, false) <= slot_size / 2)
        state = state_loosen(state);
    return slot_set(slot, word_make(word_generation(slot->word), size, state));
}

/* Changes the requested size of a block whose slot is right for that too. */
ALWAYS_INLINE bool slot_refit(const struct slot *slot, size_t size)
{
    if (slot->size_class != IN_SPAN)
        return run_slot_resize(slot, size);
    return size <= LEASE_MAX_REQUEST && grains_for_request(size) == word_grains(slot->word) &&
           slot_resize(slot, size);
}

static bool span_slot_resize(const struct cache *cache, const struct slot *slot, size_t size)
{
    struct lease *lease = &cache->heap->lease;
    struct shortfall lack;

    if (size > LEASE_MAX_REQUEST)
        return false;
    if (pool_resize(lease, slot, size, &lack)) {
        cache_note_free(cache);
        return true;
    }
    return lack.grains && size > REQUEST_WORTH &&
           lease_extend_span(cache->heap, lack.first, lack.grains) &&
           pool_resize(lease, slot, size, &lack);
}

/* A block in a slot of twice its size, or NULL. One that grows in small steps would otherwise pass
 * through every size class, and leave a parked slot in each. */
static void *malloc_twice(heapd_heap *heap, size_t size)
{
    uint64_t twice = 2 * size_for_request(size, false) - HEAP_HEADER;
    bool has_room = twice <= MAX_CLASS_REQUEST && heap->lease.room >= HEAP_CHUNK;
    void *block = has_room ? heapd_malloc(heap, twice) : NULL;
    struct slot slot;

    if (slot_is_at_hand(heap, block, &slot) && slot_refit(&slot, size))
        return block;
    heapd_free(heap, block);
    return NULL;
}

/* NULL if the daemon must be asked. A shared block stays shared when it moves, which only the
 * daemon can do in one step, unless all blocks are shared. */
static void *slot_realloc(struct cache *cache, const struct slot *slot, void *block, size_t size)
{
    uint32_t old_size = word_requested(slot->word);

    if (slot_refit(slot, size) ||
        (slot->size_class == IN_SPAN && span_slot_resize(cache, slot, size)))
        return block;
    if (size < old_size || size > LEASE_MAX_REQUEST ||
        atomic_load_explicit(slot->place, memory_order_relaxed) != slot->word ||
        (word_state(slot->word) == WORD_SHARED && !heap_is_common(cache->heap)))
        return NULL;

    void *to = size - old_size <= max_u64(old_size / 4, SMALL_STEP)
                   ? malloc_twice(cache->heap, size)
                   : NULL;
    return block_move(cache->heap, to ? to : malloc_growing(cache->heap, size), block, old_size);
}

/* In a common heap, only the daemon knows the size of another writer's block. But copying as many
 * bytes as the new block has is right whatever that size is, and for a small block it is quicker
 * than asking. */
static bool realloc_may_guess(heapd_heap *heap, const void *block, const struct found *found,
                              size_t size)
{
    return size <= REQUEST_WORTH && free_may_wait(heap, found) &&
           block == heap->payloads + found->offset &&
           heap_reaches(heap, heap_payload_position(heap, found->offset) + size) &&
           *(const uint64_t *)(heap->base + found->offset) != HEADER_GUARDED;
}

__attribute__((noinline)) static void *realloc_slowly(heapd_heap *heap, void *block, size_t size,
                                                      const void *caller)
{
    struct found found;

    if (!block)
        return site_note(heap, heapd_malloc(heap, size), caller);
    if (size == 0) {
        heapd_free(heap, block);
        return NULL;
    }
    if (block_find(heap, block, true, &found))
        return fail_allocation();

    void *resized = NULL;
    if (slot_is_in_use(&found.slot))
        resized = slot_realloc(found.cache, &found.slot, block, size);
    else if (realloc_may_guess(heap, block, &found, size))
        resized = block_move(heap, malloc_growing(heap, size), block, size);
    return resized ? resized
                   : site_note(heap, realloc_by_request(heap, block, found.offset, size), caller);
}

void *heapd_realloc(heapd_heap *heap, void *block, size_t size)
{
    struct slot slot;

    if (size > 0 && slot_is_at_hand(heap, block, &slot) && slot_refit(&slot, size))
        return block;
    return realloc_slowly(heap, block, size, CALLER);
}

size_t heapd_block_size(heapd_heap *heap, const void *block)
{
    struct slot slot;
    struct found found;
    heapd_block result;

    if (slot_is_at_hand(heap, block, &slot))
        return word_requested(slot.word);
    if (block_find(heap, block, false, &found))
        return 0;
    if (slot_is_in_use(&found.slot))
        return word_requested(found.slot.word);

    Heapd__Target target = target_at(heap, found.offset);
    return block_call(heap, REQUEST(QUERY), &target, &result) ? 0 : result.requested;
}

/* What a slot's word becomes when the block gets a ref. */
static inline uint64_t slot_shared_word(const struct slot *slot, uint32_t state)
{
    return word_with_state(slot->word, state) + word_make(!word_generation(slot->word), 0, 0);
}

/* Returns the block's ref, or 0 if its word has changed. */
ALWAYS_INLINE heapd_ref slot_share(const struct slot *slot)
{
    uint64_t shared = slot_shared_word(slot, WORD_SHARED);

    return slot_set(slot, shared) ? ref_make(slot->offset, word_generation(shared)) : 0;
}

heapd_ref heapd_share(heapd_heap *heap, void *block)
{
    struct slot slot;
    struct found found;
    heapd_block result;
    heapd_ref ref = slot_is_at_hand(heap, block, &slot) ? slot_share(&slot) : 0;

    if (ref || block_find(heap, block, true, &found))
        return ref;
    if (slot_is_in_use(&found.slot) && (ref = slot_share(&found.slot)))
        return ref;

    Heapd__Target target = target_at(heap, found.offset);
    return block_call(heap, REQUEST(SHARE), &target, &result) ? 0 : result.ref;
}

/* Parks the slot that a ref names, if it is this client's and in the state. */
ALWAYS_INLINE bool ref_park(struct cache *cache, heapd_ref ref, uint32_t state)
{
    struct slot slot = slot_find(cache->heap, cache->heap->payloads + ref_offset(ref));

    ORDER_BEFORE_DAEMON(cache->heap->client);
    return word_state(slot.word) == state && word_generation(slot.word) == ref_generation(ref) &&
           slot_park(cache, &slot);
}

int heapd_free_ref(heapd_heap *heap, heapd_ref ref)
{
    int error = heap_check(heap, true);

    if (error)
        return error;

    bool is_plausible = ref_generation(ref) && ref_offset(ref) + HEAP_MIN_BLOCK <= heap->reserved;
    struct cache *cache = is_plausible ? cache_get(heap) : NULL;
    if (!cache)
        return heapd_ref_free(heap, ref);
    if (ref_park(cache, ref, WORD_SHARED))
        return cache_note_free(cache);
    error = lease_queue_free(heap, ref);
    if (!error)
        protections_review(heap, ref_offset(ref), 1);
    return error;
}

heapd_ref slot_enqueue(heapd_heap *heap, const void *block, _Atomic uint64_t *intent,
                       uint32_t *size)
{
    struct slot slot = cache_get(heap) ? slot_find(heap, block) : (struct slot){0};
    uint64_t queued = slot_shared_word(&slot, WORD_QUEUED);
    heapd_ref ref = ref_make(slot.offset, word_generation(queued));

    if (!slot_is_in_use(&slot))
        return 0;
    atomic_store_explicit(intent, ref, memory_order_relaxed);
    *size = word_requested(queued);
    return slot_set(&slot, queued) ? ref : 0;
}

bool slot_dequeue(heapd_heap *heap, heapd_ref ref)
{
    struct cache *cache = cache_get(heap);

    if (!cache || !ref_park(cache, ref, WORD_QUEUED))
        return false;
    cache_note_free(cache);
    return true;
}
