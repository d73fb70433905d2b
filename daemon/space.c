/* Making, restoring and ending spaces. */
#include "daemon/space.h"

#include "daemon/blocks.h"
#include "daemon/reclaim.h"
#include "daemon/request.h"
#include "daemon/text.h"
#include "util/size.h"

struct table spaces = TABLE_INIT(TABLE_SPACES, struct kept_space, struct space);

static uint32_t space_journal_id(const struct space *space)
{
    return JOURNAL_SPACE | table_key(&spaces, space);
}

static void space_bind_page(struct space *space)
{
    space->page = (struct space_file *)space->file.base;
    space->journal =
        (struct journal_file){state.journal.journal, space->file.base, space_journal_id(space)};
}

static void space_link(struct space *space, struct user *user)
{
    space->region = table_find(&regions, space->kept->region);
    space->user = user;
    space->memory = space->region->contents.base + space->page->extent_offset;
    LIST_INSERT_HEAD(&space->region->spaces, space, of_region);
    space->region->pins++;
    user->spaces++;
    space_charge(space);
}

static void space_remove(struct space *space)
{
    struct region *region = space->region;
    struct block *extent = heap_covering(&region->heap, space->page->extent_offset);

    kept_file_discard(&region->contents, block_offset(extent), block_size(extent));
    heap_free(&region->heap, extent);
    table_remove(&spaces, space);
    state_commit();

    space_refund(space);
    space->user->spaces--;
    region->pins--;
    LIST_REMOVE(space, of_region);
    watches_close_list(&space->watches);
    chore_cancel(&space->chore);
    kept_file_destroy(&space->file);
    decay_schedule(region);
}

static bool space_step(struct chore *chore)
{
    struct space *space = CONTAINER_OF(chore, struct space, chore);
    struct region *region = space->region;

    if (space_collect_exports(space))
        space_signal(space);
    space_run_jobs(space);
    if (space->page->tenure.ended && !space->shares && !space_is_frozen(space)) {
        space_remove(space);
        region_settle(region);
    }
    return true;
}

void space_settle(struct space *space)
{
    chore_queue(&space->chore, space_step);
}

void space_end(struct space *space)
{
    guest_end(space_draft(space));
    space_accept(space);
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

    LIST_FOREACH (space, &attachment->region->spaces, of_region) {
        space_drop_jobs(space, attachment);
        if (space_owner(space) == attachment)
            space_disown(space);
        state_commit();
        space_publish(space);
    }
}

void spaces_forget_all(struct region *region)
{
    while (!LIST_EMPTY(&region->spaces))
        space_remove(LIST_FIRST(&region->spaces));
}

bool spaces_claim(void)
{
    struct space *space;

    if (!table_open(&spaces))
        return false;
    table_for_each (space, &spaces) {
        if (!journalled_file_claim(&space->file, space_journal_id(space)))
            return false;
        space_bind_page(space);
    }
    return true;
}

bool spaces_restore(void)
{
    struct space *space;

    table_for_each (space, &spaces) {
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
        space_publish(space);
        guest_backing_beyond(NULL, space_guest(space), space_discard, space);
        space_signal(space);
    }
    table_for_each (space, &spaces) {
        space_run_jobs(space);
        space_settle(space);
    }
}

static bool guest_lay_out(struct guest *guest, const Heapd__CreateSpace *create)
{
    char error[GUEST_ERROR_SIZE];
    struct guest_layout layout = {
        .profile = (uint32_t)create->profile,
        .budget_size = create->budget,
        .new_linear = create->new_linear,
        .text = {create->text_address, create->text_size},
        .rodata = {create->rodata_address, create->rodata_size},
        .data = {create->data_address, create->data_size},
        .bss_size = create->bss_size,
        .stack_size = create->stack_size,
    };

    return guest_init(guest, &layout, error) || refuse(HEAPD__ERROR__INVALID, "%s", error);
}

static bool space_admissible(struct client *client, const char *name, const struct guest *guest,
                             bool ownerless)
{
    struct user *user = client->user;
    const struct space *other = space_named(user->uid, name);
    uint64_t budget = guest_bytes(guest->budget);

    if (other && space_owner(other))
        return space_refuse_owned(other, HEAPD__ERROR__EXISTS,
                                  "choose another name, or ask for a unique one");
    if (other)
        return refuse(HEAPD__ERROR__EXISTS,
                      "space \"%s\" exists, with no owner; adopt it or destroy it", name);
    if (!ownerless && guest_profile(guest)->kernel && guest->budget > 64 * GUEST_MIB &&
        budget > client->quota)
        return refuse(HEAPD__ERROR__QUOTA,
                      "a budget of %s is above the client's quota of %s; ask for a higher quota "
                      "when connecting",
                      size_format(budget).text, size_format(client->quota).text);
    return user_may_add(user, user->spaces, state.header->config.limits.spaces, "spaces") &&
           guest_admit(user, ownerless ? NULL : client, NULL, guest);
}

static bool space_take_extent(struct space *space, struct region *region, const struct guest *guest)
{
    uint64_t size = space_extent_size(guest->profile, guest->budget);
    const struct block *extent = block_new_extent(region, size);

    if (!extent)
        return refuse(HEAPD__ERROR__HEAP_FULL,
                      "the space needs a gap of %s in heap \"%s\", which reserves %s; use a heap "
                      "with a larger reservation",
                      size_format(size).text, region->kept->name,
                      size_format(region->contents.size).text);
    space_bind_page(space);
    space->page->extent_offset = block_offset(extent);
    return true;
}

static struct space *space_new(const struct attachment *attachment, const char name[NAME_SIZE],
                               const struct guest *guest)
{
    struct region *region = attachment->region;
    struct space *space = table_add(&spaces);

    if (!space)
        return NULL;
    space->kept->region = table_index(&regions, region);
    if (!kept_file_create(&space->file, "guest", table_key(&spaces, space),
                          sizeof(struct space_file)) ||
        !space_take_extent(space, region, guest)) {
        kept_file_destroy(&space->file);
        table_remove(&spaces, space);
        return NULL;
    }

    struct space_file *page = space->page;
    page->format = SPACE_FORMAT;
    page->id = table_key(&spaces, space);
    page->profile = guest->profile;
    page->budget = guest->budget;
    page->uid = attachment->client->user->uid;
    page->heap = region->kept->serial;
    memcpy(page->name, name, NAME_SIZE);
    memcpy(page->heap_name, region->kept->name, NAME_SIZE);
    guest_copy(&page->guest.copies[0], guest);
    space_link(space, attachment->client->user);
    guest_fill_system_pages(guest, space->memory);
    return space;
}

bool handle_create_space(struct request *request, const Heapd__CreateSpace *create)
{
    static struct guest guest;
    const struct attachment *attachment = attachment_find(request, create->heap, ACCESS_WRITE);
    char name[NAME_SIZE];

    if (!attachment || !text_accept_path(name, create->name, "a space's name") ||
        !guest_lay_out(&guest, create) ||
        !space_admissible(request->client, name, &guest, create->ownerless))
        return false;

    struct space *space = space_new(attachment, name, &guest);
    if (!space)
        return false;
    space->page->tenure.keep = create->keep || create->ownerless;
    if (!create->ownerless)
        space_set_owner(space, attachment);
    return space_answer_info(request, space);
}
