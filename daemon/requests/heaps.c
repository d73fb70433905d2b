/* Requests on whole heaps. */
#include "daemon/requests/table.h"

#include "daemon/base/text.h"
#include "daemon/model/decay.h"
#include "daemon/model/name.h"
#include "daemon/model/quota.h"
#include "daemon/model/teardown.h"

#include <sys/stat.h>

static bool hosted_heap_may_open(const struct hosted_heap *hosted, const struct client *client,
                                 const Heapd__Open *open)
{
    const struct kept_heap *kept = hosted->kept;

    if (open->loading || (open->create && open->exclusive))
        return refuse(HEAPD__ERROR__EXISTS, "heap \"%s\" exists already", kept->name);
    return hosted_heap_allows(hosted, client, open->read_only ? ACCESS_READ : ACCESS_WRITE) ||
           refuse(HEAPD__ERROR__DENIED,
                  "heap \"%s\" of user %u has mode %04o, so you may not %s it", kept->name,
                  kept->uid, kept->mode, open->read_only ? "read" : "write");
}

static struct hosted_heap *hosted_heap_create(const struct client *client, uid_t uid,
                                              const char *name, const Heapd__Open *open)
{
    if (uid != client->user->uid && !client_is_root(client)) {
        refuse(HEAPD__ERROR__DENIED, "you may not create a heap for user %u", uid);
        return NULL;
    }

    /* No heap is made for an attachment that cannot be. */
    struct user *user = user_get(uid);
    if (!user || !user_may_add(client->user, USER_ATTACHMENTS) ||
        !hosted_heap_admissible(user, open) || !quota_admit_user(user, COST_HEAP))
        return NULL;
    return hosted_heap_new(user, client->credentials.groups[0], name, open);
}

bool handle_open(struct request *request)
{
    const Heapd__Open *open = request->message.open;
    struct client *client = request->client;
    uid_t uid = open->has_uid ? open->uid : client->user->uid;
    char name[NAME_SIZE];

    if (!text_accept_path(name, open->name, "a heap's name"))
        return false;

    struct hosted_heap *hosted = hosted_heap_find(client, uid, name);
    if (hosted && !hosted_heap_may_open(hosted, client, open))
        return false;

    bool creates = !hosted && open->create;
    if (creates)
        hosted = hosted_heap_create(client, uid, name, open);
    if (!hosted)
        return false;

    struct attachment *attachment = attachment_open(client, hosted, open->read_only);
    if (!attachment) {
        if (creates)
            hosted_heap_unlink(hosted);
        return false;
    }
    request->answer.opened.heap = table_key(&attachments, attachment);
    request->answer.opened.reserved = hosted->contents.size;
    request->answer.opened.header_size = hosted->heap.header_size;
    request->answer.opened.debug = hosted->heap.header->debug != 0;
    request->answer.opened.common = hosted->kept->common != 0;
    request->answer.opened.instance = hosted->heap.header->seed;
    request->answer.opened.created = creates;
    return true;
}

bool handle_close(struct request *request)
{
    attachment_close(request->attachment);
    return true;
}

/* Takes back the making of a heap, unless anyone has begun to use it. */
bool handle_abandon(struct request *request)
{
    struct hosted_heap *hosted = request->attachment->hosted;

    if (hosted_heap_is_ruled_by(hosted, request->client) && hosted->openers.blocks == 1 &&
        !hosted->heap.live_blocks && LIST_EMPTY(&hosted->spaces))
        hosted_heap_unlink(hosted);
    return handle_close(request);
}

bool handle_map_heap(struct request *request)
{
    const struct attachment *attachment = request->attachment;
    const struct kept_file *contents = &attachment->hosted->contents;

    return (request->message.map_heap->may_be_short || kept_file_grow(contents, contents->size)) &&
           answer_descriptor(request, kept_file_share(contents, attachment->kept->read_only));
}

static struct hosted_heap *hosted_heap_find_to_rule(const struct client *client,
                                                    ProtobufCBinaryData text, bool has_uid,
                                                    uid_t uid)
{
    char name[NAME_SIZE];
    struct hosted_heap *hosted =
        text_accept_path(name, text, "a heap's name")
            ? hosted_heap_find(client, has_uid ? uid : client->user->uid, name)
            : NULL;

    if (!hosted || hosted_heap_is_ruled_by(hosted, client))
        return hosted;
    refuse(HEAPD__ERROR__DENIED, "only user %u and root may change or destroy heap \"%s\"",
           hosted->kept->uid, name);
    return NULL;
}

bool handle_destroy(struct request *request)
{
    const Heapd__Path *path = request->message.destroy;
    struct hosted_heap *hosted =
        hosted_heap_find_to_rule(request->client, path->name, path->has_uid, path->uid);
    const struct space *space;

    if (!hosted)
        return false;
    LIST_FOREACH (space, &hosted->spaces, of_heap)
        if (space_owner(space) && space_owner(space)->client != request->client)
            return space_refuse_owned(space, HEAPD__ERROR__BUSY, "end that first");
    hosted_heap_unlink(hosted);
    return true;
}

/* Whether anyone may read the heap after the change who could not before. */
static bool access_widens(const struct kept_heap *before, uint32_t mode, uint32_t gid)
{
    uint32_t readers = mode & (S_IRGRP | S_IROTH);

    return readers & ~before->mode || (gid != before->gid && readers);
}

bool handle_set_access(struct request *request)
{
    const Heapd__SetAccess *change = request->message.set_access;
    struct client *client = request->client;
    struct hosted_heap *hosted =
        hosted_heap_find_to_rule(client, change->name, change->has_uid, change->uid);

    if (!hosted)
        return false;
    if (change->change_case == HEAPD__SET_ACCESS__CHANGE__NOT_SET)
        return refuse(HEAPD__ERROR__INVALID, "set_access needs a mode or a group");

    bool sets_mode = change->change_case == HEAPD__SET_ACCESS__CHANGE_MODE;
    uint32_t mode = sets_mode ? change->mode : hosted->kept->mode;
    uint32_t gid = sets_mode ? hosted->kept->gid : change->gid;
    if (!mode_is_valid(mode))
        return false;
    if (!sets_mode && !client_is_root(client) && !credentials_have_group(&client->credentials, gid))
        return refuse(HEAPD__ERROR__DENIED, "you are not in group %u", gid);

    if (!request->was_postponed)
        client->scrub = (struct scrub){0};
    request->is_postponed =
        access_widens(hosted->kept, mode, gid) && !hosted_heap_scrub(hosted, &client->scrub);
    if (!request->is_postponed) {
        STATE_SET(hosted->kept->mode, mode);
        STATE_SET(hosted->kept->gid, gid);
    }
    return true;
}

bool handle_trim(struct request *request)
{
    return hosted_heap_trim(request->attachment->hosted);
}

bool handle_sweep(struct request *request)
{
    const Heapd__Sweep *sweep = request->message.sweep;
    struct hosted_heap *hosted = request->attachment->hosted;

    if (!LIST_EMPTY(&hosted->names) && !sweep->force && !sweep->dry_run)
        return refuse(
            HEAPD__ERROR__PUBLISHED,
            "heap \"%s\" has names, such as \"%s\", whose blocks may link to its orphans; "
            "force the sweep if they do not",
            hosted->kept->name, LIST_FIRST(&hosted->names)->kept->text);
    orphans_sweep(hosted, sweep, &request->answer.swept);
    return true;
}
