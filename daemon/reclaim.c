/* Freeing what clients leave behind. */
#include "daemon/reclaim.h"

#include "daemon/blocks.h"
#include "daemon/hold.h"
#include "daemon/lease.h"
#include "daemon/request.h"

enum {
    SWEEP_STEP = 1 << 16
};

/* The block at the cursor may be freed or moved between slices. Then the walk starts again. */
static struct block *reclaim_position(const struct attachment *attachment)
{
    const struct heap *heap = &attachment->region->heap;
    struct block *block = attachment->reclaim_cursor < heap->header->records
                              ? heap_block(heap, attachment->reclaim_cursor)
                              : NULL;

    if (block && block->state == BLOCK_LIVE && attachment_of(block) == attachment)
        return block;
    return heap_block(heap, attachment_owner(attachment)->first);
}

bool reclaim_attachment(struct attachment *attachment)
{
    struct region *region = attachment->region;

    if (attachment->lease && !lease_end(attachment->lease))
        return false;
    while (hold_end_any(attachment)) {
        state_commit();
        if (slice_is_over())
            return false;
    }
    for (struct block *block = reclaim_position(attachment); block;
         block = heap_block(&region->heap, attachment->reclaim_cursor)) {
        attachment->reclaim_cursor = block->next;
        if (!(block->flags & BLOCK_SHARED)) {
            block_free(region, block);
            state_commit();
        }
        if (attachment->reclaim_cursor && slice_is_over())
            return false;
    }
    return true;
}

static void sweep_attachment(struct attachment *attachment, Heapd__Swept *swept)
{
    struct region *region = attachment->region;

    for (struct block *block = heap_block(&region->heap, attachment_owner(attachment)->first),
                      *next;
         block && !swept->more; block = next) {
        next = heap_block(&region->heap, block->next);
        if (block->state != BLOCK_LIVE || block->flags & BLOCK_PUBLISHED)
            continue;
        swept->bytes += block_size(block);
        swept->more = ++swept->blocks == SWEEP_STEP;
        block_free(region, block);
    }
}

bool handle_sweep(struct request *request, const Heapd__Sweep *sweep)
{
    const struct attachment *own = attachment_find(request, sweep->heap, ACCESS_WRITE);
    Heapd__Swept swept = HEAPD__SWEPT__INIT;
    struct attachment *attachment;

    if (!own)
        return false;
    leases_drain_region(own->region);
    LIST_FOREACH (attachment, &own->region->attachments, of_region) {
        const struct kept_client *creator = attachment->client->kept;

        if (!creator->ended || now_ms() - creator->since_ms < sweep->age_ms)
            continue;
        if (attachment->kept->phase == ATTACHMENT_CLOSED)
            sweep_attachment(attachment, &swept);
        else
            swept.more = true;
    }
    return request_answer(request, HEAPD__REPLY__BODY_SWEPT, &swept.base);
}
