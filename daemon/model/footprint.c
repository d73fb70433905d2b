#include "daemon/model/footprint.h"

#include "daemon/model/attachment.h"

enum {
    /* Fragments are shared out again when they have changed by COST_HEAP, and by this part. */
    FRAGMENT_TOLERANCE = 16,
    /* Waiting pages may take a user this part past the cap. */
    CAP_TOLERANCE = 8,
};

/* Each block needs a page or two however small it is, so the shares go by number and not by size.
 */
static void fragments_share_out(struct hosted_heap *hosted, uint64_t fragments)
{
    struct attachment *attachment;
    uint64_t blocks = 1;

    attachments_for_each (attachment, hosted, of_heap)
        blocks += attachment_owner(attachment)->account.blocks;
    attachments_for_each (attachment, hosted, of_heap)
        user_spend(attachment_payer(attachment), &attachment->charges.fragments,
                   fragments / blocks * attachment_owner(attachment)->account.blocks);
    hosted->charged_fragments = fragments;
}

bool hosted_heap_discard_unused(struct hosted_heap *hosted)
{
    heap_drain_buckets(&hosted->heap, true);
    /* Pages may be discarded only once their blocks are free for good. */
    state_commit();
    if (!heap_discard_free(&hosted->heap, true) ||
        !hosted_heap_discard_from(hosted, hosted->heap.header->committed))
        return false;
    hosted->heap.released_bytes = 0;
    CHARGES_END(hosted->charges.waiting);
    return true;
}

static bool hosted_heap_shed(struct chore *chore)
{
    return hosted_heap_discard_unused(CONTAINER_OF(chore, struct hosted_heap, shedding));
}

static void user_shed_waiting(const struct user *user)
{
    struct hosted_heap *hosted;

    table_for_each (hosted, &hosted_heaps) {
        if (hosted->charges.waiting.account != &user->waiting)
            continue;
        CHARGES_END(hosted->charges.waiting);
        heap_discard_restart(&hosted->heap);
        chore_queue(&hosted->shedding, hosted_heap_shed);
    }
}

void hosted_heap_weigh(struct hosted_heap *hosted, struct user *actor)
{
    struct heap *heap = &hosted->heap;
    uint64_t fragments = heap->free_bytes - heap->free_page_bytes;
    uint64_t change = room_under(fragments, hosted->charged_fragments) +
                      room_under(hosted->charged_fragments, fragments);

    if (change > COST_HEAP && change > fragments / FRAGMENT_TOLERANCE)
        fragments_share_out(hosted, fragments);
    if (heap->released_bytes < COST_HEAP)
        return;

    uint64_t waiting = min_u64(hosted->charges.waiting.bytes + heap->released_bytes,
                               heap->free_page_bytes + heap->cached_bytes);
    heap->released_bytes = 0;
    charge_set(&hosted->charges.waiting, &actor->waiting, waiting, 0);
    if (actor->waiting.bytes >
        room_under(actor->cap, user_spent(actor)) + actor->cap / CAP_TOLERANCE)
        user_shed_waiting(actor);
}
