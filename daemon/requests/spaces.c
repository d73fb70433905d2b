/* Requests that make, find and end spaces, and change their owners. */
#include "daemon/requests/table.h"

#include "daemon/base/text.h"
#include "daemon/model/quota.h"

static bool space_describe(const struct space *space, Heapd__SpaceInfo *info)
{
    const struct space_identity *identity = space_identity(space);

    space_fill_info(space->page, space->exchange, info);
    info->system = (char *)identity->system;
    info->emulator = (char *)identity->emulator;
    info->content = (char *)identity->content;
    info->cpu = (char *)identity->cpu;
    info->big_endian = identity->byte_order != 0;
    info->heap_uid = space->hosted->kept->uid;
    return true;
}

static struct space *space_find_visible(const struct client *client, const Heapd__Path *path)
{
    uid_t uid = path->has_uid ? path->uid : client->user->uid;
    char name[NAME_SIZE];

    if (!text_accept_path(name, path->name, "a space's name"))
        return NULL;

    struct space *space = space_named(uid, name);
    if (space && hosted_heap_is_visible(space->hosted, client))
        return space;
    refuse(HEAPD__ERROR__NOT_FOUND, "user %u has no space \"%s\" that you may read", uid, name);
    return NULL;
}

static bool identity_text_accept(char *out, size_t room, ProtobufCBinaryData text, const char *what)
{
    if (text.len >= room || !guest_text_is_printable((const char *)text.data, text.len))
        return refuse(HEAPD__ERROR__INVALID,
                      "an identity's %s is at most %zu characters of printable ASCII", what,
                      room - 1);
    if (text.len)
        memcpy(out, text.data, text.len);
    return true;
}

static bool identity_accept(struct space_identity *identity, const Heapd__CreateSpace *create)
{
    *identity = (struct space_identity){.byte_order = create->big_endian != 0};
    return identity_text_accept(identity->system, sizeof(identity->system), create->system,
                                "system") &&
           identity_text_accept(identity->emulator, sizeof(identity->emulator), create->emulator,
                                "emulator") &&
           identity_text_accept(identity->content, sizeof(identity->content), create->content,
                                "content") &&
           identity_text_accept(identity->cpu, sizeof(identity->cpu), create->cpu, "cpu");
}

static bool heap_has_living_space(const struct hosted_heap *hosted)
{
    const struct space *space;

    LIST_FOREACH (space, &hosted->spaces, of_heap)
        if (!space->page->tenure.ended)
            break;
    return space;
}

static bool guest_lay_out(struct guest *guest, const Heapd__CreateSpace *create,
                          const struct hosted_heap *hosted)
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
        .has_pool_apart = create->may_be_compact && heap_has_living_space(hosted),
    };

    return guest_init(guest, &layout, error) || refuse(HEAPD__ERROR__INVALID, "%s", error);
}

bool handle_create_space(struct request *request)
{
    static struct guest guest;
    const Heapd__CreateSpace *create = request->message.create_space;
    struct space_identity identity;
    char name[NAME_SIZE];

    if (!text_accept_path(name, create->name, "a space's name") ||
        !identity_accept(&identity, create) ||
        !guest_lay_out(&guest, create, request->attachment->hosted))
        return false;

    struct space *space = space_new(request->attachment, name, &guest, &identity,
                                    create->ownerless ? NULL : request->client);
    if (!space)
        return false;
    space->page->tenure.keep = create->keep || create->ownerless;
    if (!create->ownerless)
        space_set_owner(space, request->attachment);
    return space_describe(space, &request->answer.space);
}

bool handle_find_space(struct request *request)
{
    const struct space *space = space_find_visible(request->client, request->message.find_space);

    return space && space_describe(space, &request->answer.space);
}

bool handle_destroy_space(struct request *request)
{
    const struct client *client = request->client;
    struct space *space = space_find_visible(client, request->message.destroy_space);

    if (!space)
        return false;
    if (!client_is_root(client) && client->user != space->user &&
        client->user != space->hosted->user)
        return refuse(HEAPD__ERROR__DENIED, "only user %u and root may destroy space \"%s\"",
                      space->user->uid, space->page->name);
    if (space_owner(space) && space_owner(space)->client != client)
        return space_refuse_owned(space, HEAPD__ERROR__BUSY, "end that first");
    space_end(space);
    return true;
}

bool handle_list_spaces(struct request *request)
{
    const struct client *client = request->client;
    Heapd__Spaces *list = &request->answer.spaces;
    const struct space *space;

    list->spaces = answer_memory(state.header->used_rows[TABLE_SPACES] * sizeof(void *));
    table_for_each (space, &spaces) {
        if (!space_has_name(space) ||
            !(client_sees_all(client) || hosted_heap_is_visible(space->hosted, client)))
            continue;

        Heapd__SpaceInfo *info = answer_memory(sizeof(*info));
        if (!info)
            return false;
        space_describe(space, info);
        list->spaces[list->n_spaces++] = info;
    }
    return true;
}

bool handle_map_space(struct request *request)
{
    return answer_descriptor(request, kept_file_share(&request->space->file, true));
}

bool handle_adopt_space(struct request *request)
{
    return space_adopt(request->space, request->attachment) &&
           space_describe(request->space, &request->answer.space);
}

bool handle_disown_space(struct request *request)
{
    space_disown(request->space);
    return true;
}

bool handle_watch_space(struct request *request)
{
    return answer_descriptor(
        request, watch_new(&request->space->watches, request->client, request->attachment, ""));
}

bool handle_get_commit(struct request *request)
{
    const struct space *space = request->space;
    Heapd__Commit *commit = &request->answer.commit;
    struct client *payer = space_owner(space) ? space_owner(space)->client : NULL;
    uint64_t rest = guest_bytes(room_under(space->page->budget, space_guest(space)->used));

    if (payer && payer == request->client)
        quota_make_room(payer, min_u64(rest, payer->quota));

    uint64_t room = payer ? quota_room(payer) : user_room(space->user);
    commit->used = guest_bytes(space_guest(space)->used);
    commit->limit = commit->used + min_u64(rest, guest_bytes(room / GUEST_PAGE_SIZE));
    return true;
}

bool handle_reserve_pool(struct request *request)
{
    return space_reserve_pool(request->space);
}

bool handle_announce(struct request *request)
{
    request->space->has_event = true;
    space_settle(request->space);
    return true;
}
