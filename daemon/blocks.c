/* Allocating, freeing, resizing and sharing blocks by request. */
#include "daemon/blocks.h"

#include "daemon/hold.h"
#include "daemon/lease.h"
#include "daemon/quota.h"
#include "daemon/reclaim.h"
#include "daemon/request.h"
#include "util/size.h"

#include <inttypes.h>

/* Copying more in the loop would stall the other clients. */
enum {
    MAX_MOVE = 32 << 20
};

/* For a size that is merely huge, the quota is the more useful reason. */
static bool size_refuse(struct attachment *attachment, heap_status status, uint64_t size)
{
    if (status == HEAP_OVERFLOW && size <= INT64_MAX / 2 && !quota_admit(attachment->client, size))
        return false;
    return refuse_heap_status(attachment->region, status, size);
}

static bool block_admit(struct attachment *attachment, const struct heap_request *wanted)
{
    uint64_t total = 0;
    heap_status status =
        heap_measure(&attachment->region->heap, wanted->size, wanted->alignment, &total);

    return status == HEAP_OK ? quota_admit(attachment->client, total)
                             : size_refuse(attachment, status, wanted->size);
}

static struct block *block_new(struct attachment *attachment, struct heap_request *wanted)
{
    struct region *region = attachment->region;
    struct block *block = NULL;

    if (!block_admit(attachment, wanted))
        return NULL;
    wanted->owner = attachment_id(attachment);
    wanted->max_size = quota_room(attachment->client);
    if (heap_allocate(&region->heap, wanted, &block) == HEAP_OK)
        return block;

    leases_recall_region(region);
    if (heap_allocate(&region->heap, wanted, &block) != HEAP_OK)
        refuse_heap_status(region, HEAP_FULL, wanted->size);
    return block;
}

struct block *block_new_extent(struct region *region, uint64_t size)
{
    struct block *extent = NULL;

    if (heap_allocate_extent(&region->heap, size, &extent) == HEAP_OK)
        return extent;

    leases_recall_region(region);
    if (heap_allocate_extent(&region->heap, size, &extent) != HEAP_OK)
        refuse_heap_status(region, HEAP_FULL, size);
    return extent;
}

void block_free(struct region *region, struct block *block)
{
    struct attachment *owner = attachment_of(block);

    if (block->first_hold) {
        holds_take_over(region, block);
    } else {
        run_note_room(region, block_offset(block));
        heap_free(&region->heap, block);
        decay_schedule(region);
    }
    if (owner)
        attachment_settle(owner);
}

bool block_answer(struct request *request, const struct block *block)
{
    Heapd__Block answer = HEAPD__BLOCK__INIT;

    if (!block)
        return false;
    answer.ref = block_ref(block);
    answer.offset = block_offset(block);
    answer.size = block_size(block);
    answer.requested = block->requested;
    return request_answer(request, HEAPD__REPLY__BODY_BLOCK, &answer.base);
}

bool handle_allocate(struct request *request, const Heapd__Allocate *allocate)
{
    struct attachment *attachment = attachment_find(request, allocate->heap, ACCESS_WRITE);
    struct heap_request wanted = {.size = allocate->size,
                                  .alignment = allocate->alignment,
                                  .flags = allocate->share ? BLOCK_SHARED : 0,
                                  .zero = allocate->zero};

    return attachment && block_answer(request, block_new(attachment, &wanted));
}

static struct attachment *batch_begin(const struct request *request, uint32_t heap, size_t count)
{
    if (count <= MAX_BATCH)
        return attachment_find(request, heap, ACCESS_WRITE);
    refuse(HEAPD__ERROR__LIMIT, "a batch of %zu items is above the limit of %d", count, MAX_BATCH);
    return NULL;
}

/* Making room can be slow, so a batch does not try again for what cannot fit either. */
static bool batch_is_hopeless(uint64_t size, uint64_t smallest_refused)
{
    return size >= smallest_refused && size <= HEAP_MAX_REQUEST;
}

bool handle_allocate_batch(struct request *request, const Heapd__AllocateBatch *batch)
{
    struct attachment *attachment = batch_begin(request, batch->heap, batch->n_sizes);
    struct heap_request wanted = {.flags = batch->share ? BLOCK_SHARED : 0, .zero = batch->zero};
    uint64_t smallest_refused = UINT64_MAX;
    uint8_t shortage = HEAPD__ERROR__OK;
    uint8_t errors[MAX_BATCH];
    uint64_t refs[MAX_BATCH];

    if (!attachment)
        return false;
    for (size_t i = 0; i < batch->n_sizes; i++) {
        wanted.size = batch->sizes[i];

        bool hopeless = batch_is_hopeless(wanted.size, smallest_refused);
        const struct block *block = hopeless ? NULL : block_new(attachment, &wanted);
        refs[i] = block ? block_ref(block) : 0;
        errors[i] = block ? HEAPD__ERROR__OK : hopeless ? shortage : (uint8_t)refusal.error;
        if (!hopeless &&
            (errors[i] == HEAPD__ERROR__QUOTA || errors[i] == HEAPD__ERROR__HEAP_FULL)) {
            smallest_refused = wanted.size;
            shortage = errors[i];
        }
    }

    Heapd__Batch answer = HEAPD__BATCH__INIT;
    answer.errors = (ProtobufCBinaryData){batch->n_sizes, errors};
    answer.n_refs = batch->n_sizes;
    answer.refs = refs;
    return request_answer(request, HEAPD__REPLY__BODY_BATCH, &answer.base);
}

