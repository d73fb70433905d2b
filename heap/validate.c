/* The validator. It reads the records as they lie, checks each against its neighbours, and then
 * walks each list once. It follows no link that it has not range-checked. */
#include "heap/block.h"
#include "heap/inspect.h"

struct audit {
    const struct heap *heap;
    struct heap_fault fault;
    uint64_t states[BLOCK_SPARE + 1];
    uint64_t owned, listed; /* blocks that have an owner, and those found in an owner's list */
    uint64_t chunk_firsts;
    const struct block *damaged;
};

static bool audit_fail(struct audit *audit, const struct block *block, const char *what)
{
    audit->fault = (struct heap_fault){what, block ? block_offset(block) : 0};
    return false;
}

static bool id_is_valid(const struct heap *heap, block_id id)
{
    return id < heap->header->records;
}

static const char *contents_fault(const struct heap *heap, const struct block *block)
{
    uint64_t overhead = heap->header_size + (heap->header->debug ? HEAP_GUARD : 0);

    if (block->state == BLOCK_LIVE) {
        if (!block->requested || block->requested + overhead > block_size(block))
            return "a requested size does not fit its block";
        if (block->flags & ~(BLOCK_FLAGS | (heap->host.contents ? 0 : BLOCK_DAMAGED)) ||
            !block->generation)
            return "a live block has unknown flags or no generation";
        return index_find(heap, block->start) == block ? NULL : "a live block is not in the index";
    }
    if (block->state == BLOCK_RUN) {
        if (piece_step(block) < heap->min_block || block_size(block) % piece_step(block) ||
            chunk_position(block_offset(block)) % piece_step(block) || !block->owner)
            return "a piece of a run is not made of whole slots that have an owner";
        return NULL;
    }
    if (block->requested || block->flags || block->owner)
        return "a block that is not in use has a requested size, flags or an owner";
    return NULL;
}

static const char *order_fault(const struct heap *heap, const struct block *block)
{
    if (!id_is_valid(heap, block->after) || !id_is_valid(heap, block->before))
        return "a neighbour does not exist";

    const struct block *after = heap_block(heap, block->after);
    const struct block *before = heap_block(heap, block->before);
    block_id id = heap_block_id(heap, block);
    if (block_size(block) < heap->min_block || block_end(block) > heap->header->committed)
        return "a block is too small, or leaves the committed extent";
    if (after ? after->state == BLOCK_SPARE || block_offset(after) != block_end(block)
              : heap->last != id || block_end(block) != heap->header->committed)
        return "a block does not end where the next one starts";
    if (before ? before->state == BLOCK_SPARE || before->after != id : block->start != 0)
        return "a block does not follow its predecessor";
    if (after && after->state == BLOCK_FREE && block->state == BLOCK_FREE)
        return "two free blocks are adjacent";
    return NULL;
}

/* Walks a list whose blocks must all belong under `key`, and adds it up. */
static bool audit_list(struct audit *audit, block_id first,
                       bool (*belongs)(const struct block *block, uint32_t key), uint32_t key,
                       struct account *sum)
{
    const struct heap *heap = audit->heap;

    /* Checking each back link also rules out a cycle. */
    for (block_id id = first, previous = 0; id; previous = id, id = heap->blocks[id].next) {
        if (!id_is_valid(heap, id))
            return audit_fail(audit, NULL, "a list leads to a block that does not exist");

        const struct block *block = &heap->blocks[id];
        if (block->previous != previous)
            return audit_fail(audit, block, "a list's links disagree");
        if (!belongs(block, key))
            return audit_fail(audit, block, "a block is in the wrong list");
        account_charge(sum, block_size(block), 1);
    }
    return true;
}

static bool belongs_to_owner(const struct block *block, uint32_t owner)
{
    return block->owner == owner && (block->state == BLOCK_LIVE || block->state == BLOCK_RUN);
}

static bool belongs_to_bin(const struct block *block, uint32_t bin)
{
    return block->state == BLOCK_FREE && bin_of(block->units) == bin;
}

static bool belongs_to_bucket(const struct block *block, uint32_t size_class)
{
    return block->state == BLOCK_CACHED && block_size(block) == size_class_size(size_class);
}

static bool audit_owner(struct audit *audit, const struct block *first)
{
    const struct heap_owner *owner = &audit->heap->host.owners[first->owner];
    struct account sum = {0};

    if (owner->first != heap_block_id(audit->heap, first))
        return audit_fail(audit, first, "a block is not in its owner's list");
    if (!audit_list(audit, owner->first, belongs_to_owner, first->owner, &sum))
        return false;
    audit->listed += sum.blocks;
    return sum.bytes == owner->account.bytes ||
           audit_fail(audit, first, "an owner's charge differs from its blocks");
}

