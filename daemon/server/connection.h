/* A socket to a client, from its hello to its end. A lifeline's process is watched too, because a
 * child may keep the socket open. */
#pragma once

#include "daemon/model/client.h"

#include <uv.h>

struct connection {
    uv_poll_t socket_poll, process_poll;
    int socket, process; /* the second is a pidfd, or -1 */
    int events;          /* that the socket is polled for */
    int open_handles;
    struct credentials credentials; /* until a client takes them */
    struct user *user;
    struct client *client;

    struct buffer input, output;  /* what a turn left over; usually nothing */
    int descriptor;               /* to go with the output, or -1 */
    uint64_t descriptor_id;       /* of the reply that it belongs to, which is the last there, */
    size_t descriptor_reply_size; /* and has this many bytes */
    bool sent_descriptor;
    size_t to_skip; /* bytes of a request that was refused before it had all arrived */
    bool process_has_ended;

    bool muted; /* only a lifeline now: any bytes on it are a wake-up call */
    bool closing;
    bool postponed; /* its next request has been served before, and was not ready */
    bool waiting;   /* for a turn, without polling */
    uint64_t not_before_ms;
    uint64_t round; /* of its user, in which it last had a turn */
    TAILQ_ENTRY(connection) link;
    struct {
        struct charge record, buffers, anonymity;
    } charges;
};

/* Makes the stored sockets the lifelines of their clients. */
bool connections_restore(void);
/* From now on, answers every request with the current refusal. */
void connections_refuse_all(void);

/* Takes the socket in any case. A refusal is sent on it. */
void connection_accept(int socket);
/* Logs and sends the current refusal, and closes the socket. `user` may be NULL. */
void connection_turn_away(int socket, struct user *user, pid_t pid);
/* Handles one envelope, and appends the reply to `output`. */
void connection_serve(struct connection *connection, ProtobufCBinaryData envelope,
                      struct buffer *output);
void connection_poll(struct connection *connection, int events);
/* Stops answering, and tells the peer so, which then resumes on another socket. */
void connection_mute(struct connection *connection);
/* Closes it, and ends its client too if it is the lifeline. */
void connection_lose(struct connection *connection);
void connection_log_refusal(struct connection *connection, int priority);
