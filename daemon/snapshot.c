/* Snapshots and validation. A snapshot is copied at once, and fetched a page at a time. */
#include "daemon/inspect.h"

#include "daemon/blocks.h"
#include "daemon/hold.h"
#include "daemon/lease.h"
#include "daemon/request.h"
#include "heap/inspect.h"
#include "heap/run.h"

#include <inttypes.h>
#include <sys/mman.h>

/* What a socket's buffer takes in one write. */
enum {
    PAGE_BLOCKS = 4096
};

static void describe_slots(const struct region *region, const struct block *piece,
                           struct heap_block_info *infos)
{
    struct run *run = run_at(region, block_offset(piece));
    uint32_t owner = run->lease->attachment->client->kept->serial;
    uint32_t first = piece_first_slot(piece);

    for (uint32_t i = 0, count = piece_slots(piece); i < count; i++) {
        struct slot slot = slot_of(run, first + i);

        infos[i].owner = owner;
        if (!slot.live)
            continue;
        infos[i].state = BLOCK_LIVE;
        infos[i].requested = slot.requested;
        infos[i].flags = (uint8_t)slot.flags;
        infos[i].ref = slot.flags ? ref_make(infos[i].offset, word_generation(slot.word)) : 0;
    }
}

static void describe(void *context, const struct block *block, struct heap_block_info *infos)
{
    const struct attachment *owner = attachment_of(block);

    if (block->state == BLOCK_RUN) {
        describe_slots(context, block, infos);
        return;
    }
    infos->owner = owner ? owner->client->kept->serial : 0;
    infos->holders = block->first_hold ? (uint16_t)min_u64(holds_count(block), UINT16_MAX) : 0;
    if (owner && owner->client->kept->ended && block->flags == BLOCK_SHARED)
        infos->flags |= BLOCK_ORPHAN;
}

static struct heap_witness region_witness(struct region *region)
{
    struct heap_witness witness = {describe, region, region->kept->leased_allocs};
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &region->attachments, of_region)
        if (attachment->lease)
            witness.leased_allocs += lease_count_allocs(attachment->lease);
    return witness;
}

static bool refuse_fault(const struct region *region, heap_status status,
                         const struct heap_fault *fault)
{
    if (status == HEAP_BAD_GUARD)
        return refuse_heap_status(region, status, fault->offset);
    return refuse(HEAPD__ERROR__CORRUPT, "heap \"%s\" is damaged at offset %" PRIu64 ": %s",
                  region->kept->name, fault->offset, fault->what);
}

void snapshot_drop(struct client *client)
{
    user_unspend(client->user, client->snapshot.capacity);
    sparse_free(client->snapshot.data, client->snapshot.capacity);
    client->snapshot = (struct buffer){0};
}

static bool snapshot_reserve(struct client *client, uint64_t blocks)
{
    size_t size = blocks * sizeof(struct heap_block_info);
    unsigned char *data = user_may_spend(client->user, size) ? sparse_new(size) : NULL;

    if (!data)
        return false;
    /* It is about to be filled, and faulting it in page by page would take longer than that. */
    madvise(data, size, MADV_HUGEPAGE);
    madvise(data, size, MADV_POPULATE_WRITE);
    client->snapshot = (struct buffer){data, 0, size, size};
    user_spend(client->user, size);
    return true;
}

static bool snapshot_answer(struct request *request, const struct region *region,
                            const struct heap_summary *summary)
{
    Heapd__Snapshot answer = HEAPD__SNAPSHOT__INIT;
    Heapd__Bucket buckets[SIZE_CLASSES];
    Heapd__Bucket *bucket_pointers[SIZE_CLASSES];

    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        heapd__bucket__init(&buckets[i]);
        buckets[i].size = summary->buckets[i].size;
        buckets[i].length = summary->buckets[i].length;
        buckets[i].cap = summary->buckets[i].cap;
        buckets[i].active = summary->buckets[i].active;
        bucket_pointers[i] = &buckets[i];
    }
    answer.reserved = summary->reserved;
    answer.committed = summary->committed;
    answer.resident = kept_file_resident(&region->contents);
    answer.alignment = HEAP_ALIGNMENT;
    answer.header_size = summary->header_size;
    answer.guard_size = summary->guard_size;
    answer.min_block = summary->min_block;
    answer.live_blocks = summary->live_blocks;
    answer.live_bytes = summary->live_bytes;
    answer.requested_bytes = summary->requested_bytes;
    answer.total_allocs = summary->total_allocs;
    answer.total_frees = summary->total_frees;
    answer.block_count = summary->block_count;
    answer.n_buckets = SIZE_CLASSES;
    answer.buckets = bucket_pointers;
    return request_answer(request, HEAPD__REPLY__BODY_SNAPSHOT, &answer.base);
}

bool handle_snapshot(struct request *request, const Heapd__TakeSnapshot *take)
{
    const struct attachment *attachment = attachment_find(request, take->heap, ACCESS_READ);
    struct client *client = request->client;

    if (!attachment)
        return false;

    struct region *region = attachment->region;
    leases_drain_region(region);
    snapshot_drop(client);

    uint64_t count = heap_block_count(&region->heap);
    if (count <= take->capacity && !snapshot_reserve(client, count))
        return false;

    struct heap_witness witness = region_witness(region);
    struct heap_summary summary;
    struct heap_fault fault;
    if (heap_snapshot(&region->heap, &witness, &summary,
                      (struct heap_block_info *)client->snapshot.data, take->capacity,
                      &fault) != HEAP_CORRUPT)
        return snapshot_answer(request, region, &summary);
    snapshot_drop(client);
    return refuse_fault(region, HEAP_CORRUPT, &fault);
}

bool handle_snapshot_page(struct request *request)
{
    struct buffer *snapshot = &request->client->snapshot;
    Heapd__Data answer = HEAPD__DATA__INIT;

    if (!snapshot->data)
        return refuse(HEAPD__ERROR__NOT_FOUND,
                      "no snapshot is waiting: all of it was fetched, or the daemon has restarted");
    answer.data.data = snapshot->data + snapshot->start;
    answer.data.len =
        min_u64(buffer_length(snapshot), PAGE_BLOCKS * sizeof(struct heap_block_info));
    if (!request_answer(request, HEAPD__REPLY__BODY_DATA, &answer.base))
        return false;
    snapshot->start += answer.data.len;
    if (buffer_length(snapshot) == 0)
        snapshot_drop(request->client);
    return true;
}

bool handle_validate(struct request *request, const Heapd__Handle *handle)
{
    const struct attachment *attachment = attachment_find(request, handle->heap, ACCESS_READ);
    struct heap_fault fault;

    if (!attachment)
        return false;
    leases_drain_region(attachment->region);

    heap_status status = heap_validate(&attachment->region->heap, &fault);
    return status == HEAP_OK || refuse_fault(attachment->region, status, &fault);
}
