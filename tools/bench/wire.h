/* A load test's own connection to the daemon: envelopes on a socket, with no library in between. */
#pragma once

#include "proto/envelope.h"
#include "tools/bench/worker.h"

struct wire {
    struct worker *worker; /* is told of failures */
    int socket;
    struct buffer input, output;
    uint64_t sent, received; /* requests and replies, which count their ids */
};

/* Connects and says hello. */
bool wire_open(struct wire *wire, struct worker *worker);
/* Returns once the daemon has ended the client. A wire that is all zero is fine. */
void wire_close(struct wire *wire);

/* Queues a request. `kind` is the number of its field in Request. */
void wire_put(struct wire *wire, Heapd__Request__BodyCase kind, void *body);
/* Sends as much of the queue as the socket will take. */
void wire_send(struct wire *wire);
/* Never waits. False if nothing came. */
bool wire_receive(struct wire *wire);
/* Takes the next whole reply, if any. It lasts until this thread takes another. An echo
 * is taken without being read. */
bool wire_take(struct wire *wire, Heapd__Reply *reply);
/* For setting up: one request, and its reply, which must be of the `expected` kind. */
bool wire_ask(struct wire *wire, Heapd__Request__BodyCase kind, void *body,
              Heapd__Reply__BodyCase expected, Heapd__Reply *reply);
