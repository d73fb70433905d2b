/* Making room under a quota, and saying why there is none. */
#include "daemon/model/quota.h"

#include "daemon/model/block.h"
#include "daemon/model/footprint.h"
#include "daemon/model/hold.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/recall.h"
#include "util/size.h"

#include <inttypes.h>

/* A recall takes a little more than it needs, so that the next request need not make another. */
enum {
    RECALL_SPARE = 256 << 10
};

static uint64_t user_shortfall(const struct user *user, uint64_t bytes)
{
    return room_under(bytes, user_room(user));
}

static bool user_is_at_own_cap(const struct user *user, uint64_t bytes)
{
    return room_under(user->cap, user_spent(user)) < bytes;
}

static void user_make_room(struct user *user, uint64_t bytes)
{
    struct lease *lease;

    LIST_FOREACH (lease, &leases, link) {
        uint64_t shortfall = user_shortfall(user, bytes);

        if (!shortfall)
            return;
        if (lease->attachment->client->user == user || !user_is_at_own_cap(user, bytes))
            lease_recall(lease, shortfall + RECALL_SPARE);
    }
}

static uint64_t client_shortfall(const struct client *client, uint64_t bytes)
{
    return room_under(bytes, room_under(client->quota, client_charged(client)));
}

static void client_make_room(struct client *client, uint64_t bytes)
{
    struct attachment *attachment;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->lease && client_shortfall(client, bytes))
            lease_recall(attachment->lease, client_shortfall(client, bytes) + RECALL_SPARE);
    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->lease && client_shortfall(client, bytes))
            lease_trim_live(attachment->lease);
}

bool quota_make_room(struct client *client, uint64_t bytes)
{
    const struct attachment *attachment;

    if (quota_room(client) >= bytes)
        return true;
    if (bytes > client->quota)
        return false;
    leases_drain_all();
    client_make_room(client, bytes);
    user_make_room(client->user, bytes + COST_BLOCK);
    /* What was recalled may have become fragments, which the user still pays for. */
    LIST_FOREACH (attachment, &client->attachments, of_client)
        hosted_heap_weigh(attachment->hosted, client->user);
    return quota_room(client) >= bytes;
}

static bool quota_refuse(const char *whose, uint64_t limit, uint64_t used, uint64_t bytes,
                         const char *advice)
{
    return refuse(HEAPD__ERROR__QUOTA,
                  "%" PRIu64 " more bytes (%s) would pass %s of %" PRIu64 " bytes (%s), of which "
                  "%" PRIu64 " (%s) are in use; %s",
                  bytes, size_format(bytes).text, whose, limit, size_format(limit).text, used,
                  size_format(used).text, advice);
}

static bool user_refuse(const struct user *user, uint64_t bytes)
{
    if (user_is_at_own_cap(user, bytes + COST_BLOCK))
        return quota_refuse("the user's cap", user->cap, user_spent(user), bytes,
                            "`heapctl usage` shows where they are");
    return quota_refuse("the daemon's cap", settings->total_cap, everyone_spent(), bytes,
                        "the administrator can raise it");
}

bool quota_admit(struct client *client, uint64_t bytes)
{
    if (quota_make_room(client, bytes))
        return true;
    if (client_shortfall(client, bytes))
        return quota_refuse(
            "the client's quota", client->quota, client_charged(client), bytes,
            "free something, or ask for a higher quota when connecting or with HEAPD_QUOTA");
    return user_refuse(client->user, bytes);
}

bool quota_admit_user(struct user *user, uint64_t bytes)
{
    if (user_shortfall(user, bytes)) {
        leases_drain_all();
        user_make_room(user, bytes);
    }
    return !user_shortfall(user, bytes) || user_refuse(user, bytes);
}

/* A client's first hold of another's block is not limited by its quota, so that any reader can look
 * up any one block. */
static bool client_can_pledge(const struct client *client, uint64_t bytes)
{
    return !bytes || (!client->pledged.bytes && !client->debts.bytes) ||
           !client_shortfall(client, client->pledged.bytes + bytes);
}

/* Making room drains the queued frees, which might free this very block, so it is found again. */
struct block *quota_admit_hold(struct attachment *attachment, struct block *block)
{
    struct client *client = attachment->client;
    uint64_t pledge = hold_client_cost(attachment, block);
    uint64_t cost = hold_user_cost(client->user, block);
    uint64_t ref = block_ref(block);

    if (!user_may_add(client->user, USER_HOLDS))
        return NULL;
    if (client_can_pledge(client, pledge) && !user_is_at_own_cap(client->user, cost))
        return block;
    quota_make_room(client, client->pledged.bytes + pledge);
    /* The daemon has the block already, so only the user's own cap matters. */
    if (user_is_at_own_cap(client->user, cost) && !quota_admit_user(client->user, cost))
        return NULL;
    if (client_can_pledge(client, pledge))
        return target_find(attachment, (struct target){.ref = ref});
    refuse(HEAPD__ERROR__QUOTA,
           "a holder pays for a block once it is freed, and this client could not pay %" PRIu64
           " bytes (%s): its quota is %s, it uses %s and holds %s",
           pledge, size_format(pledge).text, size_format(client->quota).text,
           size_format(client_charged(client)).text, size_format(client->pledged.bytes).text);
    return NULL;
}
