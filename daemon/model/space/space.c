#include "daemon/model/space/space.h"

#include "daemon/model/allocation.h"
#include "daemon/model/quota.h"
#include "daemon/model/space/area.h"
#include "daemon/model/space/backing.h"
#include "daemon/model/space/memory.h"
#include "daemon/model/space/restore.h"
#include "util/size.h"

/* What is always touched of a space's page, and what each fragment adds to its two maps. */
enum {
    COST_SPACE = 64 << 10,
    COST_FRAGMENT = 2 * (sizeof(struct guest_fragment) + sizeof(uint32_t))
};

struct table spaces = TABLE_INIT(TABLE_SPACES, struct kept_space, struct space);

/* ---- Names and rights ---- */

bool space_has_name(const struct space *space)
{
    return !space->page->tenure.ended && space->hosted->kept->name[0];
}

struct space *space_named(uid_t uid, const char *name)
{
    struct space *space;

    table_for_each (space, &spaces)
        if (space->user->uid == uid && space_has_name(space) &&
            strcmp(space->page->name, name) == 0)
            break;
    return space;
}

struct attachment *space_attachment(const struct space *space, const struct client *client)
{
    struct attachment *attachment;
    struct attachment *found = NULL;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->hosted == space->hosted && attachment->kept->phase == ATTACHMENT_OPEN &&
            (!found || found->kept->read_only))
            found = attachment;
    return found;
}

bool space_refuse_owned(const struct space *space, Heapd__Error error, const char *advice)
{
    const struct kept_client *owner = space_owner(space)->client->kept;

    return refuse(error, "space \"%s\" is owned by \"%s\" (pid %u); %s", space->page->name,
                  owner->label, owner->pid, advice);
}

bool space_refuse_halted(const struct space *space)
{
    return refuse(HEAPD__ERROR__BUSY, "a tool is saving or restoring space \"%s\"; try again",
                  space->page->name);
}

bool space_allows(const struct space *space, const struct attachment *attachment,
                  enum space_right right)
{
    const struct attachment *owner = space_owner(space);
    const char *name = space->page->name;

    if (right >= SPACE_MAY_READ && space->page->tenure.ended)
        return refuse(HEAPD__ERROR__ENDED, "space \"%s\" has ended", name);
    if (right >= SPACE_MAY_WRITE && attachment->kept->read_only)
        return refuse(HEAPD__ERROR__READ_ONLY, "space \"%s\" was opened for reading only", name);
    if (right >= SPACE_MAY_DRIVE && owner && owner != attachment)
        return space_refuse_owned(space, HEAPD__ERROR__NOT_OWNER, "only the owner may do this");
    if (right >= SPACE_MAY_OWN && !owner)
        return refuse(HEAPD__ERROR__NOT_OWNER, "space \"%s\" has no owner; adopt it first", name);
    return true;
}

/* ---- What a guest costs, and how a draft of it becomes the truth ---- */

/* Whether `payer`, or the user if that is NULL, can afford to go from one guest to another. A NULL
 * `from` is nothing. */
static bool guest_admit(struct user *user, struct client *payer, const struct guest *from,
                        const struct guest *to)
{
    uint64_t used = guest_bytes(room_under(to->used, from ? from->used : 0));
    uint64_t exempt = guest_bytes(room_under(to->exempt, from ? from->exempt : 0));
    uint64_t users_share = payer && payer->user != user ? exempt : exempt + used;

    return (!payer || !used || quota_admit(payer, used)) &&
           (!users_share || quota_admit_user(user, users_share));
}

void space_charge(struct space *space)
{
    struct attachment *owner = space_owner(space);
    struct user *user = space->user;
    uint64_t used = guest_bytes(space_guest(space)->used);
    uint64_t exempt = guest_bytes(space_guest(space)->exempt);

    charge_set(&space->charges.used, owner ? &owner->guests : &user->account, used, 0);
    charge_set(&space->charges.exempt, &user->account, exempt, 0);
    charge_set(&space->charges.unowned, &space->hosted->unowned_guests, exempt + (owner ? 0 : used),
               0);
    charge_set(&space->charges.in_heap, &space->hosted->usage, used + exempt, 0);
    user_add(user, USER_SPACES, &space->charges.record,
             COST_SPACE + (uint64_t)space->page->most_fragments * COST_FRAGMENT +
                 space->page->most_jobs * sizeof(struct space_access_list));
    user_spend(user, &space->charges.areas, areas_cost(space));
}

