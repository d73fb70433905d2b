/* An open heap, and its lease.
 *
 *   slot       a leased block, with a word in the lease's pages (proto/lease_page.h)
 *   directory  for each chunk of the heap, how to get from an address to its slot's word
 *   bin        slots that serve the same requests: a size class, or a band of larger sizes
 *   entry      a note that a slot was parked; the word has the last say, since it may be recalled
 *   cache      one thread's stack of entries for each bin
 *   depot      the heap's stacks, where entries go from a cache that is full or has ended
 */
#pragma once

#include "client/core/call.h"
#include "client/core/handle.h"
#include "heap/size_class.h"
#include "proto/lease_page.h"

enum {
    /* Larger slots have exact sizes. Each doubling of size has this many bins. */
    BANDS_PER_DOUBLING = 16,
    LEASE_BINS = SIZE_CLASSES + 10 * BANDS_PER_DOUBLING + 1,
    MAX_CLASS_REQUEST = SIZE_CLASS_MAX - HEAP_HEADER,
    MAX_LEASE_REQUEST = LEASE_MAX_BLOCK - HEAP_HEADER,
};

struct entry {
    uint64_t parked; /* what its word was then */
    uint32_t start;  /* the block's offset, in units of HEAP_ALIGNMENT */
    uint32_t word;
};

struct stack {
    struct entry *top, *bottom, *limit;
};

/* The blocks whose pages this process has made read-only, in address order; see protection.h. */
struct protections {
    pthread_mutex_t lock; /* nobody waits for the daemon with it */
    struct protection *entries;
    _Atomic size_t count;
    size_t capacity;
    _Atomic size_t count_at_review;
};

struct heapd_heap {
    /* Names the heap in threads' caches. It reads 0 in a forked child, and changes when the
     * daemon's state is gone, so that in both cases no cache is found. */
    _Atomic uint64_t *key;
    size_t recent;           /* its place among the recent caches, in bytes */
    unsigned char *payloads; /* the address of offset 0's payload */
    uint64_t reserved;
    _Atomic uint64_t *directory;
    struct lease_page *page; /* NULL until a thread needs a cache */

    heapd_client *client;
    unsigned char *base;
    struct descriptor descriptor;
    uint32_t handle;
    uint32_t opens;
    bool read_only, debug;
    struct handle listed;
    heapd_properties properties;
    _Atomic uint64_t length; /* of its file, when last seen; the mapping faults past the end */
    struct mapping *mapping;
    /* A second mapping, which cannot be written. It is made when it is first needed. */
    struct mapping *read_only_mapping;
    _Atomic(unsigned char *) read_only_payloads;
    struct protections protections;

    pthread_mutex_t setup_lock; /* for mapping the lease */
    size_t page_size;
    _Atomic uint32_t *slot_sizes; /* by chunk */
    _Atomic uint32_t *run_chunks; /* by a run's number */
    _Atomic uint32_t run_count;
    _Atomic bool is_tight;     /* as the latest grant said */
    LIST_HEAD(, cache) caches; /* under the lock of all caches */

    pthread_mutex_t lock; /* for the rest; nobody waits for the daemon with it */
    struct stack depot[SIZE_CLASSES];
    uint32_t queue_tail, queue_head;
};

/* For a request that is built before its heap is checked. */
static inline uint32_t handle_or_none(const heapd_heap *heap)
{
    return heap ? heap->handle : 0;
}

/* How far from the start of the heap the payload of a block at this offset is. */
static inline uint64_t heap_payload_position(const heapd_heap *heap, uint64_t offset)
{
    return offset + (uint64_t)(heap->payloads - heap->base);
}

bool heap_reaches_now(heapd_heap *heap, uint64_t end);

/* Whether the heap's first `end` bytes can be touched. Its file grows as the daemon commits more,
 * so a pointer that is made from a ref or an offset which the daemon has not vouched for needs
 * this. */
static inline bool heap_reaches(heapd_heap *heap, uint64_t end)
{
    return end <= atomic_load_explicit(&heap->length, memory_order_relaxed) ||
           heap_reaches_now(heap, end);
}

/* As heapd_open. A heap that is `loading` is new, and gets its name at finish_load. */
int heap_open(heapd_client *client, const char *name, unsigned flags,
              const heapd_heap_options *options, bool loading, heapd_heap **heap);
/* 0 unless the program has closed the heap's descriptor. */
int heap_check_descriptor(const heapd_heap *heap);
int heap_refuse(const heapd_heap *heap);

/* 0 if the heap can be used in this process, for writing if asked. */
static inline int heap_check(const heapd_heap *heap, bool to_write)
{
    if (!heap)
        return fail_missing("the heap");
    return *heap->key && !heap->client->gone && !(to_write && heap->read_only) ? 0
                                                                               : heap_refuse(heap);
}
