/* Finding a region by name, and who may do what to it. To a client that may not read it, a region
 * looks exactly like one that does not exist. */
#include "daemon/region_access.h"

#include "daemon/request.h"
#include "daemon/space.h"
#include "daemon/text.h"

enum {
    MODE_BITS = 0777
};

bool mode_is_valid(uint32_t mode)
{
    return mode <= MODE_BITS ||
           refuse(HEAPD__ERROR__INVALID, "mode %#o has bits beyond %#o", mode, MODE_BITS);
}

static bool region_is_ruled_by(const struct region *region, const struct client *client)
{
    return client_is_root(client) || client->user == region->user;
}

static bool region_allows(const struct region *region, const struct client *client,
                          enum access access)
{
    const struct kept_region *kept = region->kept;
    unsigned wanted = access | ACCESS_READ;
    unsigned shift = client->user == region->user                              ? 6
                     : credentials_have_group(&client->credentials, kept->gid) ? 3
                                                                               : 0;

    return client_is_root(client) || (kept->mode >> shift & wanted) == wanted;
}

bool region_is_visible(const struct region *region, const struct client *client)
{
    return region_is_ruled_by(region, client) || region_allows(region, client, ACCESS_READ);
}

static struct region *region_find(uid_t uid, const char *name)
{
    struct region *region;

    table_for_each (region, &regions)
        if (region->kept->uid == uid && strcmp(region->kept->name, name) == 0)
            break;
    return region;
}

static struct region *region_find_visible(const struct client *client, uid_t uid, const char *name)
{
    struct region *region = region_find(uid, name);

    if (region && region_is_visible(region, client))
        return region;
    if (uid == client->user->uid)
        refuse(HEAPD__ERROR__NOT_FOUND, "there is no heap \"%s\"; create it first", name);
    else
        refuse(HEAPD__ERROR__NOT_FOUND, "user %u has no heap \"%s\" that you may read", uid, name);
    return NULL;
}

static bool region_may_open(const struct region *region, const struct client *client,
                            const Heapd__Open *open)
{
    const struct kept_region *kept = region->kept;

    if (open->create && open->exclusive)
        return refuse(HEAPD__ERROR__EXISTS, "heap \"%s\" exists already", kept->name);
    return region_allows(region, client, open->read_only ? ACCESS_READ : ACCESS_WRITE) ||
           refuse(HEAPD__ERROR__DENIED,
                  "heap \"%s\" of user %u has mode %04o, so you may not %s it", kept->name,
                  kept->uid, kept->mode, open->read_only ? "read" : "write");
}

struct region *region_open(struct client *client, const Heapd__Open *open)
{
    uid_t uid = open->has_uid ? open->uid : client->user->uid;
    char name[NAME_SIZE];

    if (!text_accept_path(name, open->name, "a heap's name"))
        return NULL;

    struct region *region = region_find_visible(client, uid, name);
    if (region)
        return region_may_open(region, client, open) ? region : NULL;
    if (!open->create)
        return NULL;
    if (uid == client->user->uid || client_is_root(client))
        return region_new(client, uid, name, open);
    refuse(HEAPD__ERROR__DENIED, "you may not create a heap for user %u", uid);
    return NULL;
}

static struct region *region_find_to_rule(const struct client *client, ProtobufCBinaryData text,
                                          bool has_uid, uid_t uid)
{
    char name[NAME_SIZE];
    struct region *region =
        text_accept_path(name, text, "a heap's name")
            ? region_find_visible(client, has_uid ? uid : client->user->uid, name)
            : NULL;

    if (!region || region_is_ruled_by(region, client))
        return region;
    refuse(HEAPD__ERROR__DENIED, "only user %u and root may change or destroy heap \"%s\"",
           region->kept->uid, name);
    return NULL;
}

bool handle_destroy(struct request *request, const Heapd__Path *path)
{
    struct region *region =
        region_find_to_rule(request->client, path->name, path->has_uid, path->uid);
    const struct space *space;

    if (!region)
        return false;
    LIST_FOREACH (space, &region->spaces, of_region)
        if (space_owner(space) && space_owner(space)->client != request->client)
            return space_refuse_owned(space, HEAPD__ERROR__BUSY, "end that first");
    region_unlink(region);
    return true;
}

bool handle_set_access(struct request *request, const Heapd__SetAccess *change)
{
    const struct client *client = request->client;
    struct region *region = region_find_to_rule(client, change->name, change->has_uid, change->uid);

    if (!region)
        return false;
    switch (change->change_case) {
    case HEAPD__SET_ACCESS__CHANGE_MODE:
        if (!mode_is_valid(change->mode))
            return false;
        STATE_SET(region->kept->mode, change->mode);
        return true;
    case HEAPD__SET_ACCESS__CHANGE_GID:
        if (!client_is_root(client) && !credentials_have_group(&client->credentials, change->gid))
            return refuse(HEAPD__ERROR__DENIED, "you are not in group %u", change->gid);
        STATE_SET(region->kept->gid, change->gid);
        return true;
    default:
        return refuse(HEAPD__ERROR__INVALID, "set_access needs a mode or a group");
    }
}
