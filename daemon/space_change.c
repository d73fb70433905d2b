/* What a guest costs, and how a draft of it becomes the truth. */
#include "daemon/space.h"

#include "daemon/quota.h"
#include "daemon/request.h"

/* What is always touched of a space's page, and what each fragment adds to its two maps. */
enum {
    COST_SPACE = 64 << 10,
    COST_FRAGMENT = 2 * (sizeof(struct guest_fragment) + sizeof(uint32_t))
};

bool guest_admit(struct user *user, struct client *payer, const struct guest *from,
                 const struct guest *to)
{
    uint64_t used = guest_bytes(room_under(to->used, from ? from->used : 0));
    uint64_t exempt = guest_bytes(room_under(to->exempt, from ? from->exempt : 0));
    uint64_t users_share = payer && payer->user != user ? exempt : exempt + used;

    return (!payer || !used || quota_admit(payer, used)) &&
           (!users_share || quota_admit_user(user, users_share));
}

bool space_admit(struct space *space)
{
    const struct attachment *owner = space_owner(space);
    const struct guest *draft = guest_idle(&space->page->guest);
    uint64_t fragments = room_under(draft->map.count, space->page->most_fragments);

    return guest_admit(space->user, owner ? owner->client : NULL, space_guest(space), draft) &&
           (!fragments || user_may_spend(space->user, fragments * COST_FRAGMENT));
}

void space_refund(struct space *space)
{
    struct space_charges *charges = &space->charges;

    account_refund(charges->payer, charges->used, 0);
    account_refund(&space->user->account, charges->exempt, 0);
    user_unspend(space->user, charges->overhead);
    space->region->unowned_guest_bytes -=
        charges->exempt + (charges->payer == &space->user->account ? charges->used : 0);
    *charges = (struct space_charges){0};
}

void space_charge(struct space *space)
{
    struct attachment *owner = space_owner(space);
    struct space_charges charges = {
        .payer = owner ? &owner->guests : &space->user->account,
        .used = guest_bytes(space_guest(space)->used),
        .exempt = guest_bytes(space_guest(space)->exempt),
        .overhead = COST_SPACE + (uint64_t)space->page->most_fragments * COST_FRAGMENT +
                    space->page->most_jobs * sizeof(struct space_batch),
    };

    space_refund(space);
    account_charge(charges.payer, charges.used, 0);
    account_charge(&space->user->account, charges.exempt, 0);
    user_spend(space->user, charges.overhead);
    space->region->unowned_guest_bytes += charges.exempt + (owner ? 0 : charges.used);
    space->charges = charges;
}

void space_discard(void *context, uint32_t first, uint32_t count)
{
    const struct space *space = context;

    kept_file_discard(&space->region->contents, space->page->extent_offset + guest_bytes(first),
                      guest_bytes(count));
}

void space_accept(struct space *space)
{
    struct space_file *page = space->page;
    const struct guest *draft = guest_idle(&page->guest);

    /* They were emptied when they were freed, but a stale pointer may have written there since. */
    guest_backing_beyond(draft, space_guest(space), space_discard, space);
    if (draft->map.count > page->most_fragments)
        SPACE_SET(space, page->most_fragments, draft->map.count);
    guest_accept(&page->guest, &space->journal);
}

static bool guest_shares(const struct guest *guest)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++)
        if (guest->blocks[slot].exported || guest->blocks[slot].origin)
            return true;
    return false;
}

static void origins_settle(const struct guest *before, const struct guest *now)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &before->blocks[slot];
        struct space *origin = block->origin ? space_by_id(block->origin) : NULL;

        if (origin && !guest_imports(now, block->origin, block->origin_handle))
            space_settle(origin);
    }
}

void space_publish(struct space *space)
{
    struct guest_record *record = &space->page->guest;

    if (guest_read_begin(record) != record->accepted) {
        /* In this order, so that a reader who meets the zeros also finds that the map has moved. */
        guest_publish(record);
        guest_backing_beyond(guest_idle(record), guest_current(record), space_discard, space);
        if (space->shares)
            origins_settle(guest_idle(record), guest_current(record));
        watches_notify(&space->watches, "");
    }
    space->shares = guest_shares(guest_current(record));
    space_charge(space);
}

static bool block_is_imported(const struct space *space, uint32_t handle)
{
    const struct space *other;

    LIST_FOREACH (other, &space->region->spaces, of_region)
        if (guest_imports(space_guest(other), space->page->id, handle))
            return true;
    return false;
}

bool space_collect_exports(struct space *space)
{
    struct guest *draft = NULL;

    for (uint32_t slot = 0; space->shares && slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &space_guest(space)->blocks[slot];

        if (!block->exported || block_is_imported(space, block->handle))
            continue;
        draft = draft ? draft : space_draft(space);
        guest_block_set_exported(draft, block->handle, false);
    }
    if (!draft)
        return false;
    guest_finish(draft);
    space_accept(space);
    state_commit();
    space_publish(space);
    return true;
}

bool handle_get_commit(struct request *request, const Heapd__Space *message)
{
    const struct space *space = space_use(request, message->space, SPACE_MAY_READ).space;
    Heapd__Commit commit = HEAPD__COMMIT__INIT;

    if (!space)
        return false;

    struct client *payer = space_owner(space) ? space_owner(space)->client : NULL;
    uint64_t rest = guest_bytes(room_under(space->page->budget, space_guest(space)->used));
    if (payer && payer == request->client)
        quota_make_room(payer, min_u64(rest, payer->quota));

    uint64_t room = payer ? quota_room(payer) : user_room(space->user);
    commit.used = guest_bytes(space_guest(space)->used);
    commit.limit = commit.used + min_u64(rest, guest_bytes(room / GUEST_PAGE_SIZE));
    return request_answer(request, HEAPD__REPLY__BODY_COMMIT, &commit.base);
}
