/* Looking at a heap without changing it: validation and snapshots. Both take linear time. */
#pragma once

#include "heap/heap.h"

/* The first thing that the validator found wrong. */
struct heap_fault {
    const char *what;
    uint64_t offset;
};

enum {
    /* The states of a snapshot's blocks are those of enum block_state, but that a lease appears as
     * its slots: BLOCK_LIVE, or BLOCK_RUN when parked. Their flags add these. */
    BLOCK_ORPHAN = 1 << 3,
    BLOCK_DAMAGED = 1 << 4,
};

/* Snapshots travel in this layout, little-endian. */
struct heap_block_info {
    uint64_t offset, size;
    uint64_t ref; /* 0 unless shared */
    uint32_t requested, owner, alloc_id;
    uint16_t holders;
    uint8_t state, flags;
};

struct heap_summary {
    uint64_t reserved, committed;
    uint64_t header_size, guard_size, min_block;
    uint64_t live_blocks, live_bytes, requested_bytes;
    uint64_t total_allocs, total_frees;
    uint64_t block_count;
    struct heap_bucket_info {
        uint32_t size, length, cap;
        bool active;
    } buckets[SIZE_CLASSES];
};

/* Supplies what only the caller knows. */
struct heap_witness {
    /* Completes the entry of a live block, or one of a piece or a span, which starts as parked. In
     * a span it also shortens the entry, and the next one starts where that ends. */
    void (*describe)(void *context, const struct block *block, struct heap_block_info *info);
    void *context;
    uint64_t leased_allocs; /* allocations that clients made from leases */
    uint64_t span_splits;   /* how many times `describe` will shorten an entry */
};

/* A clone can be inspected while the heap goes on changing. It has no contents, so its records say
 * whose guards are damaged. It starts with no records, which the caller copies, at once or in turn.
 * Its owners are the caller's to supply.
 *
 * A `whole` clone has the heap's lists and tables too, and its records must be copied before the
 * heap changes. For any other, each record need only be copied before it changes itself; the owners
 * start as zero, and heap_rebuild then derives the rest. */
uint64_t heap_clone_size(const struct heap *heap);
void heap_clone(struct heap *clone, const struct heap *heap, void *memory, bool whole);
struct block *heap_clone_record(struct heap *clone, const struct heap *heap, block_id id);
void heap_rebuild(struct heap *heap);

/* Checks every record, list and counter. HEAP_CORRUPT, or HEAP_BAD_GUARD if only the guards of a
 * debug heap are damaged. `fault` may be NULL. */
heap_status heap_validate(const struct heap *heap, struct heap_fault *fault);

/* How many entries a snapshot has. */
uint64_t heap_block_count(const struct heap *heap);

/* Fills the summary and, after validating, the blocks. With too small a capacity it gives
 * HEAP_SHORT_BUFFER and leaves `blocks` alone. Damaged guards only mark their blocks. `witness` may
 * be NULL. */
heap_status heap_snapshot(const struct heap *heap, const struct heap_witness *witness,
                          struct heap_summary *summary, struct heap_block_info *blocks,
                          uint64_t capacity, struct heap_fault *fault);
