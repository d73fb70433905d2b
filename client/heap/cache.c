/* The life of threads' caches, and the depots between them. */
#include "client/heap/cache.h"

#include "client/heap/shelf.h"

#include <stdlib.h>
#include <string.h>

enum {
    STACK_MIN_ENTRIES = 16,
    /* What a thread keeps of each size class at first, and at most. */
    CACHE_MIN_ENTRIES = 64,
    CACHE_MIN_BYTES = 16 << 10,
    CACHE_MAX_ENTRIES = 512,
    CACHE_MAX_BYTES = 256 << 10,
    /* All threads together keep no more of a class than this part of the quota that is left. */
    ROOM_SHARE = 64,
    /* A depot of so many bytes is idle when so many more were granted since it was last used. */
    IDLE_BYTES = 256 << 10,
    IDLE_GROWTH = 512 << 10,
    IDLE_PAUSE_MS = 2000, /* a program that soon comes back to a size gives it up seldom */
    KNOWN_CACHES = 256,
    PROBE_MS = 100,
    MAX_ALLOWANCE = 256,
};

_Thread_local struct recent_cache recent_caches[RECENT_CACHES] = {
    {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL},
    {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL}};
uint8_t request_classes[MAX_CLASS_REQUEST / HEAP_ALIGNMENT];

static _Thread_local LIST_HEAD(, cache) thread_caches;
/* A longer table behind the recent caches, for a thread that has used more heaps than they hold. */
static _Thread_local struct recent_cache *known_caches;
/* For both lists of every cache, since either its thread or its heap may end first. */
static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_end;
static _Atomic bool can_cache;

static size_t stack_count(const struct stack *stack)
{
    return (size_t)(stack->top - stack->bottom);
}

static size_t stack_capacity(const struct stack *stack)
{
    return (size_t)(stack->limit - stack->bottom);
}

/* The capacity must hold the entries that it has. */
static bool stack_resize(struct stack *stack, size_t capacity)
{
    KEEP_ERRNO;
    size_t count = stack_count(stack);
    struct entry *entries = realloc(stack->bottom, max_u64(capacity, 1) * sizeof(*entries));

    if (entries)
        *stack = (struct stack){entries + count, entries, entries + capacity};
    return entries;
}

bool stack_reserve(struct stack *stack, size_t more)
{
    size_t count = stack_count(stack);

    return stack_capacity(stack) - count >= more ||
           stack_resize(stack, max_u64(count + max_u64(count, more), STACK_MIN_ENTRIES));
}

bool depot_draw(struct lease *lease, unsigned size_class, struct entry *entry, struct stack *stack)
{
    struct depot *depot = &lease->depots[size_class];
    struct stack *from = &depot->stack;

    pthread_mutex_lock(&depot->lock);
    depot->drawn_at = atomic_load_explicit(&lease->granted, memory_order_relaxed);

    bool has_any = from->top != from->bottom;
    if (has_any)
        *entry = *--from->top;

    size_t count = stack ? min_u64(stack_count(from), stack_capacity(stack) / 2) : 0;
    if (count) {
        from->top -= count;
        memcpy(stack->top, from->top, count * sizeof(struct entry));
        stack->top += count;
    }
    pthread_mutex_unlock(&depot->lock);
    return has_any;
}

uint64_t depots_give_up_idle(struct lease *lease)
{
    uint64_t now = coarse_now_ms();
    uint64_t classes = 0;

    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        struct depot *depot = &lease->depots[size_class];

        pthread_mutex_lock(&depot->lock);
        if (stack_count(&depot->stack) * size_class_size(size_class) >= IDLE_BYTES &&
            lease->granted - depot->drawn_at >= IDLE_GROWTH &&
            now - depot->given_up_ms >= IDLE_PAUSE_MS) {
            free(depot->stack.bottom);
            depot->stack = (struct stack){0};
            depot->given_up_ms = now;
            classes |= UINT64_C(1) << size_class;
        }
        pthread_mutex_unlock(&depot->lock);
    }
    return classes;
}

static void depot_put(struct depot *depot, const struct entry *entries, size_t count)
{
    pthread_mutex_lock(&depot->lock);
    if (stack_reserve(&depot->stack, count)) {
        memcpy(depot->stack.top, entries, count * sizeof(*entries));
        depot->stack.top += count;
    }
    pthread_mutex_unlock(&depot->lock);
}

