/* The allocator. It lays blocks out in one reservation, and keeps every fact about them in
 * storage of its own, because clients can write the contents.
 *
 *   block    a record of one range; together they cover the committed extent, in address order
 *   bin      a list of free blocks of similar size
 *   bucket   a cache of freed blocks of one size class, not merged with their neighbours
 *   run      equal slots at the start of a chunk, leased to a client; a piece is one block of them
 *   span     whole grains that are leased to a client, which divides them as it likes
 *   extent   a range with no header, for guest memory
 *   owner    whoever a block is charged to
 *
 * Kept fields change through the journal, and the caller commits. The rest is derived, and
 * heap_restore rebuilds it. Nothing here is thread-safe, or makes a system call.
 */
#pragma once

#include "heap/size_class.h"
#include "util/account.h"
#include "util/journal.h"

typedef uint32_t block_id; /* 0 is none */
typedef uint32_t owner_id; /* 0 is nobody, who is charged nothing */

typedef enum heap_status {
    HEAP_OK,
    HEAP_ZERO_SIZE,
    HEAP_OVERFLOW,
    HEAP_BAD_ALIGNMENT,
    HEAP_FULL,
    HEAP_ALREADY_FREE,
    HEAP_INTERIOR,
    HEAP_FOREIGN,
    HEAP_PARKED,
    HEAP_BAD_GUARD,
    HEAP_CORRUPT,
    HEAP_SHORT_BUFFER,
} heap_status;

enum block_state {
    BLOCK_FREE,
    BLOCK_LIVE,
    BLOCK_CACHED,
    BLOCK_RUN,
    BLOCK_EXTENT,
    BLOCK_SPARE, /* the record describes nothing */
};

/* Flags of a live block. They are the caller's to set and to obey. */
enum {
    BLOCK_SHARED = 1 << 0,
    BLOCK_PUBLISHED = 1 << 1,
    BLOCK_FREED = 1 << 2,
    BLOCK_READ_ONLY = 1 << 5, /* snapshots use the two bits below it */
    BLOCK_QUEUED = 1 << 6,
    BLOCK_FLAGS = BLOCK_SHARED | BLOCK_PUBLISHED | BLOCK_FREED | BLOCK_READ_ONLY | BLOCK_QUEUED,
};

struct block {
    /* Kept. */
    uint32_t start, units; /* in units of HEAP_ALIGNMENT */
    uint32_t requested;    /* for a piece of a run, the size of a slot; 0 for a span */
    uint32_t generation;
    owner_id owner;
    block_id after;
    uint8_t state, flags;

    /* Derived. */
    bool dirty; /* free, and its pages may be resident */
    block_id before;
    block_id previous, next; /* in its bin, its bucket, its owner's list or the spares */
    block_id chain;          /* in the index */
    uint32_t first_hold;     /* the caller's */
};

struct heap_owner {
    struct account account;
    struct account queued; /* the part that is marked BLOCK_QUEUED */
    block_id first;
};

struct bucket {
    uint64_t last_use; /* a tick */
    block_id first;
    uint16_t length;
    uint16_t demand;  /* requests in this window */
    uint8_t requests; /* ever, as far as activation needs */
    bool active;
    bool idle; /* since the last heap_drain_buckets */
};

/* The start of a heap's storage. */
struct heap_header {
    struct heap_totals {
        uint64_t allocs, frees;
        uint64_t adopted; /* slots that became live blocks */
    } totals;
    uint64_t reserved, committed;
    uint32_t records; /* in use or spare, counting number 0 */
    uint32_t debug;
    uint32_t seed;

    /* Kept without the journal: any value is safe. */
    uint32_t generation;
    struct bucket buckets[SIZE_CLASSES];
};

/* What a heap works with. */
struct heap_host {
    struct journal_file storage; /* heap_storage_size bytes, zero when the heap is created */
    unsigned char *contents;     /* NULL in a clone */
    struct heap_owner *owners;   /* by owner_id */
    struct account *usage;       /* also gets every owner's charges; may be NULL */
    /* Gives whole pages of the contents back, so that they read as zero. Returns false to ask
     * heap_discard_free to stop for now. */
    bool (*discard)(void *context, uint64_t offset, uint64_t size);
    /* Makes the contents this long before they are committed. NULL if they are all there. */
    bool (*grow)(void *context, uint64_t size);
    /* If set, it is called before any kept field of a record changes. */
    void (*before_change)(void *context, block_id id);
    void *context;
    uint64_t page_size;
};

enum {
    BIN_LEVELS = 29,
    BINS = BINS_PER_LEVEL * BIN_LEVELS
};

struct heap {
    struct heap_host host;
    struct heap_header *header;
    struct block *blocks;
    block_id *index;        /* by a hash of the offset: live blocks */
    block_id *chunk_firsts; /* the first block that starts in each chunk */
    uint8_t *chunk_ages;    /* the latest age in which a block of each chunk was freed */
    uint8_t age;
    uint32_t index_slots;
    uint32_t header_size, min_block;
    block_id last, spares;
    uint32_t spare_count;
    block_id next_hole;         /* where a compaction has got to, or 0 */
    block_id next_discarded[2]; /* where heap_discard_free has got to, by `all`, or 0 */
    uint64_t live_blocks, free_bytes, cached_bytes;
    uint64_t free_page_bytes; /* the part of free_bytes that is whole pages */
    uint64_t released_bytes;  /* freed since the caller last cleared this */
    uint32_t levels_in_use;
    uint16_t bins_in_use[BIN_LEVELS];
    block_id bins[BINS];
};

