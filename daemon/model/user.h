/* Users: who a peer is, and what a user's clients have between them. All of it is derived. */
#pragma once

#include "daemon/base/log.h"
#include "util/account.h"
#include "util/arithmetic.h"

#include <sys/queue.h>
#include <sys/types.h>

/* What the daemon spends, as it counts toward a user's cap. */
enum {
    COST_BLOCK = 64,
    COST_HOLD = 192,
    COST_RECORD = 512,
    COST_CONNECTION = 16 << 10,
    COST_HEAP = 64 << 10,
};

/* The things of which a user may have only so many. */
enum possession {
    USER_STRANGERS, /* connections that have not said hello */
    USER_UNREAD,    /* closed connections whose peers have not taken a descriptor */
    USER_CLIENTS,
    USER_HEAPS,
    USER_ATTACHMENTS,
    USER_SPACES,
    USER_NAMES,
    USER_SITES,
    USER_HOLDS,
    USER_WATCHES,
    USER_LEASES,
    USER_RUNS,
    USER_QUEUES,
    USER_SENDERS,
    USER_SUBSCRIBERS,
    USER_PLACES, /* the files of subscribers that may only read their heap */
    USER_POSSESSIONS
};

/* As the kernel reports them. */
struct credentials {
    pid_t pid;
    uid_t uid;
    gid_t *groups; /* the primary one first */
    size_t group_count;
};

struct user {
    uid_t uid;
    struct account account;  /* blocks and guest pages */
    struct account overhead; /* what the daemon spends on them */
    /* Parts of the overhead, whose `blocks` say how many they have. */
    struct account possessions[USER_POSSESSIONS];
    struct account buffers;      /* another part: requests and replies that wait in the daemon */
    struct account held;         /* blocks that they hold, and do not pay for as owners */
    struct account waiting;      /* pages that they freed, and that wait for decay */
    struct account reserved;     /* address space */
    bool is_privileged;          /* root, or the daemon's own user, who could also just kill it */
    uint64_t cap;                /* the most generous among their live clients */
    LIST_HEAD(, client) clients; /* the live ones */
    struct user_turns {
        uint64_t pass,
            spent_ns;      /* the latest pass of the loop that served them, and for how long */
        uint64_t round;    /* in which each of their connections gets one turn */
        bool has_deferred; /* some have yet to get theirs */
    } turns;               /* the server's */
    struct log_limit log_limit;
    uint32_t listed; /* its place in the listing that is being built */
    SLIST_ENTRY(user) link;
};

/* The parents of every user's accounts. */
extern struct everyone {
    struct account account, overhead;
    SLIST_HEAD(, user) users;
} everyone;

bool credentials_init(struct credentials *credentials, int socket);
void credentials_deinit(struct credentials *credentials);
bool credentials_have_group(const struct credentials *credentials, gid_t gid);

/* Users last as long as the daemon. NULL after a refusal. */
struct user *user_get(uid_t uid);
/* All that counts toward the user's cap, and toward the daemon's. */
uint64_t user_spent(const struct user *user);
uint64_t everyone_spent(void);
/* Bytes that the user may still allocate, under their cap and the daemon's. */
uint64_t user_room(const struct user *user);
/* Whether the daemon may spend this much more on the user. It has an allowance beyond the cap, so
 * that a user who is at the cap or over it can still look and free. */
bool user_may_spend(const struct user *user, uint64_t bytes);
/* Whether the daemon may keep a long request or reply waiting for the user. */
bool user_may_buffer(const struct user *user);

/* Counts one more of these, on which the daemon spends `cost`. */
static inline void user_add(struct user *user, enum possession kind, struct charge *charge,
                            uint64_t cost)
{
    charge_set(charge, &user->possessions[kind], cost, 1);
}

/* Sets what the daemon spends on something that is not counted. */
static inline void user_spend(struct user *user, struct charge *charge, uint64_t cost)
{
    charge_set(charge, &user->overhead, cost, 0);
}
