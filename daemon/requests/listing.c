/* The listing: users, clients, heaps and attachments, as far as the caller may see them. */
#include "daemon/requests/table.h"

#include "daemon/model/lease/free_queue.h"

/* Any number of ended clients may still own blocks, so the listing is capped. That also keeps it
 * within the memory for an answer. Its totals stay exact. */
enum {
    MAX_LISTED = 1 << 15
};

struct listing {
    const struct client *caller;
    bool sees_all;
    Heapd__Listing *message;
};

static void *message_new(const ProtobufCMessageDescriptor *descriptor)
{
    void *message = answer_memory(descriptor->sizeof_message);

    protobuf_c_message_init(descriptor, message);
    return message;
}

static Heapd__Usage *usage_new(void)
{
    return message_new(&heapd__usage__descriptor);
}

static void usage_add(Heapd__Usage *usage, const struct attachment *attachment)
{
    const struct account *account = &attachment_owner(attachment)->account;

    usage->charged += account->bytes + attachment->debts.bytes + attachment->guests.bytes;
    usage->blocks += account->blocks + attachment->debts.blocks;
    usage->held += attachment->held.bytes;
    if (attachment_has_orphans(attachment))
        usage->orphaned += attachment_unowned(attachment).bytes;
}

static bool listing_shows_user(const struct listing *listing, const struct user *user)
{
    return listing->sees_all || user == listing->caller->user;
}

static void listing_add_user(struct listing *listing, struct user *user)
{
    Heapd__UserInfo *info = message_new(&heapd__user_info__descriptor);

    info->uid = user->uid;
    info->clients = (uint32_t)user->possessions[USER_CLIENTS].blocks;
    info->cap = user->cap;
    info->overhead = user_spent(user) - user->account.bytes - user->held.bytes;
    info->usage = usage_new();
    info->usage->charged = user->account.bytes + user->held.bytes;
    info->usage->blocks = user->account.blocks;
    info->peak = max_u64(user->account.peak, info->usage->charged);
    user->listed = (uint32_t)listing->message->n_users;
    listing->message->users[listing->message->n_users++] = info;
}

static void listing_add_client(struct listing *listing, const struct client *client)
{
    const struct kept_client *kept = client->kept;
    Heapd__Usage *total = listing->message->users[client->user->listed]->usage;
    Heapd__Usage usage = HEAPD__USAGE__INIT;
    const struct attachment *attachment;

    attachments_for_each (attachment, client, of_client)
        usage_add(&usage, attachment);
    usage.charged = client_charged(client);
    total->held += usage.held;
    total->orphaned += usage.orphaned;
    if (listing->message->n_clients == MAX_LISTED)
        return;

    Heapd__ClientInfo *info = message_new(&heapd__client_info__descriptor);
    info->id = kept->serial;
    info->uid = kept->uid;
    info->pid = kept->pid;
    info->ended = kept->ended != 0;
    info->label = client->kept->label;
    info->age_ms = now_ms() - kept->since_ms;
    info->quota = client->quota;
    info->requests = kept->requests;
    info->refusals = kept->refusals;
    info->usage = usage_new();
    *info->usage = usage;
    info->peak = max_u64(client->account.peak, usage.charged);
    listing->message->clients[listing->message->n_clients++] = info;
}

static void listing_add_attachment(struct listing *listing, const struct attachment *attachment)
{
    if (listing->message->n_attachments == MAX_LISTED || client_is_estate(attachment->client))
        return;

    Heapd__AttachmentInfo *info = message_new(&heapd__attachment_info__descriptor);
    info->client = attachment->client->kept->serial;
    info->heap = attachment->hosted->kept->serial;
    info->usage = usage_new();
    usage_add(info->usage, attachment);
    listing->message->attachments[listing->message->n_attachments++] = info;
}

static void listing_add_heap(struct listing *listing, const struct hosted_heap *hosted)
{
    Heapd__HeapInfo *info = message_new(&heapd__heap_info__descriptor);
    struct kept_heap *kept = hosted->kept;
    const struct attachment *attachment;

    info->id = kept->serial;
    info->uid = kept->uid;
    info->gid = kept->gid;
    info->mode = kept->mode;
    info->temporary = kept->lifetime == LIFETIME_TEMPORARY;
    info->persistent = kept->lifetime == LIFETIME_PERSISTENT;
    info->debug = hosted->heap.header->debug != 0;
    info->common = kept->common != 0;
    info->clients = (uint32_t)hosted->openers.blocks;
    info->destroyed = hosted_heap_is_destroyed(hosted);
    info->name = info->destroyed ? kept->former_name : kept->name;
    info->reserved = hosted->contents.size;
    info->committed = hosted->heap.header->committed;
    info->resident = kept_file_resident(&hosted->contents);
    info->usage = usage_new();
    info->usage->charged = hosted->unowned_guests.bytes;
    attachments_for_each (attachment, hosted, of_heap) {
        usage_add(info->usage, attachment);
        listing_add_attachment(listing, attachment);
    }
    info->peak = max_u64(hosted->usage.peak, info->usage->charged);
    if (listing_shows_user(listing, hosted->payer))
        listing->message->users[hosted->payer->listed]->resident += info->resident;
    listing->message->heaps[listing->message->n_heaps++] = info;
}

static bool user_is_present(const struct user *user)
{
    return user->overhead.bytes > 0 || user->account.bytes > 0;
}

static void listing_fill(struct listing *listing)
{
    Heapd__Listing *message = listing->message;
    const struct client *client;
    const struct hosted_heap *hosted;
    struct user *user;

    message->users = answer_memory(MAX_LISTED * sizeof(void *));
    message->clients = answer_memory(MAX_LISTED * sizeof(void *));
    message->heaps = answer_memory(MAX_LISTED * sizeof(void *));
    message->attachments = answer_memory(MAX_LISTED * sizeof(void *));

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
    table_for_each (hosted, &hosted_heaps)
        if ((hosted->kept->name[0] || (hosted->kept->former_name[0] && hosted->openers.blocks)) &&
            message->n_heaps < MAX_LISTED &&
            (listing->sees_all || hosted_heap_is_visible(hosted, listing->caller)))
            listing_add_heap(listing, hosted);
}

bool handle_list(struct request *request)
{
    leases_drain_all();
    listing_fill(&(struct listing){request->client, client_sees_all(request->client),
                                   &request->answer.listing});
    return true;
}
