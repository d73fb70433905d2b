#include "daemon/model/teardown.h"

#include "daemon/model/block.h"
#include "daemon/model/estate.h"
#include "daemon/model/footprint.h"
#include "daemon/model/hold.h"
#include "daemon/model/hooks.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/recall.h"
#include "daemon/model/name.h"
#include "daemon/model/queue/upkeep.h"
#include "daemon/model/site.h"
#include "daemon/model/space/space.h"
#include "daemon/model/survey.h"
#include "util/size.h"

enum {
    SWEEP_STEP = 1 << 16
};

static void client_release(void *subject)
{
    struct client *client = subject;

    if (client->kept->reply.size)
        state_discard_reply(table_index(&clients, client));
    if (client->socket >= 0)
        store_forget("client", table_key(&clients, client));
    hooks.hang_up(client);
}

void client_end(struct client *client)
{
    struct attachment *attachment;

    client_log(client, LOG_DEBUG, "ended with %s charged",
               size_format(client_charged(client)).text);
    STATE_SET(client->kept->ended, true);
    STATE_SET(client->kept->since_ms, now_ms());
    attachments_for_each (attachment, client, of_client) {
        if (attachment->lease)
            lease_stop(attachment->lease);
        attachment_close(attachment);
    }
    client_leave_user(client);
    survey_drop(client);
    credentials_deinit(&client->credentials);
    after_commit(client_release, client);
    client_settle(client);
}

void client_depart(struct client *client)
{
    struct attachment *attachment;

    LIST_FOREACH (attachment, &client->attachments, of_client) {
        spaces_release(attachment);
        queues_release_soon(attachment);
    }
}

/* The block at the cursor may be freed or moved between slices. Then the walk starts again. */
static struct block *reclaim_position(const struct attachment *attachment)
{
    const struct heap *heap = &attachment->hosted->heap;
    struct block *block = attachment->reclaim_cursor < heap->header->records
                              ? heap_block(heap, attachment->reclaim_cursor)
                              : NULL;

    if (block && block->state == BLOCK_LIVE && attachment_of(block) == attachment)
        return block;
    return heap_block(heap, attachment_owner(attachment)->first);
}

/* Ends a closing attachment's lease and holds, and frees its unshared blocks. False if the slice
 * ran out. */
static bool reclaim_attachment(struct attachment *attachment)
{
    struct hosted_heap *hosted = attachment->hosted;

    if (attachment->lease && !lease_end(attachment->lease))
        return false;
    while (hold_end_any(attachment)) {
        state_commit();
        if (slice_is_over())
            return false;
    }
    for (struct block *block = reclaim_position(attachment); block;
         block = heap_block(&hosted->heap, attachment->reclaim_cursor)) {
        attachment->reclaim_cursor = block->next;
        if (!(block->flags & BLOCK_SHARED)) {
            block_free(hosted, block);
            state_commit();
        }
        if (attachment->reclaim_cursor && slice_is_over())
            return false;
    }
    return true;
}

static bool attachment_end(struct chore *chore)
{
    struct attachment *attachment = CONTAINER_OF(chore, struct attachment, chore);

    if (attachment->kept->phase == ATTACHMENT_CLOSING) {
        if (attachment->client->survey && attachment->client->survey->phase == SURVEY_COPYING)
            survey_drop(attachment->client);
        spaces_release(attachment);
        if (!queues_release(attachment) || !reclaim_attachment(attachment))
            return false;
        attachment_finish_closing(attachment);
        hosted_heap_weigh(attachment->hosted, attachment->client->user);
        /* Decay also finds the pages that the client touched outside any block. */
        hosted_heap_note_use(attachment->hosted);
    }
    if (!estate_inherit(attachment))
        return false;
    hosted_heap_settle(attachment->hosted);
    if (attachment_is_empty(attachment))
        attachment_remove(attachment);
    return true;
}

/* False if the slice ran out. */
static bool offers_end_in(struct hosted_heap *hosted)
{
    struct attachment *attachment;

    LIST_FOREACH (attachment, &hosted->closed_attachments, of_heap) {
        while (offers_end_any(attachment, NULL)) {
            state_commit();
            if (slice_is_over())
                return false;
        }
    }
    return true;
}

/* Whoever keeps a destroyed heap open pays for all that the others left in it: the present payer if
 * they are one of those, or else any. */
