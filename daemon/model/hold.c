/* One row for each attachment that holds a block, chained from the block's record. */
#include "daemon/model/hold.h"

#include "daemon/model/block.h"

struct hold {
    struct kept_hold *kept;
    struct attachment *attachment;
    uint32_t next; /* of the block */
    LIST_ENTRY(hold) link;
    struct {
        struct charge record, held;
        struct charge client; /* a pledge, which becomes a debt when the block is freed */
        struct charge user;   /* on only one of a user's holds of the block */
        struct charge daemon; /* on only one hold of a block that was freed */
    } charges;
};

static struct table holds = TABLE_INIT(TABLE_HOLDS, struct kept_hold, struct hold);

static struct hold *hold_at(uint32_t index)
{
    return index ? (struct hold *)holds.live + index : NULL;
}

static struct hold *row_find(const struct attachment *attachment, const struct block *block)
{
    struct hold *hold = hold_at(block->first_hold);

    while (hold && hold->attachment != attachment)
        hold = hold_at(hold->next);
    return hold;
}

struct hold *hold_find(const struct attachment *attachment, const struct block *block)
{
    struct hold *hold = row_find(attachment, block);

    return hold && hold->kept->count ? hold : NULL;
}

uint32_t holds_count(const struct block *block)
{
    uint32_t count = 0;

    for (const struct hold *hold = hold_at(block->first_hold); hold; hold = hold_at(hold->next))
        count++;
    return count;
}

owner_id holds_first_holder(const struct block *block)
{
    const struct attachment *first = NULL;

    for (const struct hold *hold = hold_at(block->first_hold); hold; hold = hold_at(hold->next))
        if (!first || hold->attachment->client->kept->serial < first->client->kept->serial)
            first = hold->attachment;
    return first ? attachment_id(first) : 0;
}

/* Any of the user's holds of the block, or NULL. */
static struct hold *hold_of_user(const struct user *user, const struct block *block)
{
    struct hold *hold = hold_at(block->first_hold);

    while (hold && hold->attachment->client->user != user)
        hold = hold_at(hold->next);
    return hold;
}

uint64_t hold_client_cost(const struct attachment *attachment, const struct block *block)
{
    const struct attachment *owner = attachment_of(block);

    return owner && owner->client != attachment->client ? block_size(block) : 0;
}

uint64_t hold_user_cost(const struct user *user, const struct block *block)
{
    const struct attachment *owner = attachment_of(block);

    return (owner && owner->client->user == user) || hold_of_user(user, block) ? 0
                                                                               : block_size(block);
}

static void hold_charge_client(struct hold *hold, const struct block *block)
{
    struct attachment *attachment = hold->attachment;

    if (block->flags & BLOCK_FREED)
        charge_set(&hold->charges.client, &attachment->debts, block_size(block), 1);
    else
        charge_set(&hold->charges.client, &attachment->client->pledged,
                   hold_client_cost(attachment, block), 0);
}

/* Makes one of the user's holds of the block carry the user's charge. NULL is fine. */
static void hold_charge_user(struct hold *hold, const struct block *block)
{
    if (hold)
        charge_set(&hold->charges.user, &hold->attachment->client->user->held, block_size(block),
                   0);
}

static void holds_charge_daemon(const struct block *block)
{
    charge_set(&hold_at(block->first_hold)->charges.daemon, &everyone.account, block_size(block),
               1);
}

static void hold_enlist(struct hold *hold)
{
    struct hold_list *list =
        hold->kept->count ? &hold->attachment->holds : &hold->attachment->offers;

    LIST_INSERT_HEAD(list, hold, link);
}

