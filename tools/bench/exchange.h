/* The workloads in which clients pass blocks to each other through the library: by names, or by
 * queues. The clients form a ring, and each takes what the one before it gives. */
#pragma once

#include "tools/bench/actor.h"

struct exchange {
    struct actor *actor;
    heapd_heap *heap;
    char own_name[16], neighbours_name[16];
    heapd_queue *queue;
    heapd_subscriber *subscriber;
    bool gives; /* it gives and takes by turns */
};

/* These return as the library does. What they open ends with the client. */
int exchange_init(struct exchange *exchange, struct actor *actor, heapd_heap *heap);
/* HEAPD_E_TIMEOUT if its turn has nothing to do, because a queue is full or empty. */
int exchange_act(struct exchange *exchange);
