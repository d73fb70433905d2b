/* The life of threads' caches, and the depot between them. */
#include "client/heap/cache.h"

#include <stdlib.h>
#include <string.h>

enum {
    STACK_MIN_ENTRIES = 16,
    /* What a thread may keep: bytes of each size class, and entries of each larger bin. */
    CACHE_CLASS_BYTES = 4 << 20,
    CACHE_MAX_LARGE = 256,
    DEPOT_DRAW_BYTES = 256 << 10,
};

_Thread_local struct recent_cache recent_caches[RECENT_CACHES] = {
    {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL},
    {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL}, {NO_KEY, NULL}};
uint8_t request_classes[MAX_CLASS_REQUEST / HEAP_ALIGNMENT];

static _Thread_local LIST_HEAD(, cache) thread_caches;
/* For both lists of every cache, since either its thread or its heap may end first. */
static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_end;
static _Atomic bool can_cache;

static size_t stack_count(const struct stack *stack)
{
    return (size_t)(stack->top - stack->bottom);
}

static bool stack_reserve(struct stack *stack, size_t more)
{
    size_t count = stack_count(stack);
    size_t capacity = max_u64(count + max_u64(count, more), STACK_MIN_ENTRIES);

    if ((size_t)(stack->limit - stack->top) >= more)
        return true;

    struct entry *entries = realloc(stack->bottom, capacity * sizeof(*entries));
    if (entries)
        *stack = (struct stack){entries + count, entries, entries + capacity};
    return entries;
}

static void stack_move(struct stack *to, struct stack *from, size_t count)
{
    if (count == 0 || !stack_reserve(to, count))
        return;
    from->top -= count;
    memcpy(to->top, from->top, count * sizeof(struct entry));
    to->top += count;
}

/* Large slots are too few and too varied to be worth sharing between threads. */
static void cache_shed(struct cache *cache, unsigned bin, size_t count)
{
    struct stack *stack = cache_stack(cache, bin);

    if (bin >= SIZE_CLASSES) {
        for (; count > 0; count--)
            lease_vacate(cache, *--stack->top);
        return;
    }
    pthread_mutex_lock(&cache->heap->lock);
    stack_move(&cache->heap->depot[bin], stack, count);
    pthread_mutex_unlock(&cache->heap->lock);
}

void cache_push(struct cache *cache, unsigned bin, struct entry entry)
{
    struct stack *stack = cache_stack(cache, bin);

    if (stack->top == stack->limit) {
        size_t most =
            bin < SIZE_CLASSES ? CACHE_CLASS_BYTES / size_class_size(bin) : CACHE_MAX_LARGE;

        if (stack_count(stack) >= most)
            cache_shed(cache, bin, stack_count(stack) / 2);
        if (!stack_reserve(stack, 1))
            return;
    }
    *stack->top++ = entry;
}

bool cache_draw(struct cache *cache, unsigned size_class)
{
    struct stack *depot = &cache->heap->depot[size_class];
    struct stack *stack = &cache->stacks[size_class];

    pthread_mutex_lock(&cache->heap->lock);
    stack_move(stack, depot,
               min_u64(stack_count(depot), DEPOT_DRAW_BYTES / size_class_size(size_class)));
    pthread_mutex_unlock(&cache->heap->lock);
    return stack->top != stack->bottom;
}

static void cache_free(struct cache *cache)
{
    LIST_REMOVE(cache, of_heap);
    LIST_REMOVE(cache, of_thread);
    for (unsigned bin = 0; bin < LEASE_BINS; bin++)
        free(cache_stack(cache, bin)->bottom);
    free(cache);
}

static void on_thread_end(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&caches_lock);
    for (struct cache *cache = LIST_FIRST(&thread_caches), *next; cache; cache = next) {
        next = LIST_NEXT(cache, of_thread);
        for (unsigned bin = 0; bin < LEASE_BINS; bin++)
            cache_shed(cache, bin, stack_count(cache_stack(cache, bin)));
        cache_free(cache);
    }
    pthread_mutex_unlock(&caches_lock);
    for (unsigned i = 0; i < RECENT_CACHES; i++)
        recent_caches[i].key = NO_KEY;
}

void caches_discard(heapd_heap *heap)
{
    /* In a forked child they are left alone: they are in the lists of threads that are no more. */
    if (!heap->page || !*heap->key)
        return;
    pthread_mutex_lock(&caches_lock);
    for (struct cache *cache = LIST_FIRST(&heap->caches), *next; cache; cache = next) {
        next = LIST_NEXT(cache, of_heap);
        cache_free(cache);
    }
    pthread_mutex_unlock(&caches_lock);
    for (unsigned i = 0; i < SIZE_CLASSES; i++)
        free(heap->depot[i].bottom);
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

    LIST_FOREACH (cache, &heap->caches, of_heap)
        taken[cache->thread - heap->page->threads] = true;
    for (uint32_t i = 0; i < LEASE_THREADS; i++) {
        if (taken[i])
            continue;
        if (heap->page->thread_count <= i)
            heap->page->thread_count = i + 1;
        return &heap->page->threads[i];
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
    cache->page = heap->page;
    cache->thread = place;
    cache->heap = heap;
    LIST_INSERT_HEAD(&heap->caches, cache, of_heap);
    LIST_INSERT_HEAD(&thread_caches, cache, of_thread);
    return cache;
}

struct cache *cache_seek(heapd_heap *heap)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t key = *heap->key;
    if (heap->debug || heap->read_only || heap->properties.flags & HEAPD_COMMON)
        return NULL;
    pthread_once(&once, caches_init);
    if (!can_cache || !lease_map(heap))
        return NULL;

    pthread_mutex_lock(&caches_lock);
    struct cache *cache = cache_find_or_make(heap);
    pthread_mutex_unlock(&caches_lock);
    if (cache && !heap->client->gone)
        *recent_place(heap) = (struct recent_cache){key, cache};
    return cache;
}