static void hosted_heap_bill_keeper(struct hosted_heap *hosted)
{
    struct user *keeper = NULL;
    struct attachment *attachment;
    struct space *space;
    struct name *name;
    struct site *site;

    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (keeper != hosted->payer)
            keeper = attachment->client->user;
    hosted_heap_bill(hosted, keeper);
    LIST_FOREACH (attachment, &hosted->closed_attachments, of_heap) {
        account_move(&attachment_owner(attachment)->account, &keeper->account);
        user_add(keeper, USER_ATTACHMENTS, &attachment->charges.record, COST_RECORD);
        user_spend(keeper, &attachment->charges.fragments, attachment->charges.fragments.bytes);
    }
    LIST_FOREACH (name, &hosted->names, link)
        user_add(keeper, USER_NAMES, &name->charges.record, COST_RECORD);
    queues_bill(hosted, keeper);
    LIST_FOREACH (site, &hosted->sites, link)
        user_add(keeper, USER_SITES, &site->charges, COST_RECORD);
    LIST_FOREACH (space, &hosted->spaces, of_heap) {
        if (!space_owner(space))
            space->user = keeper;
        space_charge(space);
    }
}

/* Removes one of the things that a heap which is ending still has. False if it has none. */
static bool hosted_heap_remove_any(struct hosted_heap *hosted)
{
    if (!LIST_EMPTY(&hosted->spaces))
        space_remove(LIST_FIRST(&hosted->spaces));
    else if (!LIST_EMPTY(&hosted->names))
        name_remove(LIST_FIRST(&hosted->names));
    else if (!LIST_EMPTY(&hosted->sites))
        site_remove(LIST_FIRST(&hosted->sites));
    else
        return false;
    return true;
}

static bool hosted_heap_end(struct chore *chore)
{
    struct hosted_heap *hosted = CONTAINER_OF(chore, struct hosted_heap, ending);

    if (!hosted_heap_is_due(hosted)) {
        if (hosted_heap_is_destroyed(hosted))
            hosted_heap_bill_keeper(hosted);
        return true;
    }
    hosted_heap_unlink(hosted);
    state_commit();
    /* Closing a file with gigabytes in it would stall the loop, so it is emptied in slices first.
     */
    if (!offers_end_in(hosted) || !queues_remove_all(hosted) ||
        !hosted_heap_discard_from(hosted, 0))
        return false;
    while (hosted_heap_remove_any(hosted)) {
        state_commit();
        if (slice_is_over())
            return false;
    }
    /* The records still name these as owners, so they go in the same commit as the heap. */
    while (!LIST_EMPTY(&hosted->closed_attachments))
        attachment_remove(LIST_FIRST(&hosted->closed_attachments));
    hosted_heap_remove(hosted);
    return true;
}

static void sweep_attachment(struct attachment *attachment, Heapd__Swept *swept)
{
    struct hosted_heap *hosted = attachment->hosted;

    /* A damaged queue may lose track of messages, which can be swept once the queues have gone. */
    unsigned owned = BLOCK_PUBLISHED | (LIST_EMPTY(&hosted->queues) ? 0 : BLOCK_QUEUED);

    for (uint64_t freed = 0; !swept->more && offers_end_any(attachment, &freed);) {
        swept->bytes += freed;
        swept->blocks += freed > 0;
        swept->more = slice_is_over();
        state_commit();
    }
    for (struct block *block = heap_block(&hosted->heap, attachment_owner(attachment)->first),
                      *next;
         block && !swept->more; block = next) {
        next = heap_block(&hosted->heap, block->next);
        if (block->state != BLOCK_LIVE || block->flags & owned)
            continue;
        swept->bytes += block_size(block);
        swept->more = ++swept->blocks == SWEEP_STEP;
        block_free(hosted, block);
    }
}

static bool has_old_orphans(const struct attachment *attachment, uint64_t age_ms)
{
    const struct kept_client *creator = attachment->client->kept;

    return attachment_has_orphans(attachment) && now_ms() - creator->since_ms >= age_ms;
}

void orphans_sweep(struct hosted_heap *hosted, const Heapd__Sweep *sweep, Heapd__Swept *swept)
{
    struct attachment *attachment;

    swept->more = !leases_drain_heap(hosted);
    slice_begin();
    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        swept->more |= has_old_orphans(attachment, sweep->age_ms);
    LIST_FOREACH (attachment, &hosted->closed_attachments, of_heap) {
        if (swept->more || !has_old_orphans(attachment, sweep->age_ms))
            continue;
        if (sweep->dry_run) {
            swept->blocks += attachment_unowned(attachment).blocks;
            swept->bytes += attachment_unowned(attachment).bytes;
        } else {
            sweep_attachment(attachment, swept);
        }
    }
}

void teardown_init(void)
{
    hooks.end_attachment = attachment_end;
    hooks.end_heap = hosted_heap_end;
}
