/* Mapping a lease, asking for grants, and the queue of frees. */
#include "client/heap/cache.h"
#include "client/heap/large.h"
#include "client/heap/protection.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FIRST_GRANT_MAX = 256, /* slots: a client that hardly allocates needs one page of words */
    GRANT_MAX_RUNS = 16,
    SPARE_STEP = 256, /* grains; a client that seldom asks gets none to spare */
    MAX_SPARE_GRAINS = 16 << 10,
    HUNGRY_MS = 1000, /* a grant that lasted less long was too small */
    MIN_REST = 32,    /* allocations; it doubles at each grant of nothing */
    MAX_REST = 4096,
    /* Each run takes a chunk, so in a smaller heap a class starts with a rest, and a few blocks of
     * many sizes stay close together. */
    ROOMY_HEAP = 32 << 20,
    /* The daemon is told of this many frees, so that it works while the client goes on. */
    NUDGE_EVERY = LEASE_QUEUE / 4,
};

/* With the table of chunks that follows it. */
static size_t directory_size(const heapd_heap *heap)
{
    return heap->reserved / HEAP_CHUNK * sizeof(*heap->lease.directory) +
           heap->lease.file_size / sizeof(uint64_t) / LEASE_MIN_RUN_WORDS *
               sizeof(*heap->lease.run_chunks);
}

