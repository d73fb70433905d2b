/* Finding spaces, and who may do what to them. The mode of a heap governs its spaces: a client
 * reaches a space through its attachment to the heap. */
#include "daemon/space.h"

#include "daemon/inspect.h"
#include "daemon/request.h"
#include "daemon/text.h"

#include <stdlib.h>

static bool space_has_name(const struct space *space)
{
    return !space->page->tenure.ended && space->region->kept->name[0];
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

static struct space *space_find_visible(const struct client *client, const Heapd__Path *path)
{
    uid_t uid = path->has_uid ? path->uid : client->user->uid;
    char name[NAME_SIZE];

    if (!text_accept_path(name, path->name, "a space's name"))
        return NULL;

    struct space *space = space_named(uid, name);
    if (space && region_is_visible(space->region, client))
        return space;
    refuse(HEAPD__ERROR__NOT_FOUND, "user %u has no space \"%s\" that you may read", uid, name);
    return NULL;
}

/* The one with the most access. */
static struct attachment *client_attachment(const struct client *client,
                                            const struct region *region)
{
    struct attachment *attachment;
    struct attachment *found = NULL;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->region == region && attachment->kept->phase == ATTACHMENT_OPEN &&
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

bool space_refuse_frozen(const struct space *space)
{
    return refuse(HEAPD__ERROR__BUSY, "a tool is saving or restoring space \"%s\"; try again",
                  space->page->name);
}

static bool use_has_right(struct space_use use, enum space_right right)
{
    const struct attachment *owner = space_owner(use.space);
    const char *name = use.space->page->name;

    if (right >= SPACE_MAY_READ && use.space->page->tenure.ended)
        return refuse(HEAPD__ERROR__ENDED, "space \"%s\" has ended", name);
    if (right >= SPACE_MAY_WRITE && use.attachment->kept->read_only)
        return refuse(HEAPD__ERROR__READ_ONLY, "space \"%s\" was opened for reading only", name);
    if (right >= SPACE_MAY_DRIVE && owner && owner != use.attachment)
        return space_refuse_owned(use.space, HEAPD__ERROR__NOT_OWNER, "only the owner may do this");
    if (right >= SPACE_MAY_OWN && !owner)
        return refuse(HEAPD__ERROR__NOT_OWNER, "space \"%s\" has no owner; adopt it first", name);
    return true;
}

struct space_use space_use(const struct request *request, uint32_t id, enum space_right right)
{
    struct space *space = space_by_id(id);
    struct space_use use = {space,
                            space ? client_attachment(request->client, space->region) : NULL};

    if (!use.attachment)
        refuse(HEAPD__ERROR__ENDED,
               "space %u has ended, or is in no heap that this client has open", id);
    else if (use_has_right(use, right))
        return use;
    return (struct space_use){0};
}

void space_set_owner(struct space *space, const struct attachment *owner)
{
    struct space_tenure tenure = space->page->tenure;

    tenure.owner = owner ? owner->client->kept->serial : 0;
    tenure.owner_pid = owner ? owner->client->kept->pid : 0;
    tenure.changes += owner || space->kept->owner;
    SPACE_SET(space, space->page->tenure, tenure);
    STATE_SET(space->kept->owner, owner ? attachment_id(owner) : 0);
    space->has_event = true;
    space_settle(space);
}

static void space_describe(const struct space *space, Heapd__SpaceInfo *info)
{
    space_fill_info(space->page, space_exchange(space->page, space->memory), info);
    info->heap_uid = space->region->kept->uid;
}

bool space_answer_info(struct request *request, struct space *space)
{
    Heapd__SpaceInfo info;

    space_describe(space, &info);

    bool answered = request_answer(request, HEAPD__REPLY__BODY_SPACE, &info.base);
    space_publish(space);
    return answered;
}

bool handle_find_space(struct request *request, const Heapd__Path *path)
{
    struct space *space = space_find_visible(request->client, path);

    return space && space_answer_info(request, space);
}

bool space_answer_empty(struct request *request, struct space *space)
{
    bool answered = request_answer(request, HEAPD__REPLY__BODY__NOT_SET, NULL);

    space_publish(space);
    return answered;
}

bool handle_destroy_space(struct request *request, const Heapd__Path *path)
{
    const struct client *client = request->client;
    struct space *space = space_find_visible(client, path);

    if (!space)
        return false;
    if (!client_is_root(client) && client->user != space->user &&
        client->user != space->region->user)
        return refuse(HEAPD__ERROR__DENIED, "only user %u and root may destroy space \"%s\"",
                      space->user->uid, space->page->name);
    if (space_owner(space) && space_owner(space)->client != client)
        return space_refuse_owned(space, HEAPD__ERROR__BUSY, "end that first");
    space_end(space);
    return space_answer_empty(request, space);
}

static bool spaces_answer(struct request *request, Heapd__SpaceInfo *infos,
                          Heapd__SpaceInfo **pointers)
{
    const struct client *client = request->client;
    Heapd__Spaces list = HEAPD__SPACES__INIT;
    const struct space *space;

    list.spaces = pointers;
    table_for_each (space, &spaces) {
        if (space_has_name(space) &&
            (client_sees_all(client) || region_is_visible(space->region, client))) {
            space_describe(space, infos);
            pointers[list.n_spaces++] = infos++;
        }
    }
    return request_answer(request, HEAPD__REPLY__BODY_SPACES, &list.base);
}

bool handle_list_spaces(struct request *request)
{
    size_t most = state.header->used_rows[TABLE_SPACES] + 1;
    Heapd__SpaceInfo *infos = calloc(most, sizeof(*infos));
    Heapd__SpaceInfo **pointers = calloc(most, sizeof(Heapd__SpaceInfo *));
    bool answered = infos && pointers ? spaces_answer(request, infos, pointers)
                                      : refuse_errno("list the spaces");

    free(pointers);
    free(infos);
    return answered;
}

bool handle_map_space(struct request *request, const Heapd__Space *message)
{
    const struct space *space = space_use(request, message->space, SPACE_MAY_READ).space;

    return space && request_attach(request, kept_file_share(&space->file, true));
}

bool handle_adopt_space(struct request *request, const Heapd__Space *message)
{
    struct space_use use = space_use(request, message->space, SPACE_MAY_WRITE);
    struct space *space = use.space;

    if (!space)
        return false;
    if (space_owner(space))
        return space_refuse_owned(space, HEAPD__ERROR__BUSY,
                                  "only an ownerless one can be adopted");
    if (space_is_frozen(space))
        return space_refuse_frozen(space);

    /* The pages change hands, so the user must not be asked to pay for them twice. */
    space_refund(space);
    if (!guest_admit(space->user, request->client, NULL, space_guest(space))) {
        space_charge(space);
        return false;
    }
    space_set_owner(space, use.attachment);
    return space_answer_info(request, space);
}

bool handle_disown_space(struct request *request, const Heapd__Space *message)
{
    struct space *space = space_use(request, message->space, SPACE_MAY_OWN).space;

    if (!space)
        return false;
    space_disown(space);
    return space_answer_empty(request, space);
}

bool handle_watch_space(struct request *request, const Heapd__Space *message)
{
    static const char every_topic[NAME_SIZE];
    struct space_use use = space_use(request, message->space, SPACE_MAY_READ);

    return use.space && watch_answer(request, &use.space->watches, use.attachment, every_topic);
}
