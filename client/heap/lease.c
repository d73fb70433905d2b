/* The library's side of a lease: mapping it, asking for slots, and the queue of frees. */
#include "client/heap/cache.h"
#include "client/heap/protection.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    GRANT_MAX_BYTES = 4 << 20,
    GRANT_MAX_RUNS = 16,
    FIRST_GRANT_MAX = 256, /* slots: a client that hardly allocates needs one page of words */
    /* A grant that lasted fewer allocations than this many times its size was too small. */
    HUNGRY_FACTOR = 32,
    REST_AFTER_NOTHING = 32,
};

/* With the two tables that follow it. */
static size_t directory_size(const heapd_heap *heap)
{
    return heap->reserved / HEAP_CHUNK * (sizeof(*heap->directory) + sizeof(*heap->slot_sizes)) +
           heap->page_size / sizeof(uint64_t) / LEASE_MIN_RUN_WORDS * sizeof(*heap->run_chunks);
}

static void *map_for_this_process(size_t size, int flags, int descriptor)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, descriptor, 0);

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

static void lease_map_file(heapd_heap *heap, int descriptor)
{
    struct stat status;

    if (fstat(descriptor, &status) < 0)
        return;
    heap->page_size = (size_t)status.st_size;
    if (!heap->directory)
        heap->directory =
            map_for_this_process(directory_size(heap), MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!heap->directory)
        return;
    heap->slot_sizes = (_Atomic uint32_t *)(heap->directory + heap->reserved / HEAP_CHUNK);
    heap->run_chunks = heap->slot_sizes + heap->reserved / HEAP_CHUNK;
    heap->page = map_for_this_process(heap->page_size, MAP_SHARED, descriptor);
}

static void lease_map_locked(heapd_heap *heap)
{
    Heapd__Handle handle = {.heap = heap->handle};
    int descriptor = -1;

    /* Without the barrier the daemon could not recall slots safely. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) < 0 ||
        client_ask_descriptor(heap->client, REQUEST(MAP_LEASE), &handle, &descriptor))
        return;
    lease_map_file(heap, descriptor);
    close_quietly(descriptor);
}

bool lease_map(heapd_heap *heap)
{
    pthread_mutex_lock(&heap->setup_lock);
    if (!heap->page)
        lease_map_locked(heap);

    bool mapped = heap->page;
    pthread_mutex_unlock(&heap->setup_lock);
    return mapped;
}

void lease_unmap(heapd_heap *heap)
{
    if (!heap->key || !*heap->key)
        return; /* a forked child never had the mappings, and may have others there by now */
    if (heap->page)
        munmap(heap->page, heap->page_size);
    if (heap->directory)
        munmap(heap->directory, directory_size(heap));
}

/* A number's words go with it, so the chunk that had them last must not lead to them any more. */
static void run_enter(heapd_heap *heap, uint32_t number, uint32_t chunk, uint32_t first_word,
                      uint32_t slot_size)
{
    _Atomic uint64_t *former = &heap->directory[heap->run_chunks[number]];

    if (former != &heap->directory[chunk] && directory_first_word(*former) == first_word)
        *former = 0;
    heap->run_chunks[number] = chunk;
    heap->slot_sizes[chunk] = slot_size;
    heap->directory[chunk] = directory_make(first_word, slot_size);
    if (heap->run_count <= number)
        heap->run_count = number + 1;
}

/* From the last run and the last slot, so that they come off the stack in address order. */
static bool grant_take(struct cache *cache, const Heapd__Grant *grant, uint32_t slot_size)
{
    uint64_t parked = word_make(grant->generation, 0, WORD_PARKED);
    unsigned bin = bin_of_slot(slot_size);
    bool took = false;

    for (size_t r = grant->n_runs; r-- > 0;) {
        uint32_t start = (uint32_t)(chunk_first_offset(grant->chunks[r]) / HEAP_ALIGNMENT);
        uint32_t first_word = grant->first_words[r];

        run_enter(cache->heap, grant->runs[r], grant->chunks[r], first_word, slot_size);
        for (uint32_t i = grant->ends[r]; i-- > 0;) {
            struct entry entry = {parked, start + i * (slot_size / HEAP_ALIGNMENT), first_word + i};
            _Atomic uint64_t *word = &cache->page->words[entry.word];

            if (atomic_load_explicit(word, memory_order_relaxed) != parked)
                continue;
            protections_lift(cache->heap, (uint64_t)entry.start * HEAP_ALIGNMENT, slot_size);
            cache_push(cache, bin, entry);
            took = true;
        }
    }
    return took;
}