static void *map_for_this_process(size_t size, int flags, int descriptor)
{
    /* Inaccessible at first, so that mlockall does not make all of it resident. */
    void *memory = mmap(NULL, size, PROT_NONE, flags | MAP_NORESERVE, descriptor, 0);

    if (memory == MAP_FAILED)
        return NULL;
    munlock(memory, size);
    if (mprotect(memory, size, PROT_READ | PROT_WRITE) < 0) {
        munmap(memory, size);
        return NULL;
    }
    madvise(memory, size, MADV_DONTFORK);
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

static void lease_map_file(heapd_heap *heap, int descriptor)
{
    struct lease *lease = &heap->lease;
    struct stat status;

    if (fstat(descriptor, &status) < 0)
        return;
    lease->file_size = (size_t)status.st_size;
    if (!lease->directory)
        lease->directory =
            map_for_this_process(directory_size(heap), MAP_PRIVATE | MAP_ANONYMOUS, -1);

    unsigned char *file =
        lease->directory ? map_for_this_process(lease->file_size, MAP_SHARED, descriptor) : NULL;
    if (!file)
        return;
    lease->run_chunks = (_Atomic uint32_t *)(lease->directory + heap->reserved / HEAP_CHUNK);
    lease->grains =
        (_Atomic uint64_t *)(file + lease->file_size - lease_grain_bytes(heap->reserved));
    for (unsigned i = 0; i < SIZE_CLASSES && heap->reserved < ROOMY_HEAP; i++)
        lease->appetites[i].rest_left = MIN_REST;
    lease->room = heap->reserved;
    lease->page = (struct lease_page *)file;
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
    pthread_mutex_lock(&heap->lease.asking);
    if (!heap->lease.page)
        lease_map_locked(heap);

    bool mapped = heap->lease.page;
    pthread_mutex_unlock(&heap->lease.asking);
    return mapped;
}

void lease_unmap(heapd_heap *heap)
{
    if (!heap->key || !*heap->key)
        return; /* a forked child never had the mappings, and may have others there by now */
    pool_deinit(&heap->lease.pool);
    if (heap->lease.page)
        munmap(heap->lease.page, heap->lease.file_size);
    if (heap->lease.directory)
        munmap(heap->lease.directory, directory_size(heap));
}

/* A grant that was used up quickly is followed by one twice the size. */
static uint32_t appetite_next(struct appetite *appetite, uint32_t least, uint32_t most)
{
    uint64_t now = coarse_now_ms();
    uint64_t amount = now - appetite->asked_ms < HUNGRY_MS ? 2ULL * appetite->amount : 0;

    appetite->asked_ms = now;
    appetite->amount = (uint32_t)min_u64(max_u64(amount, least), most);
    return appetite->amount;
}

/* On success the client stays locked, as after client_call. */
static const Heapd__Grant *grant_ask(heapd_heap *heap, Heapd__Lease *wanted)
{
    const Heapd__Grant *grant = NULL;

    wanted->heap = heap->handle;
    wanted->shared = heap_is_common(heap);
    wanted->idle_classes = depots_give_up_idle(&heap->lease);
    if (client_call(heap->client, REQUEST(LEASE), wanted, REPLY(GRANT), &grant))
        return NULL;
    heap->lease.room = grant->room;
    heap->lease.granted += grant->n_runs * HEAP_CHUNK + (uint64_t)grant->grains * HEAP_GRAIN;
    return grant;
}

/* A number's words go with it, so the chunk that had them last must not lead to them any more. */
static void run_enter(struct lease *lease, uint32_t number, uint32_t chunk, uint32_t first_word,
                      unsigned size_class)
{
    _Atomic uint64_t *former = &lease->directory[lease->run_chunks[number]];

    if (former != &lease->directory[chunk] && directory_first_word(*former) == first_word)
        *former = 0;
    lease->run_chunks[number] = chunk;
    lease->directory[chunk] = directory_make(first_word, size_class);
}

/* From the last run and the last slot, so that they come off the stack in address order. With no
 * memory for their entries, slots stay parked for a recall. */
static void runs_accept(heapd_heap *heap, const Heapd__Grant *grant, unsigned size_class)
{
    struct lease *lease = &heap->lease;
    struct depot *depot = &lease->depots[size_class];
    uint64_t parked = word_make(grant->generation, 0, WORD_PARKED);
    uint32_t step = size_class_size(size_class) / HEAP_ALIGNMENT;

    pthread_mutex_lock(&depot->lock);
    for (size_t r = grant->n_runs; r-- > 0;) {
        uint32_t start = (uint32_t)(chunk_first_offset(grant->chunks[r]) / HEAP_ALIGNMENT);
        uint32_t first_word = grant->first_words[r];

        run_enter(lease, grant->runs[r], grant->chunks[r], first_word, size_class);
        if (!stack_reserve(&depot->stack, grant->ends[r]))
            continue;
        for (uint32_t i = grant->ends[r]; i-- > 0;) {
            struct entry entry = {parked, start + i * step, first_word + i};

            if (atomic_load_explicit(&lease->page->words[entry.word], memory_order_relaxed) !=
                parked)
                continue;
            protections_lift(heap, (uint64_t)entry.start * HEAP_ALIGNMENT,
                             size_class_size(size_class));
            *depot->stack.top++ = entry;
        }
    }
    pthread_mutex_unlock(&depot->lock);
}

static bool runs_ask(heapd_heap *heap, unsigned size_class)
{
    struct appetite *appetite = &heap->lease.appetites[size_class];
    uint32_t capacity = run_capacity(size_class_size(size_class));
    Heapd__Lease wanted = {.block_size = size_class_size(size_class)};

    if (appetite->rest_left > 0) {
        appetite->rest_left--;
        return false;
    }
    wanted.count = appetite->amount ? appetite_next(appetite, capacity, GRANT_MAX_RUNS * capacity)
                                    : appetite_next(appetite, capacity, FIRST_GRANT_MAX);
    if (wanted.count > capacity)
        wanted.count -= wanted.count % capacity;

    const Heapd__Grant *grant = grant_ask(heap, &wanted);
    bool granted = grant && grant->n_runs;
    if (grant) {
        runs_accept(heap, grant, size_class);
        client_finish(heap->client);
    }
    appetite->rest = granted ? 0 : (uint32_t)min_u64(2ULL * appetite->rest + MIN_REST, MAX_REST);
    appetite->rest_left = appetite->rest;
    return granted;
}

/* Another thread may have been granted more while this one waited for its turn to ask. */
bool lease_take_entry(heapd_heap *heap, unsigned size_class, struct entry *entry)
{
    struct lease *lease = &heap->lease;

    pthread_mutex_lock(&lease->asking);
    bool took = depot_draw(lease, size_class, entry, NULL) ||
                (runs_ask(heap, size_class) && depot_draw(lease, size_class, entry, NULL));
    pthread_mutex_unlock(&lease->asking);
    return took;
}

static bool span_ask(heapd_heap *heap, Heapd__Lease *wanted)
{
    struct appetite *appetite = &heap->lease.span_appetite;
    uint32_t spare = appetite_next(appetite, SPARE_STEP, MAX_SPARE_GRAINS) - SPARE_STEP;
    if (spare >= wanted->grains) /* fewer would not save the next request */
        wanted->spare_grains += spare;

    const Heapd__Grant *grant = grant_ask(heap, wanted);
    if (!grant)
        return false;

    Heapd__Grant span = *grant;
    client_finish(heap->client);
    if (!span.grains)
        return false;
    protections_lift(heap, grain_offset(span.first_grain), (uint64_t)span.grains * HEAP_GRAIN);
    pool_seed(&heap->lease, span.generation);
    pool_add(&heap->lease, span.first_grain);
    return true;
}

uint32_t lease_take_grains(heapd_heap *heap, struct large_order *order)
{
    struct lease *lease = &heap->lease;
    Heapd__Lease wanted = {.grains = order->grains,
                           .spare_grains = order->is_growing ? order->grains / 2 : 0,
                           .alignment = (uint32_t)order->alignment};

    pthread_mutex_lock(&lease->asking);

    uint32_t first = pool_take(lease, order);
    if (!first && span_ask(heap, &wanted))
        first = pool_take(lease, order);
    if (!first && order->is_growing) {
        order->is_growing = false;
        first = pool_take(lease, order);
    }
    pthread_mutex_unlock(&lease->asking);
    return first;
}

bool lease_extend_span(heapd_heap *heap, uint32_t first, uint32_t grains)
{
    pthread_mutex_lock(&heap->lease.asking);
    bool granted = span_ask(heap, &(Heapd__Lease){.grains = grains, .first_grain = first});
    pthread_mutex_unlock(&heap->lease.asking);
    return granted;
}

int lease_wake(heapd_heap *heap)
{
    KEEP_ERRNO;

    /* Set first: the daemon may clear it again as soon as it hears. */
    atomic_store(&heap->lease.page->awake, true);
    if (heap->lease.page->stopped)
        return cache_notice_stop(heap);
    client_nudge(heap->client);
    return heap_check(heap, true);
}

/* Returns the new tail through `tail`, or false if the queue is full. */
static bool queue_push(struct lease *lease, heapd_ref ref, uint32_t *tail)
{
    struct lease_page *page = lease->page;

    pthread_mutex_lock(&lease->queue_lock);
    /* Acquire, with the daemon's release: it has done with the entries before the head. */
    if (lease->queue_tail - lease->queue_head >= LEASE_QUEUE)
        lease->queue_head = atomic_load_explicit(&page->queue_head, memory_order_acquire);

    bool has_room = lease->queue_tail - lease->queue_head < LEASE_QUEUE;
    if (has_room) {
        atomic_store_explicit(&page->queue[lease->queue_tail % LEASE_QUEUE], ref,
                              memory_order_relaxed);
        *tail = ++lease->queue_tail;
        /* Release, with the daemon's acquire: the entry is written. */
        atomic_store_explicit(&page->queue_tail, *tail, memory_order_release);
    }
    pthread_mutex_unlock(&lease->queue_lock);
    return has_room;
}

/* Any request makes the daemon drain the queue, so a free that does not fit simply makes one. */
int lease_queue_free(heapd_heap *heap, heapd_ref ref)
{
    Heapd__Target target = target_at(heap, ref_offset(ref));
    uint32_t tail = 0;

    target.ref = ref_generation(ref) ? ref : 0;
    if (!queue_push(&heap->lease, ref, &tail))
        return client_ask(heap->client, REQUEST(FREE), &target);
    if (tail % NUDGE_EVERY == 0 ||
        !atomic_load_explicit(&heap->lease.page->awake, memory_order_relaxed))
        return lease_wake(heap);
    return 0;
}