/* Moves a stack's oldest entries to the depot, until `kept` are left. */
static void cache_shed(struct cache *cache, unsigned size_class, size_t kept)
{
    struct stack *stack = &cache->stacks[size_class];
    size_t count = room_under(stack_count(stack), kept);

    if (!count)
        return;
    depot_put(&cache->heap->lease.depots[size_class], stack->bottom, count);
    memmove(stack->bottom, stack->bottom + count, kept * sizeof(struct entry));
    stack->top -= count;
}

/* A stack doubles when it has run both empty and full, so a thread that only allocates or only
 * frees keeps little. With many threads it may keep nothing, since what one thread keeps is of no
 * use to the others but counts toward the quota. */
static size_t cache_next_capacity(struct cache *cache, unsigned size_class)
{
    const struct lease *lease = &cache->heap->lease;
    uint32_t threads = atomic_load_explicit(&lease->cache_count, memory_order_relaxed);
    uint64_t room = atomic_load_explicit(&lease->room, memory_order_relaxed);
    uint64_t bytes =
        min_u64(max_u64(room / ROOM_SHARE, CACHE_MAX_BYTES) / threads, CACHE_MAX_BYTES);
    uint32_t size = size_class_size(size_class);
    uint64_t grows = cache->ran_empty & cache->ran_full & UINT64_C(1) << size_class;
    size_t capacity = max_u64(stack_capacity(&cache->stacks[size_class]) << (grows != 0),
                              min_u64(CACHE_MIN_BYTES / size, CACHE_MIN_ENTRIES));

    cache->ran_empty &= ~grows;
    cache->ran_full &= ~grows;
    return min_u64(capacity, min_u64(bytes / size, CACHE_MAX_ENTRIES));
}

bool cache_pop(struct cache *cache, unsigned size_class, struct entry *entry)
{
    struct stack *stack = &cache->stacks[size_class];

    if (stack->top != stack->bottom) {
        *entry = *--stack->top;
        return true;
    }
    cache->ran_empty |= UINT64_C(1) << size_class;

    size_t capacity = cache_next_capacity(cache, size_class);
    if (capacity != stack_capacity(stack))
        stack_resize(stack, capacity);
    return depot_draw(&cache->heap->lease, size_class, entry, stack) ||
           lease_take_entry(cache->heap, size_class, entry);
}

void cache_overflow(struct cache *cache, unsigned size_class, struct entry entry)
{
    struct stack *stack = &cache->stacks[size_class];

    cache->ran_full |= UINT64_C(1) << size_class;

    size_t capacity = cache_next_capacity(cache, size_class);
    if (capacity <= stack_count(stack))
        cache_shed(cache, size_class, capacity / 2);
    if (capacity != stack_capacity(stack))
        stack_resize(stack, capacity);
    if (stack->top != stack->limit)
        *stack->top++ = entry;
    else
        depot_put(&cache->heap->lease.depots[size_class], &entry, 1);
}

/* The daemon hangs up at the same time, so a request learns why. */
int cache_notice_stop(heapd_heap *heap)
{
    key_renew(heap->key);
    return client_ask(heap->client, REQUEST(SYNC), NULL);
}

/* A daemon that is killed cannot stop its leases, so threads look for themselves now and then. One
 * that allocates seldom does so at each allocation. */
int cache_renew_allowance(struct cache *cache)
{
    heapd_heap *heap = cache->heap;
    uint64_t now = coarse_now_ms();

    if (now - cache->probed_ms >= PROBE_MS) {
        client_probe(heap->client);
        cache->probed_ms = now;
        cache->allowance = 0;
    } else {
        cache->allowance = (int32_t)min_u64(2 * (uint64_t)cache->allowance + 1, MAX_ALLOWANCE);
    }
    cache->thread->allowance = cache->allowance;
    return cache->page->stopped ? cache_notice_stop(heap) : heap_check(heap, true);
}

static void cache_free(struct cache *cache)
{
    LIST_REMOVE(cache, of_heap);
    LIST_REMOVE(cache, of_thread);
    cache->heap->lease.cache_count--;
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
        free(cache->stacks[size_class].bottom);
    free(cache->shelf);
    free(cache);
}

static void on_thread_end(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&caches_lock);
    for (struct cache *cache = LIST_FIRST(&thread_caches), *next; cache; cache = next) {
        next = LIST_NEXT(cache, of_thread);
        for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
            cache_shed(cache, size_class, 0);
        shelf_clear(cache);
        cache_free(cache);
    }
    pthread_mutex_unlock(&caches_lock);
    for (unsigned i = 0; i < RECENT_CACHES; i++)
        recent_caches[i].key = NO_KEY;
    free(known_caches);
    known_caches = NULL;
}

