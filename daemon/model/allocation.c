#include "daemon/model/allocation.h"

#include "daemon/model/hold.h"
#include "daemon/model/lease/recall.h"
#include "daemon/model/quota.h"
#include "util/size.h"

#include <inttypes.h>

enum {
    MAX_MOVE = 32 << 20,      /* copying more in the loop would stall the other clients */
    CLEAR_AT_ONCE = 32 << 10, /* the allocator zeroes a smaller block itself */
    MIN_GROWTHS = 64,
    CLEAR_STEP = 4 << 20,
    COPY_FOR_A_REQUEST = 64 << 10, /* copying this much takes about as long */
};

/* Makes a range of a new block read as zero, or else pauses the effort and cancels the block. The
 * pages that were given back stay holes, which the next try passes over. */
static struct block *block_clear(struct hosted_heap *hosted, struct block *block, uint64_t offset,
                                 uint64_t size)
{
    uint64_t page_size = hosted->heap.host.page_size;
    uint64_t end = (offset + size) / page_size * page_size;

    for (uint64_t at = round_up(offset, page_size);
         (at = kept_file_next_data(&hosted->contents, at)) < end; at += CLEAR_STEP) {
        kept_file_discard(&hosted->contents, at, min_u64(end - at, CLEAR_STEP));
        if (effort_must_pause()) {
            heap_cancel(&hosted->heap, block);
            return NULL;
        }
    }
    kept_file_discard(&hosted->contents, offset, size);
    return block;
}

/* For a size that is merely huge, the quota is the more useful reason. */
static bool size_refuse(struct attachment *attachment, heap_status status, uint64_t size)
{
    if (status == HEAP_OVERFLOW && size <= INT64_MAX / 2 && !quota_admit(attachment->client, size))
        return false;
    return refuse_heap_status(attachment->hosted, status, size);
}

static bool block_admit(struct attachment *attachment, const struct heap_request *wanted)
{
    uint64_t total = 0;
    heap_status status =
        heap_measure(&attachment->hosted->heap, wanted->size, wanted->alignment, &total);

    return status == HEAP_OK ? quota_admit(attachment->client, total)
                             : size_refuse(attachment, status, wanted->size);
}

struct block *block_new(struct attachment *attachment, struct heap_request *wanted)
{
    struct hosted_heap *hosted = attachment->hosted;
    struct block *block = NULL;

    if (!block_admit(attachment, wanted))
        return NULL;
    if (hosted->kept->common)
        wanted->flags |= BLOCK_SHARED;
    wanted->owner = attachment_id(attachment);
    wanted->max_size = quota_room(attachment->client);

    struct heap_request request = *wanted;
    request.zero = wanted->zero && wanted->size < CLEAR_AT_ONCE;
    if (heap_allocate(&hosted->heap, &request, &block) != HEAP_OK &&
        !(leases_recall_heap(hosted) && heap_allocate(&hosted->heap, &request, &block) == HEAP_OK))
        refuse_heap_status(hosted, HEAP_FULL, wanted->size);
    if (!block || request.zero == wanted->zero)
        return block;
    return block_clear(hosted, block, heap_payload_offset(&hosted->heap, block), wanted->size);
}

struct block *block_new_extent(struct hosted_heap *hosted, uint64_t size)
{
    struct block *extent = NULL;

    if (heap_allocate_extent(&hosted->heap, size, &extent) != HEAP_OK &&
        !(leases_recall_heap(hosted) &&
          heap_allocate_extent(&hosted->heap, size, &extent) == HEAP_OK))
        refuse_heap_status(hosted, HEAP_FULL, size);
    return extent ? block_clear(hosted, extent, block_offset(extent), block_size(extent)) : NULL;
}

struct block *target_find_to_resize(struct attachment *attachment, struct target target)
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
    struct heap *heap = &attachment->hosted->heap;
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

static void refusal_explain_move(void)
{
    struct refusal shortage = refusal;

    if (shortage.error == HEAPD__ERROR__QUOTA)
        refuse(shortage.error,
               "the block cannot grow where it is, and a move needs room for both "
               "copies: %s",
               shortage.message);
}

/* Making room drains the queued frees, which might free this very block, so it is found again. */
static struct block *block_move(struct attachment *attachment, struct block *block, uint64_t size)
{
    struct target target = {.ref = block_ref(block)};
    struct heap_request wanted = {.size = size, .flags = block->flags};

    if (block->requested > MAX_MOVE) {
        refuse(HEAPD__ERROR__LIMIT, "the daemon moves at most %s; allocate and copy instead",
               size_format(MAX_MOVE).text);
        return NULL;
    }

    struct block *moved = block_new(attachment, &wanted);
    if (!moved) {
        refusal_explain_move();
        return NULL;
    }
    block = target_find_to_resize(attachment, target);
    if (block)
        heap_copy(&attachment->hosted->heap, moved, block);
    block_free(attachment->hosted, block ? block : moved);
    return block ? moved : NULL;
}

/* A block that keeps growing by request is better off in its client's lease. A large one is moved
 * there once such requests have cost about as much as the move will. */
static bool block_should_move(const struct attachment *attachment, const struct block *block,
                              uint64_t size)
{
    struct lease *lease = attachment->lease;

    if (!lease || !lease->grains || size + HEAP_HEADER <= block_size(block) ||
        size > LEASE_MAX_REQUEST)
        return false;
    if (size > COPY_FOR_A_REQUEST && ++lease->growths < MIN_GROWTHS + size / COPY_FOR_A_REQUEST)
        return false;
    lease->growths = 0;
    return min_u64(quota_room(attachment->client), heap_largest_gap(lease_heap(lease))) > 2 * size;
}

struct block *block_reallocate(struct attachment *attachment, struct block *block, uint64_t size,
                               bool in_place)
{
    struct target target = {.ref = block_ref(block)};

    if (size > HEAP_MAX_REQUEST) {
        size_refuse(attachment, HEAP_OVERFLOW, size);
        return NULL;
    }
    if (size > block_size(block) + quota_room(attachment->client)) {
        quota_make_room(attachment->client, size_for_request(size, true) - block_size(block));
        block = effort_is_paused() ? NULL : target_find_to_resize(attachment, target);
    }
    if (!block)
        return NULL;

    /* A shared block stays shared when it moves, which a client could not do in one step. */
    bool client_moves =
        in_place && (!(block->flags & BLOCK_SHARED) || attachment->hosted->kept->common);
    if ((client_moves && block_should_move(attachment, block, size)) ||
        block_resize(attachment, block, size) || client_moves)
        return block;
    return block_move(attachment, block, size);
}

void block_mark_guarded(const struct hosted_heap *hosted, const struct block *block)
{
    /* A debug heap's headers are in use, and it has no leases. */
    if (hosted->kept->common && !hosted->heap.header->debug)
        *(uint64_t *)(hosted->contents.base + block_offset(block)) = HEADER_GUARDED;
}

struct block *block_hold(struct attachment *attachment, struct block *block)
{
    block = hold_find(attachment, block) ? block : quota_admit_hold(attachment, block);
    return block && hold_take(attachment, block) ? block : NULL;
}
