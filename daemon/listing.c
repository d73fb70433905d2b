/* The listing: users, clients, heaps and attachments, as far as the caller may see them. */
#include "daemon/inspect.h"

#include "daemon/lease.h"
#include "daemon/request.h"

/* Clients that have ended are without number, so a listing stops here. Its totals stay exact. */
enum {
    MAX_LISTED = 1 << 15,
    ROW_ROOM = 256
};

struct listing {
    const struct client *caller;
    bool sees_all;
    struct arena arena;
    Heapd__Listing message;
};

bool client_sees_all(const struct client *client)
{
    return client_is_root(client) ||
           credentials_have_group(&client->credentials, state.header->config.monitor_gid);
}

static void *listing_take(struct listing *listing, size_t size)
{
    return listing->arena.allocator.alloc(&listing->arena, size);
}

static void *listing_message(struct listing *listing, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = listing_take(listing, descriptor->sizeof_message);

    protobuf_c_message_init(descriptor, message);
    return message;
}

static Heapd__Usage *usage_new(struct listing *listing)
{
    return listing_message(listing, &heapd__usage__descriptor);
}

static void usage_add(Heapd__Usage *usage, const struct attachment *attachment)
{
    const struct account *account = &attachment_owner(attachment)->account;

    usage->charged += account->bytes + attachment->debts.bytes + attachment->guests.bytes;
    usage->blocks += account->blocks + attachment->debts.blocks;
    usage->held += attachment->held;
    if (attachment->client->kept->ended)
        usage->orphaned += account->bytes - attachment->published;
}

static bool listing_shows_user(const struct listing *listing, const struct user *user)
{
    return listing->sees_all || user == listing->caller->user;
}

static void listing_add_user(struct listing *listing, struct user *user)
{
    Heapd__UserInfo *info = listing_message(listing, &heapd__user_info__descriptor);

    info->uid = user->uid;
    info->clients = (uint32_t)user->clients;
    info->cap = user->cap;
    info->overhead = accounts_spent(&user->account, &user->overhead) - user->account.bytes;
    info->usage = usage_new(listing);
    info->usage->charged = user->account.bytes;
    info->usage->blocks = user->account.blocks;
    user->listed = (uint32_t)listing->message.n_users;
    listing->message.users[listing->message.n_users++] = info;
}

static void listing_add_client(struct listing *listing, const struct client *client)
{
    const struct kept_client *kept = client->kept;
    Heapd__Usage *total = listing->message.users[client->user->listed]->usage;
    Heapd__Usage usage = HEAPD__USAGE__INIT;
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        usage_add(&usage, attachment);
    usage.charged = client->account.bytes;
    total->held += usage.held;
    total->orphaned += usage.orphaned;
    if (listing->message.n_clients == MAX_LISTED)
        return;

    Heapd__ClientInfo *info = listing_message(listing, &heapd__client_info__descriptor);
    info->id = kept->serial;
    info->uid = kept->uid;
    info->pid = kept->pid;
    info->ended = kept->ended != 0;
    info->label = client->kept->label;
    info->age_ms = now_ms() - kept->since_ms;
    info->quota = client->quota;
    info->requests = kept->requests;
    info->refusals = kept->refusals;
    info->usage = usage_new(listing);
    *info->usage = usage;
    listing->message.clients[listing->message.n_clients++] = info;
}

static void listing_add_attachment(struct listing *listing, const struct attachment *attachment)
{
    if (listing->message.n_attachments == MAX_LISTED)
        return;

    Heapd__AttachmentInfo *info = listing_message(listing, &heapd__attachment_info__descriptor);
    info->client = attachment->client->kept->serial;
    info->heap = attachment->region->kept->serial;
    info->usage = usage_new(listing);
    usage_add(info->usage, attachment);
    listing->message.attachments[listing->message.n_attachments++] = info;
}

static void listing_add_region(struct listing *listing, const struct region *region)
{
    Heapd__HeapInfo *info = listing_message(listing, &heapd__heap_info__descriptor);
    struct kept_region *kept = region->kept;
    const struct attachment *attachment;

    info->id = kept->serial;
    info->uid = kept->uid;
    info->gid = kept->gid;
    info->mode = kept->mode;
    info->temporary = kept->lifetime == REGION_TEMPORARY;
    info->persistent = kept->lifetime == REGION_PERSISTENT;
    info->debug = region->heap.header->debug != 0;
    info->clients = region->clients;
    info->name = kept->name;
    info->reserved = region->contents.size;
    info->committed = region->heap.header->committed;
    info->resident = kept_file_resident(&region->contents);
    info->usage = usage_new(listing);
    info->usage->charged = region->unowned_guest_bytes;
    LIST_FOREACH (attachment, &region->attachments, of_region) {
        usage_add(info->usage, attachment);
        listing_add_attachment(listing, attachment);
    }
    if (listing_shows_user(listing, region->user))
        listing->message.users[region->user->listed]->resident += info->resident;
    listing->message.heaps[listing->message.n_heaps++] = info;
}

static bool user_is_present(const struct user *user)
{
    return user->overhead.bytes > 0 || user->account.bytes > 0;
}

static void listing_fill(struct listing *listing)
{
    Heapd__Listing *message = &listing->message;
    const struct client *client;
    const struct region *region;
    struct user *user;

    message->users = listing_take(listing, MAX_LISTED * sizeof(void *));
    message->clients = listing_take(listing, MAX_LISTED * sizeof(void *));
    message->heaps = listing_take(listing, MAX_LISTED * sizeof(void *));
    message->attachments = listing_take(listing, MAX_LISTED * sizeof(void *));

    SLIST_FOREACH (user, &everyone.users, link) {
        user->listed = 0;
        if (listing_shows_user(listing, user) && user_is_present(user) &&
            message->n_users < MAX_LISTED)
            listing_add_user(listing, user);
    }
    for (uint32_t ended = 0; ended <= 1; ended++)
        table_for_each (client, &clients)
            if (client->kept->ended == ended && listing_shows_user(listing, client->user))
                listing_add_client(listing, client);
    table_for_each (region, &regions)
        if (region->kept->name[0] && message->n_heaps < MAX_LISTED &&
            (listing->sees_all || region_is_visible(region, listing->caller)))
            listing_add_region(listing, region);
}

bool handle_list(struct request *request)
{
    const size_t size = (size_t)4 * MAX_LISTED * ROW_ROOM;
    struct listing listing = {.caller = request->client,
                              .sees_all = client_sees_all(request->client),
                              .message = HEAPD__LISTING__INIT};

    leases_drain_all();
    arena_init(&listing.arena, sparse_new(size), size);
    if (!listing.arena.data)
        return false;
    listing_fill(&listing);

    bool answered = request_answer(request, HEAPD__REPLY__BODY_LISTING, &listing.message.base);
    sparse_free(listing.arena.data, size);
    return answered;
}