static bool audit_block(struct audit *audit, const struct block *block)
{
    const struct heap *heap = audit->heap;

    if (block->state > BLOCK_SPARE)
        return audit_fail(audit, block, "a block has an unknown state");
    audit->states[block->state]++;
    if (block->state == BLOCK_SPARE)
        return true;

    const char *what = order_fault(heap, block);
    if (what || (what = contents_fault(heap, block)))
        return audit_fail(audit, block, what);

    uint64_t chunk = chunk_of(block_offset(block));
    if (!block->before || chunk_of(block_offset(&heap->blocks[block->before])) != chunk) {
        if (heap->chunk_firsts[chunk] != heap_block_id(heap, block))
            return audit_fail(audit, block, "a chunk does not name its first block");
        audit->chunk_firsts++;
    }
    if (block->state == BLOCK_LIVE && !audit->damaged && !heap_guards_intact(heap, block))
        audit->damaged = block;
    audit->owned += block->owner != 0;
    return !block->owner || block->previous || audit_owner(audit, block);
}

static bool audit_bins(struct audit *audit)
{
    const struct heap *heap = audit->heap;
    struct account sum = {0};

    for (unsigned bin = 0; bin < BINS; bin++) {
        unsigned level = bin / BINS_PER_LEVEL;

        if ((heap->bins[bin] != 0) != (heap->bins_in_use[level] >> bin % BINS_PER_LEVEL & 1) ||
            (heap->bins_in_use[level] != 0) != (heap->levels_in_use >> level & 1))
            return audit_fail(audit, NULL, "a bitmap disagrees with its bin");
        if (!audit_list(audit, heap->bins[bin], belongs_to_bin, bin, &sum))
            return false;
    }
    return (sum.blocks == audit->states[BLOCK_FREE] && sum.bytes == heap->free_bytes) ||
           audit_fail(audit, NULL, "the bins do not hold exactly the free blocks");
}

static bool audit_buckets(struct audit *audit)
{
    uint64_t cached = 0;

    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        const struct bucket *bucket = &audit->heap->header->buckets[i];
        struct account sum = {0};

        if (!audit_list(audit, bucket->first, belongs_to_bucket, i, &sum))
            return false;
        if (sum.blocks != bucket->length || bucket->length > BUCKET_MAX_CAP ||
            (bucket->length && !bucket->active))
            return audit_fail(audit, NULL, "a bucket's length or activation is wrong");
        cached += sum.blocks;
    }
    return cached == audit->states[BLOCK_CACHED] ||
           audit_fail(audit, NULL, "a cached block is in no bucket");
}

static bool audit_spares(struct audit *audit)
{
    const struct heap *heap = audit->heap;
    uint64_t left = audit->states[BLOCK_SPARE];
    block_id id = heap->spares;

    for (; id && left && id_is_valid(heap, id) && heap->blocks[id].state == BLOCK_SPARE; left--)
        id = heap->blocks[id].next;
    return (!id && !left && heap->spare_count == audit->states[BLOCK_SPARE]) ||
           audit_fail(audit, NULL, "the spare records are not all in their list");
}

static bool audit_totals(struct audit *audit)
{
    const struct heap *heap = audit->heap;
    const struct heap_totals *totals = &heap->header->totals;
    uint64_t chunk_firsts = 0;

    for (uint64_t chunk = 0; chunk < heap->header->committed / HEAP_CHUNK; chunk++)
        chunk_firsts += heap->chunk_firsts[chunk] != 0;
    if (chunk_firsts != audit->chunk_firsts)
        return audit_fail(audit, NULL, "a chunk names a block that does not start in it");
    if (audit->listed != audit->owned)
        return audit_fail(audit, NULL, "a block is not in its owner's list");
    if (heap->live_blocks != audit->states[BLOCK_LIVE] ||
        totals->allocs + totals->adopted - totals->frees != heap->live_blocks)
        return audit_fail(audit, NULL, "the counters differ from the live blocks");
    return true;
}

static bool audit_heap(struct audit *audit)
{
    const struct heap_header *header = audit->heap->header;

    if (!header->committed || header->committed % HEAP_CHUNK ||
        header->committed > header->reserved)
        return audit_fail(audit, NULL,
                          "the committed extent is not whole chunks of the reservation");
    for (block_id id = 1; id < header->records; id++)
        if (!audit_block(audit, &audit->heap->blocks[id]))
            return false;
    return audit_bins(audit) && audit_buckets(audit) && audit_spares(audit) && audit_totals(audit);
}

heap_status heap_validate(const struct heap *heap, struct heap_fault *fault)
{
    struct audit audit = {.heap = heap};
    heap_status status = audit_heap(&audit) ? HEAP_OK : HEAP_CORRUPT;

    if (status == HEAP_OK && audit.damaged) {
        audit_fail(&audit, audit.damaged, "a block's magic or guard bytes were overwritten");
        status = HEAP_BAD_GUARD;
    }
    if (fault)
        *fault = audit.fault;
    return status;
}
