/* An open heap. */
#pragma once

#include "client/core/call.h"
#include "client/core/handle.h"
#include "client/heap/lease.h"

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
    struct lease lease;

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
    _Atomic(struct known_site *) sites; /* of a debug heap; the list only grows */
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

static inline bool heap_is_common(const heapd_heap *heap)
{
    return heap->properties.flags & HEAPD_COMMON;
}

int heap_refuse(const heapd_heap *heap);

/* 0 if the heap can be used in this process, for writing if asked. */
static inline int heap_check(const heapd_heap *heap, bool to_write)
{
    if (!heap)
        return fail_missing("the heap");
    return *heap->key && !heap->client->gone && !(to_write && heap->read_only) ? 0
                                                                               : heap_refuse(heap);
}
