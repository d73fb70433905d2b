/* Peer credentials, and each user's totals and limits. */
#include "daemon/model/user.h"

#include "daemon/state/state.h"
#include "util/size.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LEAST_ALLOWANCE = 4 << 20,
    MOST_ALLOWANCE = 128 << 20
};

struct everyone everyone;

static void *users_by_uid;

bool credentials_init(struct credentials *credentials, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    socklen_t groups_size = 0;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &groups_size) < 0 && errno != ERANGE))
        return refuse_errno("identify the client");

    gid_t *groups = malloc(sizeof(gid_t) + groups_size);
    if (!groups || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &groups_size) < 0) {
        free(groups);
        return refuse_errno("read the client's groups");
    }
    groups[0] = peer.gid;
    *credentials =
        (struct credentials){peer.pid, peer.uid, groups, 1 + groups_size / sizeof(gid_t)};
    return true;
}

void credentials_deinit(struct credentials *credentials)
{
    free(credentials->groups);
    credentials->groups = NULL;
    credentials->group_count = 0;
}

bool credentials_have_group(const struct credentials *credentials, gid_t gid)
{
    for (size_t i = 0; i < credentials->group_count; i++)
        if (credentials->groups[i] == gid)
            return true;
    return false;
}

/* A user starts with its uid. */
static int uid_compare(const void *a, const void *b)
{
    return (*(const uid_t *)a > *(const uid_t *)b) - (*(const uid_t *)a < *(const uid_t *)b);
}

struct user *user_get(uid_t uid)
{
    struct user **found = tfind(&uid, &users_by_uid, uid_compare);

    if (found)
        return *found;

    struct user *user = malloc(sizeof(*user));
    if (user)
        *user = (struct user){.uid = uid,
                              .is_privileged = uid == 0 || uid == geteuid(),
                              .account.parent = &everyone.account,
                              .overhead.parent = &everyone.overhead,
                              .cap = config_quotas_for(settings, uid, NULL, 0).user};
    if (!user || !tsearch(user, &users_by_uid, uid_compare)) {
        free(user);
        refuse_errno("remember a user");
        return NULL;
    }
    for (size_t kind = 0; kind < USER_POSSESSIONS; kind++)
        user->possessions[kind].parent = &user->overhead;
    user->buffers.parent = &user->overhead;
    if (!user->is_privileged)
        store_bundle_leases();
    SLIST_INSERT_HEAD(&everyone.users, user, link);
    return user;
}

static uint64_t accounts_spent(const struct account *account, const struct account *overhead)
{
    return account->bytes + account->blocks * COST_BLOCK + overhead->bytes;
}

uint64_t user_spent(const struct user *user)
{
    return accounts_spent(&user->account, &user->overhead) + user->held.bytes;
}

uint64_t everyone_spent(void)
{
    return accounts_spent(&everyone.account, &everyone.overhead);
}

uint64_t user_room(const struct user *user)
{
    return min_u64(room_under(user->cap, user_spent(user)),
                   room_under(settings->total_cap, everyone_spent()));
}

static uint64_t user_allowance(const struct user *user)
{
    return min_u64(max_u64(user->cap / 2, LEAST_ALLOWANCE), MOST_ALLOWANCE);
}

bool user_may_spend(const struct user *user, uint64_t bytes)
{
    uint64_t spent = user_spent(user);

    return min_u64(room_under(spent + bytes, user->cap), user->overhead.bytes + bytes) <=
               user_allowance(user) ||
           refuse(HEAPD__ERROR__QUOTA,
                  "the daemon would need %s more for user %u, who has %s in use of a cap of %s",
                  size_format(bytes).text, user->uid, size_format(spent).text,
                  size_format(user->cap).text);
}

bool user_may_buffer(const struct user *user)
{
    return user->buffers.bytes <= user_allowance(user) / 2 ||
           refuse(HEAPD__ERROR__BUSY,
                  "%s of user %u's requests and replies are waiting in the daemon, which is the "
                  "limit; let some clients finish sending or reading",
                  size_format(user->buffers.bytes).text, user->uid);
}
