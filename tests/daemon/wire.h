/* A client that speaks the protocol itself, so that it can do what the library never would. */
#pragma once

#include "proto/envelope.h"
#include "tests/client/fixture.h"

struct wire {
    int socket;
    uint32_t heap;
    uint64_t last_id;
    struct buffer output, input;
    struct arena arena;
};

/* Only connects. */
struct wire *wire_connect(void);
/* Also says hello, and opens the fixture's heap. */
struct wire *wire_open(void);
void wire_free(struct wire *wire);

/* Queues a request, and gives its id. */
uint64_t wire_put(struct wire *wire, Heapd__Request__BodyCase kind, void *body);
void wire_put_frame(struct wire *wire, const void *bytes, uint32_t size);
void wire_flush(struct wire *wire);
/* Flushes, and waits for a reply, which is valid until the next. */
Heapd__Reply wire_reply(struct wire *wire);
Heapd__Reply wire_call(struct wire *wire, Heapd__Request__BodyCase kind, void *body);
bool wire_has_ended(struct wire *wire);

Heapd__Error reply_error(Heapd__Reply reply);
Heapd__Allocate allocate_of(const struct wire *wire, uint64_t size);