/* A grant that was used up quickly is followed by one twice the size. */
static uint32_t appetite_next(struct cache *cache, uint32_t slot_size)
{
    struct appetite *appetite = &cache->appetites[bin_of_slot(slot_size)];
    uint64_t allocs = cache->thread->allocs;
    uint64_t count = slot_size <= SIZE_CLASS_MAX ? run_capacity(slot_size) : 1;

    if (!appetite->count)
        count = min_u64(count, FIRST_GRANT_MAX);
    if (appetite->slot_size == slot_size &&
        allocs - appetite->allocs <= (uint64_t)appetite->count * HUNGRY_FACTOR)
        count *= min_u64(2 * appetite->count / count + 1, GRANT_MAX_RUNS);
    count = max_u64(min_u64(count, GRANT_MAX_BYTES / slot_size), 1);
    *appetite = (struct appetite){allocs, (uint32_t)count, slot_size};
    return appetite->count;
}

bool lease_more(struct cache *cache, uint32_t slot_size)
{
    heapd_heap *heap = cache->heap;
    Heapd__Lease lease = {0};
    const Heapd__Grant *grant = NULL;
    bool took = false;

    if (cache->rest > 0) {
        cache->rest--;
        return false;
    }
    lease.heap = heap->handle;
    lease.block_size = slot_size;
    lease.count = appetite_next(cache, slot_size);
    if (client_call(heap->client, REQUEST(LEASE), &lease, REPLY(GRANT), &grant) == 0) {
        took = grant_take(cache, grant, slot_size);
        heap->is_tight = grant->is_tight;
        client_finish(heap->client);
    }
    cache->rest = took ? 0 : REST_AFTER_NOTHING;
    return took;
}

void lease_vacate(const struct cache *cache, struct entry entry)
{
    atomic_compare_exchange_strong(&cache->page->words[entry.word], &entry.parked,
                                   entry.parked & ~(uint64_t)WORD_STATE_MASK);
}

void lease_wake(const struct cache *cache)
{
    /* Set first: the daemon may clear it again as soon as it hears. */
    atomic_store(&cache->page->awake, true);
    client_nudge(cache->heap->client);
}

static bool queue_push(heapd_heap *heap, heapd_ref ref)
{
    struct lease_page *page = heap->page;

    pthread_mutex_lock(&heap->lock);
    /* Acquire, with the daemon's release: it has done with the entries before the head. */
    if (heap->queue_tail - heap->queue_head >= LEASE_QUEUE)
        heap->queue_head = atomic_load_explicit(&page->queue_head, memory_order_acquire);

    bool has_room = heap->queue_tail - heap->queue_head < LEASE_QUEUE;
    if (has_room) {
        atomic_store_explicit(&page->queue[heap->queue_tail % LEASE_QUEUE], ref,
                              memory_order_relaxed);
        /* Release, with the daemon's acquire: the entry is written. */
        atomic_store_explicit(&page->queue_tail, ++heap->queue_tail, memory_order_release);
    }
    pthread_mutex_unlock(&heap->lock);
    return has_room;
}

/* Any request makes the daemon drain the queue, so one that does not fit simply waits. */
int lease_queue_free(const struct cache *cache, heapd_ref ref)
{
    if (!queue_push(cache->heap, ref))
        return heapd_ref_free(cache->heap, ref);
    if (!atomic_load_explicit(&cache->page->awake, memory_order_relaxed))
        lease_wake(cache);
    return heap_check(cache->heap, true);
}
