/* A client that speaks the protocol itself, and so has nothing in shared pages to be misled by. */
#pragma once

#include "proto/envelope.h"

struct wire {
    int socket;
    int descriptor; /* the latest that came with a reply, or -1 */
    /* Runs a daemon that is in this process for a moment. NULL for one that is not. */
    void (*pump)(void);
    struct buffer input;
    struct arena arena;
    Heapd__Reply reply; /* the latest */
};

/* Takes the socket. */
void wire_init(struct wire *wire, int socket, void (*pump)(void));
void wire_deinit(struct wire *wire);

/* Decodes the next reply, if all of it has come. Never waits. */
bool wire_poll(struct wire *wire);
/* Sends a request, and waits for its reply. Returns the refusal's error, or 0. `body` is any
 * message. It fails the test if the daemon hangs up, or finds a heap damaged. */
Heapd__Error wire_call(struct wire *wire, Heapd__Request__BodyCase kind, void *body);

/* A quota of 0 is the default. */
void wire_hello(struct wire *wire, uint64_t quota);
/* Makes the heap if need be, and returns its handle. */
uint32_t wire_open(struct wire *wire, const char *name, uint64_t reserve);
/* Makes a request that takes only a heap's handle, and must succeed. */
void wire_ask(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap);
/* As wire_ask, and maps all of the descriptor that comes. */
void *wire_map(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap, size_t *size);
