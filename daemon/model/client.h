/* A client, from its hello until the last block that it left is freed.
 *
 * Its first socket is its lifeline. That is stored, and the client ends when it closes or the
 * process dies. After a restart the client comes back on a second socket, with its token. */
#pragma once

#include "daemon/model/user.h"
#include "daemon/state/chore.h"
#include "daemon/state/table.h"

struct client {
    struct kept_client *kept;
    struct user *user;
    struct credentials credentials;
    struct account account;
    struct account pledged; /* what it would pay if every block that it holds were freed */
    uint64_t quota, max_quota;
    int socket;                            /* the lifeline, or -1 if the store had lost it */
    struct connection *lifeline, *resumed; /* the server's */
    LIST_HEAD(, attachment) attachments;
    LIST_HEAD(, watch) watches;
    struct survey *survey; /* that it waits for, or has yet to fetch */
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

bool clients_restore(void);
/* Applies the settings to every client. */
void clients_configure(void);

/* Stores the socket, and takes the credentials over. NULL after a refusal. */
struct client *client_new(struct user *user, struct credentials *credentials, int socket,
                          const Heapd__Hello *hello);
struct token client_token(const struct client *client);
/* The user's live client that was given the token. NULL after a refusal. */
struct client *client_by_token(const struct user *user, ProtobufCBinaryData bytes);
/* Removes a client that has ended, if nothing of it is left. */
void client_settle(struct client *client);

bool client_is_root(const struct client *client);
/* Whether the client may see everyone's accounting. */
bool client_sees_all(const struct client *client);
PRINTF_LIKE(3) void client_log(struct client *client, int priority, const char *format, ...);