static void origins_settle(const struct guest *before, const struct guest *now)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &before->blocks[slot];
        struct space *origin = block->origin ? space_by_id(block->origin) : NULL;

        if (origin && !guest_imports(now, block->origin, block->origin_handle)) {
            origin->may_have_lost_importer = true;
            space_settle(origin);
        }
    }
}

/* Follows any commit that changed the guest or the owner. Safe to repeat. */
static void space_publish(void *subject)
{
    struct space *space = subject;
    struct guest_record *record = &space->page->guest;

    if (guest_read_begin(record) != record->accepted) {
        /* In this order, so that a reader who meets the zeros also finds that the map has moved. */
        guest_publish(record);
        backing_discard_lost(space);
        if (space->shares)
            origins_settle(guest_idle(record), guest_current(record));
        watches_notify(&space->watches, "");
    }
    space_find_code(space);
    space->shares = guest_shares(guest_current(record));
    space_charge(space);
}

static void draft_accept(struct space *space)
{
    struct space_file *page = space->page;
    const struct guest *draft = guest_idle(&page->guest);
    uint64_t exec_generation = page->guest.counters.exec_generation;

    if (draft->map.count > page->most_fragments)
        SPACE_SET(space, page->most_fragments, draft->map.count);
    guest_accept(&page->guest, &space->journal);
    space->code.is_stale |= exec_generation != page->guest.counters.exec_generation;
    after_commit(space_publish, space);
}

bool space_accept(struct space *space)
{
    const struct attachment *owner = space_owner(space);
    const struct guest *draft = guest_idle(&space->page->guest);
    uint64_t fragments = room_under(draft->map.count, space->page->most_fragments);

    if (!guest_admit(space->user, owner ? owner->client : NULL, space_guest(space), draft) ||
        (fragments && !user_may_spend(space->user, fragments * COST_FRAGMENT)))
        return false;
    draft_accept(space);
    return true;
}

static bool block_is_imported(const struct space *space, uint32_t handle)
{
    const struct space *other;

    LIST_FOREACH (other, &space->hosted->spaces, of_heap)
        if (guest_imports(space_guest(other), space->page->id, handle))
            return true;
    return false;
}

/* Ends the exports that no other space uses any more. Commits. Returns whether there were any. */
static bool space_collect_exports(struct space *space)
{
    struct guest *draft = NULL;

    if (!space->may_have_lost_importer)
        return false;
    space->may_have_lost_importer = false;
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &space_guest(space)->blocks[slot];

        if (!block->exported || block_is_imported(space, block->handle))
            continue;
        draft = draft ? draft : space_draft(space);
        guest_block_set_exported(draft, block->handle, false);
    }
    if (!draft)
        return false;
    guest_finish(draft);
    draft_accept(space);
    state_commit();
    return true;
}

/* ---- Lifetime ---- */

static void space_link(struct space *space, struct user *user)
{
    space->journal = (struct journal_file){state.journal.journal, space->file.base,
                                           JOURNAL_SPACE | table_key(&spaces, space)};
    space->hosted = table_find(&hosted_heaps, space->kept->heap);
    space->user = user;
    space->memory = space->hosted->contents.base + space->page->extent_offset;
    space->exchange = space_exchange(space->page, space->memory);
    space->code.is_stale = true;
    LIST_INSERT_HEAD(&space->hosted->spaces, space, of_heap);
    space_charge(space);
}

static void space_release_page(void *subject)
{
    kept_file_destroy(&((struct space *)subject)->file);
}

static bool extent_empty(const struct space *space, uint64_t offset)
{
    return backing_discard(space, offset, block_size(heap_covering(&space->hosted->heap, offset)));
}

static void extent_free(const struct space *space, uint64_t offset)
{
    heap_free(&space->hosted->heap, heap_covering(&space->hosted->heap, offset));
    hosted_heap_note_use(space->hosted);
}

bool space_free_extent(struct space *space, uint64_t offset)
{
    bool is_empty = extent_empty(space, offset);

    if (is_empty)
        extent_free(space, offset);
    return is_empty;
}

/* The extent that holds the exchange. */
static uint64_t main_extent(const struct space *space)
{
    return space_is_compact(space) ? space->page->exchange_offset : space->page->extent_offset;
}

