/* A client, from its hello until the last block that it left is freed.
 *
 * Its first socket is its lifeline. That is stored, and the client ends when it closes or the
 * process dies. After a restart the client comes back on a second socket, with its token. */
#pragma once

#include "daemon/chore.h"
#include "daemon/state.h"
#include "daemon/user.h"
#include "proto/envelope.h"

struct connection;
struct request;

struct kept_client {
    uint32_t serial; /* the id that others see */
    uint32_t uid, pid;
    uint32_t ended, resumable;
    uint32_t deferred_error; /* the first refusal of a queued free since the last sync */
    uint64_t deferred_ref;
    uint64_t since_ms; /* when it connected, or ended */
    uint64_t asked_quota;
    struct kept_reply {
        uint64_t id, size;
    } reply;
    uint64_t requests, refusals; /* kept without the journal */
    unsigned char secret[TOKEN_SIZE - sizeof(uint32_t)];
    char label[NAME_SIZE];
};

struct client {
    struct kept_client *kept;
    struct user *user;
    struct credentials credentials;
    struct account account;
    uint64_t quota, max_quota;
    uint64_t pledged; /* what it would pay if every block that it holds were freed */
    struct connection *lifeline, *resumed;
    LIST_HEAD(, attachment) attachments;
    LIST_HEAD(, watch) watches;
    struct survey *survey; /* that it waits for, or has yet to fetch */
    struct chore chore;
};

extern struct table clients;

bool clients_restore(void);
/* Applies the settings to every client. */
void clients_configure(void);

/* Commits. The client's holdings are reclaimed by chores. */
void client_end(struct client *client);
/* Removes a client that has ended, if nothing of it is left. */
void client_settle(struct client *client);
bool client_is_root(const struct client *client);
PRINTF_LIKE(3) void client_log(struct client *client, int priority, const char *format, ...);

bool handle_hello(struct request *request, const Heapd__Hello *hello);
bool handle_sync(struct request *request);
bool handle_status(struct request *request);
