/* Snapshots, validation and tidying of one heap. */
#include "client/heap/heap.h"
#include "heap/inspect.h"

#include <inttypes.h>
#include <string.h>

static_assert(sizeof(heapd_snapshot_block) == sizeof(struct heap_block_info) &&
                  offsetof(heapd_snapshot_block, flags) ==
                      offsetof(struct heap_block_info, flags) &&
                  HEAPD_BLOCK_GUEST == (int)BLOCK_EXTENT &&
                  HEAPD_BLOCK_DAMAGED == (int)BLOCK_DAMAGED &&
                  HEAPD_BLOCK_READ_ONLY == (int)BLOCK_READ_ONLY && HEAPD_BUCKETS == SIZE_CLASSES,
              "the daemon's blocks are copied straight to the caller");

static void summary_copy(heapd_snapshot_summary *summary, const Heapd__Snapshot *answer)
{
    *summary = (heapd_snapshot_summary){
        .reserved = answer->reserved,
        .committed = answer->committed,
        .resident = answer->resident,
        .metadata_size = answer->metadata_size,
        .alignment = answer->alignment,
        .header_size = answer->header_size,
        .guard_size = answer->guard_size,
        .min_block = answer->min_block,
        .live_blocks = answer->live_blocks,
        .live_bytes = answer->live_bytes,
        .requested_bytes = answer->requested_bytes,
        .total_allocs = answer->total_allocs,
        .total_frees = answer->total_frees,
        .block_count = answer->block_count,
    };
    for (size_t i = 0; i < min_u64(answer->n_buckets, HEAPD_BUCKETS); i++) {
        const Heapd__Bucket *bucket = answer->buckets[i];

        summary->buckets[i] =
            (struct heapd_bucket){bucket->size, bucket->length, bucket->cap, bucket->active};
    }
}

static int snapshot_fetch(heapd_client *client, heapd_snapshot_block *blocks, size_t count)
{
    for (size_t done = 0, size = count * sizeof(*blocks); done < size;) {
        const Heapd__Data *page = NULL;
        int error = client_call(client, REQUEST(SNAPSHOT_PAGE), NULL, REPLY(DATA), &page);

        if (error)
            return error;

        size_t length = min_u64(page->data.len, size - done);
        if (length)
            memcpy((char *)blocks + done, page->data.data, length);
        client_finish(client);
        if (!length)
            return fail(HEAPD_E_PROTOCOL, "the daemon's snapshot ended early");
        done += length;
    }
    return 0;
}

static int snapshot_take(heapd_heap *heap, heapd_snapshot_summary *summary,
                         heapd_snapshot_block *blocks, size_t capacity)
{
    Heapd__TakeSnapshot take = {.heap = heap->handle, .capacity = capacity};
    const Heapd__Snapshot *answer = NULL;
    int error = client_call(heap->client, REQUEST(SNAPSHOT), &take, REPLY(SNAPSHOT), &answer);
    if (error)
        return error;
    summary_copy(summary, answer);
    client_finish(heap->client);
    if (summary->block_count > capacity)
        return fail(HEAPD_E_BUFFER,
                    "the snapshot has %" PRIu64 " blocks, and there is room for %zu",
                    summary->block_count, capacity);
    return snapshot_fetch(heap->client, blocks, summary->block_count);
}

int heapd_snapshot(heapd_heap *heap, heapd_snapshot_summary *summary, heapd_snapshot_block *blocks,
                   size_t capacity)
{
    int error = heap_check(heap, false);

    if (error)
        return error;
    if (!summary || (!blocks && capacity))
        return fail_missing("the place for the snapshot");

    /* The daemon has one snapshot for each client, and none after a restart. */
    handles_lock(heap->client);
    do
        error = snapshot_take(heap, summary, blocks, capacity);
    while (error == HEAPD_E_NOT_FOUND);
    handles_unlock(heap->client);
    return error;
}

int heapd_validate(heapd_heap *heap)
{
    int error = heap_check(heap, false);

    if (error)
        return error;
    /* It would take the place of another thread's snapshot. */
    handles_lock(heap->client);
    error = client_ask(heap->client, REQUEST(VALIDATE), &(Heapd__Handle){.heap = heap->handle});
    handles_unlock(heap->client);
    return error;
}

/* Repeats a request for as long as the daemon says that there is more to do. */
static int tidy(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, uint64_t *blocks,
                uint64_t *bytes)
{
    Heapd__Swept step = {.more = true};
    Heapd__Swept total = {0};

    if (!heap)
        return fail_missing("the heap");
    while (step.more) {
        int error = client_fetch(heap->client, kind, body, REPLY(SWEPT), &step);

        if (error)
            return error;
        total.blocks += step.blocks;
        total.bytes += step.bytes;
    }
    if (blocks)
        *blocks = total.blocks;
    if (bytes)
        *bytes = total.bytes;
    return 0;
}

int heapd_trim(heapd_heap *heap)
{
    return tidy(heap, REQUEST(TRIM), &(Heapd__Handle){.heap = handle_or_none(heap)}, NULL, NULL);
}

int heapd_sweep_with(heapd_heap *heap, uint64_t age_ms, unsigned flags, uint64_t *blocks,
                     uint64_t *bytes)
{
    Heapd__Sweep sweep = {.heap = handle_or_none(heap),
                          .age_ms = age_ms,
                          .force = (flags & HEAPD_SWEEP_FORCE) != 0,
                          .dry_run = (flags & HEAPD_SWEEP_DRY_RUN) != 0};

    return tidy(heap, REQUEST(SWEEP), &sweep, blocks, bytes);
}

int heapd_sweep(heapd_heap *heap, uint64_t age_ms, uint64_t *blocks, uint64_t *bytes)
{
    return heapd_sweep_with(heap, age_ms, 0, blocks, bytes);
}
