/* A client that speaks the protocol itself, so that it can do what the library never would.
 *
 *     wire_must(&wire, BODY(ALLOCATE), &(Heapd__Allocate){.heap = heap, .size = 100});
 *     uint64_t ref = wire.reply.block->ref;
 *
 * A body needs no __INIT, and NULL stands for an Empty. The test fails if the daemon hangs up while
 * a reply is awaited, or finds a heap damaged.
 */
#pragma once

#include "proto/envelope.h"

#define BODY(NAME) HEAPD__REQUEST__BODY_##NAME

struct wire {
    int socket;
    int lifeline;   /* after a resume, the first socket; else -1 */
    int descriptor; /* the latest that came with a reply, or -1 */
    /* Runs a daemon that is in this process for a moment. NULL for one that is not. */
    void (*pump)(void);
    uint64_t last_id;
    unsigned char token[TOKEN_SIZE];
    struct buffer output, input;
    struct arena arena;
    Heapd__Reply reply; /* the latest */
};

/* Takes the socket, such as one from test_daemon_connect. */
void wire_init(struct wire *wire, int socket, void (*pump)(void));
void wire_deinit(struct wire *wire);

/* ---- One step at a time ---- */

/* Queues a request, and gives its id. */
uint64_t wire_put(struct wire *wire, Heapd__Request__BodyCase kind, void *body);
/* Queues any bytes as a request. */
void wire_put_envelope(struct wire *wire, const void *bytes, uint32_t size);
void wire_flush(struct wire *wire);
/* Flushes, and waits for the next reply. Returns its refusal's error, or 0. */
Heapd__Error wire_await(struct wire *wire);
/* Decodes the next reply, if all of it has come. Never waits. */
bool wire_poll(struct wire *wire);
/* Waits for the next reply or for the end of the stream, and tells whether the end came. */
bool wire_has_ended(struct wire *wire);

/* ---- Whole calls ---- */

/* Returns the refusal's error, or 0. */
Heapd__Error wire_call(struct wire *wire, Heapd__Request__BodyCase kind, void *body);
/* Fails the test if the request is refused. */
const Heapd__Reply *wire_must(struct wire *wire, Heapd__Request__BodyCase kind, void *body);

/* Makes a resumable client. A quota of 0 is the default. */
void wire_hello(struct wire *wire, uint64_t quota);
/* The same, but false if the daemon turns the client away. */
bool wire_try_hello(struct wire *wire, uint64_t quota);
/* After the daemon's restart, carries on over a new socket. The next request has the id of the
 * latest one, and so counts as that one sent again. */
void wire_resume(struct wire *wire, int socket);
/* Makes the heap if need be, and returns its handle. A reserve of 0 is the default. */
uint32_t wire_open(struct wire *wire, const char *name, uint64_t reserve);
/* Makes a request that takes only a heap's handle, and must succeed. */
void wire_ask(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap);
/* As wire_ask, and maps all of the descriptor that comes. */
void *wire_map(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap, size_t *size);

/* The field of Request that holds this kind of body, with its name. */
const ProtobufCFieldDescriptor *wire_request_field(Heapd__Request__BodyCase kind);