void space_remove(struct space *space)
{
    const struct guest *guest = space_guest(space);

    jobs_for_each (job, space)
        if (job_has_extent(job))
            extent_free(space, space_area_offset(job->area));
    if (guest->has_pool_apart && guest->pool_apart.end)
        extent_free(space, guest_bytes(guest->pool_apart.first));
    extent_free(space, main_extent(space));
    LIST_REMOVE(space, of_heap);
    watches_close_list(&space->watches);
    chore_cancel(&space->chore);
    table_remove(&spaces, space);
    after_commit(space_release_page, space);
    state_commit();
}

/* A tool that has not ended its halt may yet write to an extent, so the space must wait for it. */
static bool space_is_finished(const struct space *space)
{
    jobs_for_each (job, space)
        if (job_is_halt(job) && (job->stage == JOB_HOLDING || job->count))
            return false;
    return space->page->tenure.ended && !space->shares && !space_is_halted(space) &&
           !exchange_is_taken(space);
}

static bool space_step(struct chore *chore)
{
    struct space *space = CONTAINER_OF(chore, struct space, chore);
    struct hosted_heap *hosted = space->hosted;

    if (space_collect_exports(space))
        space_signal(space);

    bool is_restored = restore_advance_by_daemon(space);
    bool is_tidy = areas_release(space) && backing_discard_litter(space);
    space_advance_jobs(space);
    if (!is_restored || !is_tidy || !space_is_finished(space))
        return is_restored && is_tidy;
    if (!extent_empty(space, main_extent(space)))
        return false;
    space_remove(space);
    hosted_heap_settle(hosted);
    return true;
}

void space_settle(struct space *space)
{
    chore_queue(&space->chore, space_step);
}

void space_set_owner(struct space *space, const struct attachment *owner)
{
    struct space_tenure tenure = space->page->tenure;

    tenure.owner = owner ? owner->client->kept->serial : 0;
    tenure.owner_pid = owner ? owner->client->kept->pid : 0;
    tenure.changes += owner || space->kept->owner;
    SPACE_SET(space, space->page->tenure, tenure);
    space_drop_owners_work(space);
    STATE_SET(space->kept->owner, owner ? attachment_id(owner) : 0);
    space->has_event = true;
    after_commit(space_publish, space);
    space_settle(space);
}

bool space_adopt(struct space *space, const struct attachment *owner)
{
    if (space_owner(space))
        return space_refuse_owned(space, HEAPD__ERROR__BUSY,
                                  "only an ownerless one can be adopted");
    halts_lapse(space);
    if (space_is_halted(space))
        return space_refuse_halted(space);

    /* The pages change hands, so the user must not be asked to pay for them twice. */
    CHARGES_END(space->charges);
    bool admitted = guest_admit(space->user, owner->client, NULL, space_guest(space));
    space_charge(space);
    if (admitted)
        space_set_owner(space, owner);
    return admitted;
}

void space_end_guest(struct space *space)
{
    guest_end(space_draft(space));
    draft_accept(space);
}

void space_end(struct space *space)
{
    /* Other spaces may share what a restore has half copied, so that is finished first. */
    if (!space->page->staged.copier)
        space_end_guest(space);
    SPACE_SET(space, space->page->tenure.ended, true);
    space_set_owner(space, NULL);
}

void space_disown(struct space *space)
{
    if (space->page->tenure.keep)
        space_set_owner(space, NULL);
    else
        space_end(space);
}

void spaces_release(struct attachment *attachment)
{
    struct space *space;

    LIST_FOREACH (space, &attachment->hosted->spaces, of_heap) {
        space_drop_jobs(space, attachment);
        if (space_owner(space) == attachment)
            space_disown(space);
        state_commit();
    }
}

bool space_discard_unused(struct space *space)
{
    space->warm.is_unwanted = true;
    if (!space->litter.is_due)
        backing_note_litter(space);
    return backing_discard_litter(space) && areas_release(space);
}

bool spaces_restore(void)
{
    struct space *space;

    if (!table_open(&spaces))
        return false;
    table_for_each (space, &spaces) {
        if (!kept_file_claim(&space->file, "guest", table_key(&spaces, space)))
            return false;
        space->page = (struct space_file *)space->file.base;

        struct user *user = user_get(space->page->uid);
        if (!user)
            return false;
        space_link(space, user);
    }
    return true;
}

void spaces_recover(void)
{
    struct space *space;

    table_for_each (space, &spaces) {
        guest_recover(&space->page->guest);
        space_publish(space);
        SPACE_SET(space, space->page->tenure.has_areas, true);
        state_commit();
        space->may_have_lost_importer = space->shares;
        space->warm.is_unwanted = true;
        backing_note_litter(space);
        /* The last daemon may have written bytes that it did not live to list. */
        space->page->write_count += SPACE_WRITE_HISTORY;
        space_signal(space);
    }
    table_for_each (space, &spaces)
        space_advance_jobs(space);
}