static void hold_link(struct hold *hold)
{
    struct attachment *attachment = table_find(&attachments, hold->kept->attachment);
    struct block *block = heap_block(&attachment->hosted->heap, hold->kept->block);
    bool is_first = !block->first_hold;

    hold->attachment = attachment;
    if (hold_user_cost(attachment->client->user, block))
        hold_charge_user(hold, block);
    hold->next = block->first_hold;
    block->first_hold = table_index(&holds, hold);
    hold_enlist(hold);
    user_add(attachment->client->user, USER_HOLDS, &hold->charges.record, COST_HOLD);
    charge_set(&hold->charges.held, &attachment->held, block_size(block), 1);
    hold_charge_client(hold, block);
    if (is_first && block->flags & BLOCK_FREED)
        holds_charge_daemon(block);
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
    struct hosted_heap *hosted = hold->attachment->hosted;
    struct block *block = heap_block(&hosted->heap, hold->kept->block);
    uint32_t *link = &block->first_hold;

    while (hold_at(*link) != hold)
        link = &hold_at(*link)->next;
    *link = hold->next;
    LIST_REMOVE(hold, link);
    if (hold->charges.user.account)
        hold_charge_user(hold_of_user(hold->attachment->client->user, block), block);
    if (hold->charges.daemon.account && block->first_hold)
        holds_charge_daemon(block);
    table_remove(&holds, hold);
    if (block->flags & BLOCK_FREED && !block->first_hold)
        block_free(hosted, block);
}

static void hold_set(struct hold *hold, uint64_t count, uint32_t offers)
{
    if (!count && !offers) {
        hold_end(hold);
        return;
    }
    STATE_SET(hold->kept->count, count);
    STATE_SET(hold->kept->offers, offers);
    LIST_REMOVE(hold, link);
    hold_enlist(hold);
}

bool hold_take(struct attachment *attachment, struct block *block)
{
    struct hold *hold = row_find(attachment, block);

    if (hold) {
        hold_set(hold, hold->kept->count + 1, hold->kept->offers);
        return true;
    }
    hold = table_add(&holds);
    if (!hold)
        return false;
    hold->kept->attachment = attachment_id(attachment);
    hold->kept->block = heap_block_id(&attachment->hosted->heap, block);
    hold->kept->count = 1;
    hold_link(hold);
    return true;
}

void hold_release(struct hold *hold)
{
    hold_set(hold, hold->kept->count - 1, hold->kept->offers);
}

bool hold_end_any(struct attachment *attachment)
{
    struct hold *hold = LIST_FIRST(&attachment->holds);

    if (hold)
        hold_set(hold, 0, hold->kept->offers);
    return hold || (!attachment->kept->leaves_offers && offers_end_any(attachment, NULL));
}

bool offer_make(struct hold *hold)
{
    if (hold->kept->offers == UINT32_MAX)
        return refuse(HEAPD__ERROR__LIMIT, "the block has %u offers, which is the limit",
                      UINT32_MAX);
    hold_set(hold, hold->kept->count, hold->kept->offers + 1);
    return true;
}

struct hold *offer_find(const struct block *block)
{
    struct hold *hold = hold_at(block->first_hold);

    while (hold && !hold->kept->offers)
        hold = hold_at(hold->next);
    return hold;
}

const struct user *offer_maker(const struct hold *hold)
{
    return hold->attachment->client->user;
}

static void offers_set(struct hold *hold, uint32_t offers)
{
    struct attachment *attachment = hold->attachment;

    hold_set(hold, hold->kept->count, offers);
    attachment_settle(attachment);
}

void offer_use(struct hold *hold)
{
    offers_set(hold, hold->kept->offers - 1);
}

bool offers_end_any(struct attachment *attachment, uint64_t *freed)
{
    struct hold *hold = LIST_FIRST(&attachment->offers);

    if (!hold)
        return false;

    const struct block *block = heap_block(&attachment->hosted->heap, hold->kept->block);
    if (freed)
        *freed = hold_at(block->first_hold) == hold && !hold->next ? block_size(block) : 0;
    offers_set(hold, 0);
    return true;
}

void holds_take_over(struct hosted_heap *hosted, struct block *block)
{
    /* The owner's user has been paying for it as a block, and the others as holders. */
    hold_charge_user(hold_of_user(attachment_of(block)->client->user, block), block);
    heap_set_flags(&hosted->heap, block,
                   (block->flags & ~(unsigned)BLOCK_PUBLISHED) | BLOCK_SHARED | BLOCK_FREED);
    heap_set_owner(&hosted->heap, block, 0);
    holds_charge_daemon(block);
    for (struct hold *hold = hold_at(block->first_hold); hold; hold = hold_at(hold->next))
        hold_charge_client(hold, block);
}
