/* A client on the socket path: turns its actions into requests, and checks the replies. */
#pragma once

#include "tools/bench/actor.h"
#include "tools/bench/wire.h"

struct peer {
    struct actor actor;
    struct wire wire;
    uint32_t heap, space; /* handles */
    /* A ring of the requests in flight, and for each a batch's worth of sizes or refs. */
    struct flight *flights;
    uint64_t *items;
    uint32_t oldest, in_flight;
};

/* As a driver's `open` and `close`. */
bool peer_open(struct worker *worker, void *memory, uint32_t index);
void peer_close(void *memory);

static inline bool peer_has_room(const struct peer *peer)
{
    return peer->in_flight < peer->actor.plan->pipeline;
}

/* Queues its next request, whose latency counts from `due_ns`. */
void peer_issue(struct peer *peer, uint64_t due_ns);
/* Counts and checks the replies that it has received. */
void peer_settle(struct peer *peer, uint64_t now_ns);
