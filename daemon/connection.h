/* A socket to a client: its life (connection.c), and its turns in the loop (turn.c). */
#pragma once

#include "daemon/client.h"

#include <uv.h>

struct connection {
    uv_poll_t socket_poll, process_poll;
    int socket, process; /* the second is a pidfd, or -1 */
    int events;          /* that the socket is polled for */
    int open_handles;
    struct credentials credentials; /* until a client takes them */
    struct user *user;
    struct client *client;

    struct buffer input, output; /* what a turn left over; usually nothing */
    size_t spent;                /* on those, as the user is charged */
    int descriptor;              /* to go with the output, or -1 */
    bool sent_descriptor;

    bool stranger; /* has not said hello */
    bool muted;    /* only a lifeline now: any bytes on it are a wake-up call */
    bool closing;
    bool postponed; /* its next request has been served before, and was not ready */
    bool waiting;   /* for a turn, without polling */
    uint64_t not_before_ms;
    TAILQ_ENTRY(connection) link;
};

bool turns_init(void);
/* Takes the socket in any case. A refusal is sent on it. */
void connection_accept(int socket);
/* Logs and sends the current refusal, and closes the socket. `user` may be NULL. */
void connection_turn_away(int socket, struct user *user, pid_t pid);
/* Makes a stored socket the muted lifeline of a client. */
bool connection_restore(struct client *client, int socket);
void connection_introduce(struct connection *connection, struct client *client);
/* Stops answering, and tells the peer so, which then resumes on another socket. */
void connection_mute(struct connection *connection);
/* Closes a connection whose client has no more use for it. NULL is fine. */
void connection_release(struct connection *connection);
/* Takes the descriptor in any case. */
bool connection_attach(struct connection *connection, int descriptor);
void connection_log_refusal(struct connection *connection, int priority);

/* For turn.c and connection.c alone. */
void connection_poll(struct connection *connection, int events);
/* Ends its client too, if it is the lifeline. */
void connection_lose(struct connection *connection);
void turn_on_ready(uv_poll_t *poll, int status, int events);
void turn_forget(struct connection *connection);
/* Whether the connection is being served, in which case the turn will close it when it ends. */
bool turn_is_serving(const struct connection *connection);