void caches_discard(heapd_heap *heap)
{
    /* In a forked child they are left alone: they are in the lists of threads that are no more. */
    if (!heap->lease.page || !*heap->key)
        return;
    pthread_mutex_lock(&caches_lock);
    for (struct cache *cache = LIST_FIRST(&heap->lease.caches), *next; cache; cache = next) {
        next = LIST_NEXT(cache, of_heap);
        cache_free(cache);
    }
    pthread_mutex_unlock(&caches_lock);
    for (unsigned i = 0; i < SIZE_CLASSES; i++)
        free(heap->lease.depots[i].stack.bottom);
}

static void caches_lock_for_fork(void)
{
    pthread_mutex_lock(&caches_lock);
}

static void caches_unlock_after_fork(void)
{
    pthread_mutex_unlock(&caches_lock);
}

static void caches_forget_in_child(void)
{
    LIST_INIT(&thread_caches);
    pthread_mutex_unlock(&caches_lock);
}

static void caches_init(void)
{
    for (unsigned i = 0; i < sizeof(request_classes); i++)
        request_classes[i] =
            (uint8_t)size_class_of(size_for_request((i + 1ULL) * HEAP_ALIGNMENT, false));
    can_cache =
        pthread_key_create(&thread_end, on_thread_end) == 0 &&
        pthread_atfork(caches_lock_for_fork, caches_unlock_after_fork, caches_forget_in_child) == 0;
}

/* A plugin that contains the static library may be unloaded before its threads end. */
__attribute__((destructor)) static void caches_deinit(void)
{
    if (atomic_exchange(&can_cache, false))
        pthread_key_delete(thread_end);
}

static struct lease_thread *thread_place_find(const heapd_heap *heap)
{
    bool taken[LEASE_THREADS] = {false};
    const struct cache *cache;

    LIST_FOREACH (cache, &heap->lease.caches, of_heap)
        taken[cache->thread - heap->lease.page->threads] = true;
    for (uint32_t i = 0; i < LEASE_THREADS; i++) {
        if (taken[i])
            continue;
        if (heap->lease.page->thread_count <= i)
            heap->lease.page->thread_count = i + 1;
        return &heap->lease.page->threads[i];
    }
    return NULL;
}

static struct cache *cache_find_or_make(heapd_heap *heap)
{
    struct cache *cache;

    LIST_FOREACH (cache, &thread_caches, of_thread)
        if (cache->heap == heap)
            return cache;

    struct lease_thread *place = thread_place_find(heap);
    cache = place && pthread_setspecific(thread_end, &thread_caches) == 0
                ? calloc(1, sizeof(*cache))
                : NULL;
    if (!cache)
        return NULL;
    cache->page = heap->lease.page;
    cache->thread = place;
    cache->birth_state = heap_is_common(heap) ? WORD_SHARED : WORD_LIVE;
    cache->heap = heap;
    heap->lease.cache_count++;
    LIST_INSERT_HEAD(&heap->lease.caches, cache, of_heap);
    LIST_INSERT_HEAD(&thread_caches, cache, of_thread);
    return cache;
}

static void cache_remember(const heapd_heap *heap, struct recent_cache found)
{
    if (!known_caches && recent_place(heap)->key != NO_KEY)
        known_caches = calloc(KNOWN_CACHES, sizeof(*known_caches));
    if (known_caches)
        known_caches[found.key % KNOWN_CACHES] = found;
    *recent_place(heap) = found;
}

struct cache *cache_seek(heapd_heap *heap)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t key = *heap->key;

    if (known_caches && key && known_caches[key % KNOWN_CACHES].key == key) {
        *recent_place(heap) = known_caches[key % KNOWN_CACHES];
        return recent_place(heap)->cache;
    }
    if (heap->debug || heap->read_only || !key || heap->client->gone)
        return NULL;

    KEEP_ERRNO;
    pthread_once(&once, caches_init);
    if (!can_cache || !lease_map(heap) || heap->lease.page->stopped)
        return NULL;

    pthread_mutex_lock(&caches_lock);
    struct cache *cache = cache_find_or_make(heap);
    pthread_mutex_unlock(&caches_lock);
    if (cache && !heap->client->gone)
        cache_remember(heap, (struct recent_cache){key, cache});
    return cache;
}
