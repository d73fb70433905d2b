/* Takes a snapshot, and writes it in schema 1. */
#include "tools/commands/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "util/clock.h"

/* The first buffer is large, so that one request is enough. Its unused pages cost nothing. */
enum {
    FIRST_CAPACITY = 1 << 21
};

static int name_compare(const void *left, const void *right)
{
    heapd_ref first = ((const heapd_name_info *)left)->ref;
    heapd_ref second = ((const heapd_name_info *)right)->ref;

    return (first > second) - (first < second);
}

static bool blocks_take(struct call *call, heapd_heap *heap, struct snapshot *snapshot)
{
    size_t capacity = FIRST_CAPACITY;

    while ((snapshot->blocks = call_alloc(call, capacity, sizeof(*snapshot->blocks)))) {
        int result = heapd_snapshot(heap, &snapshot->summary, snapshot->blocks, capacity);

        if (result != HEAPD_E_BUFFER)
            return call_check(call, result);
        capacity = 2 * snapshot->summary.block_count;
    }
    return false;
}

bool snapshot_take(struct call *call, struct snapshot *snapshot)
{
    heapd_heap *heap = call_heap(call, HEAPD_READ_ONLY);

    if (!heap || !blocks_take(call, heap, snapshot) ||
        !call_check(call, heapd_list_names(heap, &snapshot->names, &snapshot->name_count)))
        return false;
    const char *slash = strchr(arg_text(call, "HEAP"), '/');
    snapshot->heap = slash ? slash + 1 : arg_text(call, "HEAP");
    snapshot->instance = heapd_get_properties(heap)->instance;
    snapshot->time_us = clock_ns(CLOCK_REALTIME) / NS_PER_US;
    call_adopt(call, snapshot->names);
    if (snapshot->name_count)
        qsort(snapshot->names, snapshot->name_count, sizeof(*snapshot->names), name_compare);
    return true;
}

static void buckets_answer(struct answer *answer, const struct heapd_bucket *buckets)
{
    answer_table(answer, "buckets");
    for (const struct heapd_bucket *bucket = buckets; bucket < buckets + HEAPD_BUCKETS; bucket++) {
        if (!answer_is_json(answer) && !bucket->active && !bucket->length)
            continue;
        answer_row(answer);
        answer_number(answer, "size", bucket->size);
        answer_number(answer, "length", bucket->length);
        answer_number(answer, "cap", bucket->cap);
        answer_bool(answer, "active", bucket->active);
    }
    answer_table_end(answer);
}

void snapshot_answer_summary(struct answer *answer, const struct snapshot *snapshot)
{
    const heapd_snapshot_summary *summary = &snapshot->summary;

    answer_number(answer, "schema", 1);
    if (answer_is_json(answer)) {
        answer_text(answer, "heap", snapshot->heap);
        answer_number(answer, "instance", snapshot->instance);
        answer_number(answer, "time_us", snapshot->time_us);
    }
    answer_size(answer, "reserved", summary->reserved);
    answer_size(answer, "committed", summary->committed);
    answer_size(answer, "resident", summary->resident);
    answer_size(answer, "metadata_size", summary->metadata_size);
    answer_size(answer, "alignment", summary->alignment);
    answer_size(answer, "header_size", summary->header_size);
    answer_size(answer, "guard_size", summary->guard_size);
    answer_size(answer, "min_block", summary->min_block);
    answer_number(answer, "live_blocks", summary->live_blocks);
    answer_size(answer, "live_bytes", summary->live_bytes);
    answer_size(answer, "requested_bytes", summary->requested_bytes);
    answer_number(answer, "total_allocs", summary->total_allocs);
    answer_number(answer, "total_frees", summary->total_frees);
    answer_number(answer, "block_count", summary->block_count);
    buckets_answer(answer, summary->buckets);
}

static int bucket_of(const struct snapshot *snapshot, const heapd_snapshot_block *block)
{
    for (int i = 0; block->state == HEAPD_BLOCK_CACHED && i < HEAPD_BUCKETS; i++)
        if (snapshot->summary.buckets[i].size == block->size)
            return i;
    return -1;
}

/* NULL also if the name has moved on to another block since the snapshot. */
static const heapd_name_info *name_of(const struct snapshot *snapshot,
                                      const heapd_snapshot_block *block)
{
    if (!(block->flags & HEAPD_BLOCK_PUBLISHED) || !snapshot->name_count)
        return NULL;
    return bsearch(&(heapd_name_info){.ref = block->ref}, snapshot->names, snapshot->name_count,
                   sizeof(*snapshot->names), name_compare);
}

void snapshot_answer_sharing(struct answer *answer, const struct snapshot *snapshot,
                             const heapd_snapshot_block *block)
{
    const heapd_name_info *name = name_of(snapshot, block);

    if (block->ref)
        answer_ref(answer, "ref", block->ref);
    if (name)
        answer_text(answer, "name", name->name);
    if (block->holders)
        answer_number(answer, "holders", block->holders);
    if (block->flags & HEAPD_BLOCK_ORPHAN)
        answer_bool(answer, "orphan", true);
    if (block->flags & HEAPD_BLOCK_FREED)
        answer_bool(answer, "freed", true);
    if (block->flags & HEAPD_BLOCK_READ_ONLY)
        answer_bool(answer, "read_only", true);
    if (block->flags & HEAPD_BLOCK_QUEUED)
        answer_bool(answer, "queued", true);
    if (block->flags & HEAPD_BLOCK_DAMAGED)
        answer_bool(answer, "damaged", true);
}

void snapshot_answer_blocks(struct answer *answer, const struct snapshot *snapshot)
{
    static const char *const states[] = {[HEAPD_BLOCK_FREE] = "free",
                                         [HEAPD_BLOCK_LIVE] = "live",
                                         [HEAPD_BLOCK_CACHED] = "cached",
                                         [HEAPD_BLOCK_LEASED] = "leased",
                                         [HEAPD_BLOCK_GUEST] = "guest"};

    answer_table(answer, "blocks");
    for (size_t i = 0; i < snapshot->summary.block_count; i++) {
        const heapd_snapshot_block *block = &snapshot->blocks[i];

        answer_row(answer);
        answer_number(answer, "offset", block->offset);
        answer_number(answer, "size", block->size);
        answer_number(answer, "requested", block->requested);
        answer_text(answer, "state", block->state <= HEAPD_BLOCK_GUEST ? states[block->state] : "");
        answer_signed(answer, "bucket", bucket_of(snapshot, block));
        if (block->owner)
            answer_number(answer, "owner", block->owner);
        if (block->alloc_id)
            answer_number(answer, "alloc_id", block->alloc_id);
        snapshot_answer_sharing(answer, snapshot, block);
    }
    answer_table_end(answer);
}
