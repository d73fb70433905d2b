/* Requests that pass a hold from one client to another. An offered block has been freed, so it ends
 * with its last hold or offer, however their clients end. */
#include "daemon/requests/table.h"

#include "daemon/model/allocation.h"
#include "daemon/model/hold.h"

#include <inttypes.h>

static struct block *freed_block_held(struct attachment *attachment, struct target target)
{
    const struct heap *heap = &attachment->hosted->heap;
    struct block *block = NULL;

    if (!target.by_offset)
        block = heap_find(heap, target.ref);
    else if (heap_find_at(heap, target.offset, &block) != HEAP_OK)
        return NULL;
    return block && block->state == BLOCK_LIVE && block->flags & BLOCK_FREED &&
                   hold_find(attachment, block)
               ? block
               : NULL;
}

static struct block *block_hold_and_free(struct attachment *attachment, struct target target)
{
    struct block *block =
        attachment_find(attachment->client, table_key(&attachments, attachment), ACCESS_WRITE)
            ? target_find_to_change(attachment, target)
            : NULL;

    block = block ? block_hold(attachment, block) : NULL;
    if (block)
        block_free(attachment->hosted, block);
    return block;
}

bool handle_offer(struct request *request)
{
    struct attachment *attachment = request->attachment;
    struct target target = TARGET_OF(request->message.offer);
    struct block *block = freed_block_held(attachment, target);

    if (!block)
        block = block_hold_and_free(attachment, target);
    return block && offer_make(hold_find(attachment, block)) && answer_block(request, block);
}

bool handle_claim(struct request *request)
{
    struct attachment *attachment = request->attachment;
    struct user *user = attachment->client->user;
    uint64_t ref = request->message.claim->ref;
    struct block *block = heap_find(&attachment->hosted->heap, ref);
    struct hold *offer = block ? offer_find(block) : NULL;

    if (!offer)
        return refuse(HEAPD__ERROR__STALE,
                      "ref 0x%016" PRIx64 " is not on offer in heap \"%s\": it has been claimed, "
                      "or whoever offered it was ended first",
                      ref, attachment->hosted->kept->name);
    /* A user that pays for the block already needs no room for it. */
    if (offer_maker(offer) == user
            ? !user_may_add(user, USER_HOLDS) || !hold_take(attachment, block)
            : !block_hold(attachment, block))
        return false;
    offer_use(offer);
    return answer_block(request, block);
}

bool handle_leave_offers(struct request *request)
{
    STATE_SET(request->attachment->kept->leaves_offers, true);
    return true;
}
