/* One row for each attachment that holds a block, chained from the block's record. */
#include "daemon/hold.h"

#include "daemon/blocks.h"
#include "daemon/quota.h"
#include "daemon/request.h"
#include "util/size.h"

#include <inttypes.h>

struct kept_hold {
    uint32_t serial;
    uint32_t attachment;
    block_id block;
    uint64_t count;
};

struct hold {
    struct kept_hold *kept;
    struct attachment *attachment;
    uint32_t next;    /* of the block */
    uint64_t pledged; /* the block's size, while another client pays for it */
    LIST_ENTRY(hold) link;
};

static struct table holds = TABLE_INIT(TABLE_HOLDS, struct kept_hold, struct hold);

static struct hold *hold_at(uint32_t index)
{
    return index ? (struct hold *)holds.live + index : NULL;
}

struct hold *hold_find(const struct attachment *attachment, const struct block *block)
{
    struct hold *hold = hold_at(block->first_hold);

    while (hold && hold->attachment != attachment)
        hold = hold_at(hold->next);
    return hold;
}

uint32_t holds_count(const struct block *block)
{
    uint32_t count = 0;

    for (const struct hold *hold = hold_at(block->first_hold); hold; hold = hold_at(hold->next))
        count++;
    return count;
}

static uint64_t pledge_for(const struct attachment *attachment, const struct block *block)
{
    const struct attachment *owner = attachment_of(block);

    return owner && owner->client != attachment->client ? block_size(block) : 0;
}

static void hold_link(struct hold *hold)
{
    struct attachment *attachment = table_find(&attachments, hold->kept->attachment);
    struct block *block = heap_block(&attachment->region->heap, hold->kept->block);

    hold->attachment = attachment;
    hold->next = block->first_hold;
    block->first_hold = table_index(&holds, hold);
    LIST_INSERT_HEAD(&attachment->holds, hold, link);

    hold->pledged = pledge_for(attachment, block);
    attachment->client->pledged += hold->pledged;
    attachment->held += block_size(block);
    attachment->client->user->holds++;
    user_spend(attachment->client->user, COST_BLOCK);
    if (block->flags & BLOCK_FREED)
        account_charge(&attachment->debts, block_size(block), 1);
}

bool holds_restore(void)
{
    struct hold *hold;

    if (!table_open(&holds))
        return false;
    table_for_each (hold, &holds)
        hold_link(hold);
    return true;
}

static void hold_end(struct hold *hold)
{
    struct attachment *attachment = hold->attachment;
    struct block *block = heap_block(&attachment->region->heap, hold->kept->block);
    uint32_t *link = &block->first_hold;

    while (hold_at(*link) != hold)
        link = &hold_at(*link)->next;
    *link = hold->next;
    LIST_REMOVE(hold, link);
    table_remove(&holds, hold);

    attachment->client->pledged -= hold->pledged;
    attachment->held -= block_size(block);
    attachment->client->user->holds--;
    user_unspend(attachment->client->user, COST_BLOCK);
    if (!(block->flags & BLOCK_FREED))
        return;
    account_refund(&attachment->debts, block_size(block), 1);
    if (!block->first_hold)
        block_free(attachment->region, block);
}

bool hold_end_any(struct attachment *attachment)
{
    struct hold *hold = LIST_FIRST(&attachment->holds);

    if (hold)
        hold_end(hold);
    return hold;
}

void holds_take_over(struct region *region, struct block *block)
{
    heap_set_flags(&region->heap, block, BLOCK_SHARED | BLOCK_FREED);
    heap_set_owner(&region->heap, block, 0);
    for (struct hold *hold = hold_at(block->first_hold); hold; hold = hold_at(hold->next)) {
        hold->attachment->client->pledged -= hold->pledged;
        hold->pledged = 0;
        account_charge(&hold->attachment->debts, block_size(block), 1);
    }
}

/* Making room drains the queues, which might free the very block, so it is found again. */
static struct block *hold_admit(struct attachment *attachment, struct block *block)
{
    struct client *client = attachment->client;
    uint64_t pledge = pledge_for(attachment, block);
    uint64_t ref = block_ref(block);

    if (!user_may_add(client->user, client->user->holds, state.header->config.limits.holds,
                      "holds"))
        return NULL;
    if (!pledge || quota_room(client) >= client->pledged + pledge)
        return block;
    if (quota_make_room(client, client->pledged + pledge))
        return target_find(attachment, (struct target){.ref = ref});
    refuse(HEAPD__ERROR__QUOTA,
           "a holder pays for a block once it is freed, and this client could not pay %" PRIu64
           " bytes (%s): its quota is %s, it uses %s and holds %s",
           pledge, size_format(pledge).text, size_format(client->quota).text,
           size_format(client->account.bytes).text, size_format(client->pledged).text);
    return NULL;
}

bool hold_answer(struct request *request, struct attachment *attachment, struct block *block)
{
    struct hold *hold = block ? hold_find(attachment, block) : NULL;

    if (hold) {
        STATE_SET(hold->kept->count, hold->kept->count + 1);
        return block_answer(request, block);
    }
    block = block ? hold_admit(attachment, block) : NULL;
    hold = block ? table_add(&holds) : NULL;
    if (!hold)
        return false;
    hold->kept->attachment = attachment_id(attachment);
    hold->kept->block = heap_block_id(&attachment->region->heap, block);
    hold->kept->count = 1;
    hold_link(hold);
    return block_answer(request, block);
}

bool handle_hold(struct request *request, const Heapd__Target *target)
{
    struct attachment *attachment = attachment_find(request, target->heap, ACCESS_READ);

    return attachment &&
           hold_answer(request, attachment, target_find(attachment, TARGET_OF(target)));
}

bool handle_release(struct request *request, const Heapd__Target *target)
{
    const struct attachment *attachment = attachment_find(request, target->heap, ACCESS_READ);

    if (!attachment)
        return false;

    const struct block *block = heap_find(&attachment->region->heap, target->ref);
    struct hold *hold = block ? hold_find(attachment, block) : NULL;
    if (!hold)
        return refuse(HEAPD__ERROR__NOT_HELD, "this client has no hold on ref 0x%016" PRIx64,
                      target->ref);
    if (hold->kept->count > 1)
        STATE_SET(hold->kept->count, hold->kept->count - 1);
    else
        hold_end(hold);
    return true;
}
