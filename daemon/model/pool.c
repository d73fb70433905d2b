#include "daemon/model/pool.h"

#include "daemon/state/table.h"

#include <inttypes.h>
#include <sys/resource.h>

enum {
    ROOT_RESERVE_DIVISOR = 32,
    /* The daemon's own descriptors: the loop's, the listener, and those of a moment. */
    OWN_DESCRIPTORS = 24,
    /* A user who has all the heaps and spaces that they may can still connect this often. */
    SPARE_CONNECTIONS = 4,
    NO_TABLE = TABLE_NUMBERS,
};

#define LIMIT(name) offsetof(struct config, limits.name)

/* What one of each takes. The kernel limits open descriptors, and those that are in flight, to the
 * same number, so `descriptors` is the larger of the two. A client's are its lifeline, its process,
 * a socket to resume on, the socket that will replace that one, and one to send. */
static const struct kind {
    const char *name;
    size_t limit; /* where it is in the settings, or 0 */
    unsigned table, stored, descriptors;
} kinds[USER_POSSESSIONS] = {
    [USER_STRANGERS] = {"connections that have not said hello", LIMIT(connections), NO_TABLE, 0, 1},
    [USER_UNREAD] = {"closed connections with a descriptor unread", 0, NO_TABLE, 0, 1},
    [USER_CLIENTS] = {"connections", LIMIT(connections), NO_TABLE, 1, 5},
    [USER_HEAPS] = {"heaps", LIMIT(heaps), TABLE_HEAPS, 2, 2},
    [USER_ATTACHMENTS] = {"open heaps, counting closed ones that still have their blocks", 0,
                          TABLE_ATTACHMENTS, 0, 0},
    [USER_SPACES] = {"spaces", LIMIT(spaces), TABLE_SPACES, 1, 1},
    [USER_NAMES] = {"names", LIMIT(names), TABLE_NAMES, 0, 0},
    [USER_SITES] = {"sites in debug heaps", 0, TABLE_SITES, 0, 0},
    [USER_HOLDS] = {"holds", LIMIT(holds), TABLE_HOLDS, 0, 0},
    [USER_WATCHES] = {"watches", LIMIT(connections), NO_TABLE, 0, 1},
    [USER_LEASES] = {"leases", LIMIT(connections), NO_TABLE, 0, 1},
    [USER_RUNS] = {"runs in leases", 0, TABLE_RUNS, 0, 0},
    [USER_QUEUES] = {"queues", 0, TABLE_QUEUES, 1, 1},
    [USER_SENDERS] = {"queues open for sending", 0, TABLE_SENDERS, 0, 0},
    [USER_SUBSCRIBERS] = {"subscribers", 0, TABLE_SUBSCRIBERS, 0, 0},
    [USER_PLACES] = {"read-only subscribers", 0, NO_TABLE, 1, 1},
};

bool leases_are_off;

struct pool {
    const char *name;
    uint64_t size, used, own;
};

static bool pool_admits(const struct pool *pool, const struct user *user, uint64_t wanted)
{
    uint64_t to_leave = 0;

    if (!user->is_privileged)
        to_leave = min_u64(2 * pool->own, pool->size / 4) + pool->size / ROOT_RESERVE_DIVISOR;
    return pool->used + wanted + to_leave <= pool->size ||
           refuse(HEAPD__ERROR__LIMIT,
                  "user %u has their share of %s: %" PRIu64 " of %" PRIu64 ", with %" PRIu64
                  " in use by all; close some clients or heaps",
                  user->uid, pool->name, pool->own, pool->size, pool->used);
}

static uint64_t descriptor_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return room_under(min_u64(limit.rlim_cur, UINT32_MAX), OWN_DESCRIPTORS);
}

/* Connections that use the sockets which their user's clients have set aside for resuming. */
static uint64_t connections_prepaid(const struct user *user)
{
    const struct account *has = user->possessions;

    return min_u64(has[USER_STRANGERS].blocks + has[USER_UNREAD].blocks, has[USER_CLIENTS].blocks);
}

static bool descriptors_admit(const struct user *user, enum possession wanted)
{
    struct pool open = {"the daemon's descriptors", descriptor_limit(), 0, 0};
    struct pool stored = {"the descriptor store (stored-descriptors in heapd.conf)",
                          store_capacity(), 0, 0};
    unsigned spare = wanted > USER_CLIENTS && !user->is_privileged ? SPARE_CONNECTIONS : 0;
    const struct user *other;

    SLIST_FOREACH (other, &everyone.users, link) {
        for (enum possession kind = 0; kind < USER_POSSESSIONS; kind++) {
            uint64_t count = other->possessions[kind].blocks;

            open.used += count * kinds[kind].descriptors;
            open.own += other == user ? count * kinds[kind].descriptors : 0;
            stored.size -= other->is_privileged ? count * kinds[kind].stored : 0;
            stored.used += other->is_privileged ? 0 : count * kinds[kind].stored;
            stored.own += other == user ? count * kinds[kind].stored : 0;
        }
        open.used -= connections_prepaid(other);
    }
    open.own -= connections_prepaid(user);
    stored.size = min_u64(stored.size, settings->shared_store);
    /* Connections that are still to come count three times: once taken, and twice left free. */
    if (!pool_admits(&open, user,
                     kinds[wanted].descriptors + 3 * spare * kinds[USER_CLIENTS].descriptors))
        return false;
    return !store_is_present() || user->is_privileged || !kinds[wanted].stored ||
           pool_admits(&stored, user, kinds[wanted].stored + 3 * spare);
}

bool user_may_add(const struct user *user, enum possession wanted)
{
    const struct kind *kind = &kinds[wanted];
    uint64_t count = user->possessions[wanted].blocks;
    uint64_t limit =
        kind->limit ? *(const uint64_t *)((const char *)settings + kind->limit) : UINT64_MAX;

    if (wanted == USER_LEASES && leases_are_off)
        return refuse(HEAPD__ERROR__UNSUPPORTED,
                      "leases are off: the daemon may not use membarrier");
    if (count >= limit)
        return refuse(HEAPD__ERROR__LIMIT, "user %u has %" PRIu64 " %s, and the limit is %" PRIu64,
                      user->uid, count, kind->name, limit);
    if (kind->table != NO_TABLE &&
        !pool_admits(&(struct pool){kind->name, state.header->rows[kind->table] - 1,
                                    rows_in_use[kind->table], count},
                     user, 1))
        return false;
    if (kind->descriptors && !descriptors_admit(user, wanted))
        return false;
    /* Whatever a user has, they can connect and open a heap, so as to look and to free. */
    return wanted <= USER_CLIENTS || wanted == USER_ATTACHMENTS ||
           user_may_spend(user, COST_RECORD);
}
