/* A client, from its hello until the last block that it left is freed.
 *
 * Its first socket is its lifeline. That is stored, and the client ends when it closes,
 * which a forked child can put off. After a restart the client comes back on a second socket, with
 * its token. */
#pragma once

#include "daemon/model/pool.h"
#include "daemon/state/chore.h"
#include "daemon/state/table.h"

struct client {
    struct kept_client *kept;
    struct user *user;
    struct credentials credentials;
    struct account account;
    struct account debts;   /* blocks that were freed while it held them */
    struct account pledged; /* what it would pay if every block that it holds were freed */
    uint64_t quota, max_quota, user_cap;
    int socket;                            /* the lifeline, or -1 if the store had lost it */
    struct connection *lifeline, *resumed; /* the server's */
    LIST_HEAD(, attachment) attachments, closed_attachments;
    LIST_ENTRY(client) of_user; /* while it lives */
    LIST_HEAD(, watch) watches;
    LIST_HEAD(, lease) leases;
    uint64_t effort;        /* when that of its postponed request began, or 0 */
    struct watch *sleeper;  /* the watch that its request is asleep on, or NULL */
    uint64_t wait_deadline; /* of that request */
    struct survey *survey;  /* that it waits for, or has yet to fetch */
    struct scrub {
        bool has_trimmed;
        uint64_t offset;
    } scrub;           /* how far its postponed set_access has got */
    bool is_dismissed; /* by a request, so the current refusal says why it ends */
    struct chore chore;
    struct {
        struct charge record, presence;
    } charges;
};

struct token {
    uint32_t index;
    unsigned char secret[TOKEN_SIZE - sizeof(uint32_t)];
};

extern struct table clients;

/* What counts toward its quota. */
static inline uint64_t client_charged(const struct client *client)
{
    return client->account.bytes + client->debts.bytes;
}

bool clients_restore(void);
/* Applies the settings to every client. */
void clients_configure(void);

/* Stores the socket, and takes the credentials over. NULL after a refusal. */
struct client *client_new(struct user *user, struct credentials *credentials, int socket,
                          const Heapd__Hello *hello);
/* A row for one of the user's estates. It must get an attachment, or be settled. NULL after a
 * refusal. */
struct client *client_new_estate(struct user *user);
struct token client_token(const struct client *client);
/* The live client that was given the token, if the peer is of its user, or is its process, which
 * may have changed its user since. NULL after a refusal. */
struct client *client_by_token(const struct credentials *peer, ProtobufCBinaryData bytes);
/* The live client with that id, if the asker is root or of its user. NULL after a refusal. */
struct client *client_by_id(const struct client *asker, uint32_t id);
/* 0 is the default. Only root can give more than the client could have asked for. */
bool client_set_quota(struct client *client, uint64_t quota, const struct client *asker);
/* Stops counting a client that is ending among its user's. */
void client_leave_user(struct client *client);
/* Removes a client that has ended, if nothing of it is left. */
void client_settle(struct client *client);

static inline bool client_is_estate(const struct client *client)
{
    return client->kept->ended == ENDED_AS_ESTATE;
}

bool client_is_root(const struct client *client);
/* Whether the client may see everyone's accounting. */
bool client_sees_all(const struct client *client);
PRINTF_LIKE(3) void client_log(struct client *client, int priority, const char *format, ...);