bool target_free(struct attachment *attachment, struct target target)
{
    struct block *block = target_find_to_change(attachment, target);

    if (block)
        block_free(attachment->region, block);
    return block;
}

bool handle_free(struct request *request, const Heapd__Target *target)
{
    struct attachment *attachment = attachment_find(request, target->heap, ACCESS_WRITE);

    return attachment && target_free(attachment, TARGET_OF(target));
}

bool handle_free_batch(struct request *request, const Heapd__FreeBatch *batch)
{
    struct attachment *attachment = batch_begin(request, batch->heap, batch->n_refs);
    uint8_t errors[MAX_BATCH];

    if (!attachment)
        return false;
    for (size_t i = 0; i < batch->n_refs; i++)
        errors[i] = target_free(attachment, (struct target){.ref = batch->refs[i]})
                        ? HEAPD__ERROR__OK
                        : (uint8_t)refusal.error;

    Heapd__Batch answer = HEAPD__BATCH__INIT;
    answer.errors = (ProtobufCBinaryData){batch->n_refs, errors};
    return request_answer(request, HEAPD__REPLY__BODY_BATCH, &answer.base);
}

static struct block *block_find_to_resize(struct attachment *attachment, struct target target)
{
    struct block *block = target_find_to_change(attachment, target);

    if (!block || !block->first_hold)
        return block;
    refuse(HEAPD__ERROR__HELD,
           "the block at offset %" PRIu64 " is held, so it cannot be reallocated",
           block_offset(block));
    return NULL;
}

/* Whoever grows a block takes it over, and pays for all of it. */
static bool block_resize(struct attachment *attachment, struct block *block, uint64_t size)
{
    struct heap *heap = &attachment->region->heap;
    struct attachment *owner = attachment_of(block);
    uint64_t paid = owner->client == attachment->client ? block_size(block) : 0;

    if (heap_resize(heap, block, size, block_size(block)))
        return true;
    if (!heap_resize(heap, block, size, paid + quota_room(attachment->client)))
        return false;
    heap_set_owner(heap, block, attachment_id(attachment));
    attachment_settle(owner);
    return true;
}

/* Making room drains the queues, which might free the very block, so it is found again. */
static bool block_move(struct request *request, struct attachment *attachment, uint64_t ref,
                       uint64_t size)
{
    struct region *region = attachment->region;
    struct block *block = heap_find(&region->heap, ref);
    struct heap_request wanted = {.size = size, .flags = block->flags};

    if (block->requested > MAX_MOVE)
        return refuse(HEAPD__ERROR__LIMIT, "the daemon moves at most %s; allocate and copy instead",
                      size_format(MAX_MOVE).text);

    struct block *moved = block_new(attachment, &wanted);
    if (!moved)
        return false;
    block = block_find_to_resize(attachment, (struct target){.ref = ref});
    if (block)
        heap_copy(&region->heap, moved, block);
    block_free(region, block ? block : moved);
    return block && block_answer(request, moved);
}

bool handle_reallocate(struct request *request, const Heapd__Reallocate *reallocate)
{
    struct attachment *attachment = attachment_find(request, reallocate->heap, ACCESS_WRITE);
    struct block *block =
        attachment ? block_find_to_resize(attachment, TARGET_OF(reallocate)) : NULL;

    if (!block)
        return false;
    if (reallocate->size > HEAP_MAX_REQUEST)
        return size_refuse(attachment, HEAP_OVERFLOW, reallocate->size);
    if (reallocate->size == 0) {
        Heapd__Block nothing = HEAPD__BLOCK__INIT;

        block_free(attachment->region, block);
        return request_answer(request, HEAPD__REPLY__BODY_BLOCK, &nothing.base);
    }
    if (reallocate->size > block_size(block) + quota_room(request->client)) {
        uint64_t ref = block_ref(block);

        quota_make_room(request->client,
                        size_for_request(reallocate->size, true) - block_size(block));
        block = block_find_to_resize(attachment, (struct target){.ref = ref});
        if (!block)
            return false;
    }
    /* A shared block stays shared when it moves, which a client could not do in one step. */
    if (block_resize(attachment, block, reallocate->size) ||
        (reallocate->in_place && !(block->flags & BLOCK_SHARED)))
        return block_answer(request, block);
    return block_move(request, attachment, block_ref(block), reallocate->size);
}

bool handle_share(struct request *request, const Heapd__Target *target)
{
    struct attachment *attachment = attachment_find(request, target->heap, ACCESS_WRITE);
    struct block *block = attachment ? target_find(attachment, TARGET_OF(target)) : NULL;

    if (block)
        heap_set_flags(&attachment->region->heap, block, block->flags | BLOCK_SHARED);
    return block_answer(request, block);
}

bool handle_query(struct request *request, const Heapd__Target *target)
{
    struct attachment *attachment = attachment_find(request, target->heap, ACCESS_READ);

    return attachment && block_answer(request, target_find_to_read(attachment, TARGET_OF(target)));
}