struct heap_request {
    uint64_t size;
    uint64_t alignment; /* of the payload, or 0 */
    uint64_t max_size;  /* a remainder too small to split off may not take the block above this */
    owner_id owner;
    uint8_t flags;
    bool zero;
};

static inline struct block *heap_block(const struct heap *heap, block_id id)
{
    return id ? &heap->blocks[id] : NULL;
}

static inline block_id heap_block_id(const struct heap *heap, const struct block *block)
{
    return (block_id)(block - heap->blocks);
}

static inline uint64_t block_offset(const struct block *block)
{
    return (uint64_t)block->start * HEAP_ALIGNMENT;
}

static inline uint64_t block_size(const struct block *block)
{
    return (uint64_t)block->units * HEAP_ALIGNMENT;
}

static inline uint64_t block_end(const struct block *block)
{
    return block_offset(block) + block_size(block);
}

static inline bool block_is_span(const struct block *block)
{
    return block->state == BLOCK_RUN && !block->requested;
}

/* The distance between the places where a slot of a piece or a span can start. */
static inline uint32_t piece_step(const struct block *piece)
{
    return block_is_span(piece) ? HEAP_GRAIN : piece->requested;
}

static inline uint64_t block_ref(const struct block *block)
{
    return ref_make(block_offset(block), block->generation);
}

static inline uint64_t heap_payload_offset(const struct heap *heap, const struct block *block)
{
    return block_offset(block) + heap->header_size;
}

/* ---- Lifetime ---- */

/* Rounds a reservation of at most HEAP_MAX_RESERVE up to whole chunks, one at least. */
uint64_t heap_round_reserve(uint64_t reserve);
/* Most of it is never touched. */
uint64_t heap_storage_size(uint64_t reserved);
/* Where the records start in the storage. */
uint64_t heap_records_offset(uint64_t reserved);
/* `seed` should be random, so that refs to an earlier heap mean nothing in this one. */
void heap_create(struct heap *heap, const struct heap_host *host, uint64_t reserved, bool debug,
                 uint32_t seed);
/* Rebuilds a heap from its storage, and charges its owners again. Linear. */
void heap_restore(struct heap *heap, const struct heap_host *host);

/* ---- Blocks ---- */

/* The total size that a request needs, or why no block of this heap can serve it. */
heap_status heap_measure(const struct heap *heap, uint64_t size, uint64_t alignment,
                         uint64_t *total);
/* Constant time, but for a last search of every gap before HEAP_FULL. */
heap_status heap_allocate(struct heap *heap, const struct heap_request *request,
                          struct block **allocated);
/* Frees a live block, a piece of a run or an extent. Guards are the caller's to check first. */
void heap_free(struct heap *heap, struct block *block);
/* Frees a new block or extent that nobody has seen, so that the totals do not count it. */
void heap_cancel(struct heap *heap, struct block *block);
/* Changes the requested size without moving the block, if it fits or a free successor has room
 * and the total stays within `max_size`. The size must have passed heap_measure. A block that
 * shrinks to half or less gives up its tail. */
bool heap_resize(struct heap *heap, struct block *block, uint64_t size, uint64_t max_size);
/* Copies as much payload as both blocks were asked for: the middle step of a move. */
void heap_copy(struct heap *heap, const struct block *to, const struct block *from);
/* An uncharged range, which the caller must clear. Its size and offset are multiples of HEAP_CHUNK.
 */
heap_status heap_allocate_extent(struct heap *heap, uint64_t size, struct block **extent);

/* The live block that a ref names, or NULL. Any ref is safe to pass. Constant time. */
struct block *heap_find(const struct heap *heap, uint64_t ref);
/* The live block, or the piece with a slot, that starts at an offset; or why there is none. */
heap_status heap_find_at(const struct heap *heap, uint64_t offset, struct block **found);
/* The block that covers a committed offset. */
struct block *heap_covering(const struct heap *heap, uint64_t offset);
/* The size of the largest free range, counting what is not committed yet. */
uint64_t heap_largest_gap(const struct heap *heap);
bool heap_guards_intact(const struct heap *heap, const struct block *block);

void heap_set_flags(struct heap *heap, struct block *block, unsigned flags);
void heap_set_owner(struct heap *heap, struct block *block, owner_id owner);
uint32_t heap_next_generation(struct heap *heap);

/* ---- Giving memory back ---- */

/* Empties the buckets that were idle since the last call, or all of them. */
void heap_drain_buckets(struct heap *heap, bool all);
/* Discards the pages of free blocks. With `all`, that includes pages that it has discarded before,
 * since a stray access may have brought them back. Without, it passes over the chunks in which
 * something was freed since the last call ended, which are likely to be used again at once. False
 * if `discard` stopped it; call it again to carry on. */
bool heap_discard_free(struct heap *heap, bool all);
/* Makes the next heap_discard_free with `all` start from the beginning. */
void heap_discard_restart(struct heap *heap);
/* If most records are spare, moves some of the others toward the start of the storage. Returns true
 * if there is more to do; commit, and call it again. Only extents, and blocks that are held or
 * published, keep their ids. */
bool heap_compact(struct heap *heap);

struct heap_range {
    uint64_t from, to;
};

/* The parts of the storage that hold nothing, once the journal has been committed. */
void heap_unused_storage(const struct heap *heap, struct heap_range ranges[2]);