static bool space_admissible(struct user *user, const char *name, const struct guest *guest,
                             struct client *payer)
{
    const struct space *other = space_named(user->uid, name);
    uint64_t budget = guest_bytes(guest->budget);

    if (other && space_owner(other))
        return space_refuse_owned(other, HEAPD__ERROR__EXISTS,
                                  "choose another name, or ask for a unique one");
    if (other)
        return refuse(HEAPD__ERROR__EXISTS,
                      "space \"%s\" exists, with no owner; adopt it or destroy it", name);
    if (payer && guest_profile(guest)->kernel && guest->budget > 64 * GUEST_MIB &&
        budget > payer->quota)
        return refuse(HEAPD__ERROR__QUOTA,
                      "a budget of %s is above the client's quota of %s; ask for a higher quota "
                      "when connecting",
                      size_format(budget).text, size_format(payer->quota).text);
    return user_may_add(user, USER_SPACES) && guest_admit(user, payer, NULL, guest);
}

static const struct block *extent_new(struct hosted_heap *hosted, uint64_t size)
{
    const struct block *extent = block_new_extent(hosted, size);

    if (!extent)
        refuse(HEAPD__ERROR__HEAP_FULL,
               "the space needs a gap of %s in heap \"%s\", which reserves %s; use a heap with a "
               "larger reservation, or a smaller budget",
               size_format(size).text, hosted->kept->name, size_format(hosted->contents.size).text);
    return extent;
}

static bool space_take_extent(struct space *space, struct hosted_heap *hosted,
                              const struct guest *guest)
{
    bool is_compact = guest->has_pool_apart;
    const struct block *extent =
        extent_new(hosted, is_compact ? offsetof(struct space_exchange, staged_state)
                                      : space_extent_size(guest->profile, guest->budget));

    if (!extent)
        return false;
    space->page = (struct space_file *)space->file.base;
    space->page->format = is_compact ? SPACE_COMPACT_FORMAT : SPACE_FORMAT;
    *(is_compact ? &space->page->exchange_offset : &space->page->extent_offset) =
        block_offset(extent);
    return true;
}

bool space_reserve_pool(struct space *space)
{
    const struct guest *guest = space_guest(space);
    uint32_t count = guest_pool(guest_profile(guest), guest->budget).end;

    if (guest_own_pool(guest).end)
        return true;

    const struct block *extent = extent_new(space->hosted, guest_bytes(count));
    if (!extent)
        return false;

    uint32_t first = (uint32_t)(block_offset(extent) / GUEST_PAGE_SIZE);
    space_draft(space)->pool_apart = (struct guest_window){first, first + count};
    draft_accept(space);
    state_commit();
    return true;
}

const struct space_identity *space_identity(const struct space *space)
{
    static const struct space_identity unknown;

    return space->file.size < sizeof(struct space_file) ? &unknown : &space->page->identity;
}

struct space *space_new(const struct attachment *attachment, const char name[NAME_SIZE],
                        const struct guest *guest, const struct space_identity *identity,
                        struct client *payer)
{
    struct hosted_heap *hosted = attachment->hosted;
    struct user *user = attachment->client->user;
    struct space *space = space_admissible(user, name, guest, payer) ? table_add(&spaces) : NULL;

    if (!space)
        return NULL;
    space->kept->heap = table_index(&hosted_heaps, hosted);
    if (!kept_file_create(&space->file, "guest", table_key(&spaces, space),
                          sizeof(struct space_file)) ||
        !space_take_extent(space, hosted, guest)) {
        kept_file_destroy(&space->file);
        table_remove(&spaces, space);
        return NULL;
    }

    struct space_file *page = space->page;
    page->identity = *identity;
    page->tenure.has_areas = true;
    page->id = table_key(&spaces, space);
    page->profile = guest->profile;
    page->budget = guest->budget;
    page->uid = user->uid;
    page->heap = hosted->kept->serial;
    memcpy(page->name, name, NAME_SIZE);
    memcpy(page->heap_name, hosted->kept->name, NAME_SIZE);
    guest_copy(&page->guest.copies[0], guest);
    space_link(space, user);
    space_find_code(space);
    guest_fill_system_pages(guest, space->memory);
    return space;
}
