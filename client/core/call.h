/* Calls to the daemon.
 *
 * One request is in flight at a time, under the client's lock. That is what lets a call be sent
 * again after the daemon restarts, and still take effect once. */
#pragma once

#include "client/core/client.h"
#include "client/core/deadline.h"

#define REQUEST(kind) HEAPD__REQUEST__BODY_##kind
#define REPLY(kind) HEAPD__REPLY__BODY_##kind

/* A body needs only its fields set, since its descriptor follows from the kind:
 *     client_ask(client, REQUEST(CLOSE), &(Heapd__Handle){.heap = number}); */

/* A copy for protobuf_c_message_free_unpacked, or NULL if there is no memory. */
ProtobufCMessage *body_copy(Heapd__Request__BodyCase kind, void *body);

struct call {
    Heapd__Request__BodyCase kind;
    void *body;
    Heapd__Reply__BodyCase expected;
    /* If not 0: when to stop waiting for a daemon that does not answer, with HEAPD_E_TIMEOUT. The
     * request may still take effect later. */
    uint64_t deadline;
    int *descriptor; /* if not NULL, the reply brings one, which becomes the caller's */
};

/* The deadline for a request that serves a wait. A working daemon gets some time beyond the wait's
 * own deadline, so that even a timeout of 0 is answered. */
uint64_t call_deadline(uint64_t wait_deadline);

/* As client_call and client_fetch below, with all that a call can have. */
int client_perform(heapd_client *client, const struct call *call, void *answer);
int client_complete(heapd_client *client, const struct call *call, void *copy);

/* Sends a request and waits for the reply, which must be of the kind `expected`. On success the
 * client stays locked and `*answer` valid until client_finish. `body` is NULL for an Empty. */
int client_call(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                Heapd__Reply__BodyCase expected, void *answer);
void client_finish(heapd_client *client);
/* A whole call, which copies the reply's message. Only its numbers stay valid, not its pointers. */
int client_fetch(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                 Heapd__Reply__BodyCase expected, void *copy);
/* A whole call that has an empty reply. */
int client_ask(heapd_client *client, Heapd__Request__BodyCase kind, void *body);
/* As client_ask with a body, but it may return once the request is sent. The next call then sees it
 * through, also after a restart, and ignores a refusal. */
int client_begin(heapd_client *client, Heapd__Request__BodyCase kind, void *body);
/* A whole call that has an empty reply and a descriptor, which becomes the caller's. */
int client_ask_descriptor(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                          int *descriptor);
/* Sends a request as soon as that needs no wait, and ignores its reply. It is for undoing a call
 * that timed out. */
void client_post(heapd_client *client, Heapd__Request__BodyCase kind, void *body);
void client_drop_posted(heapd_client *client);
/* Tells the daemon that leases were used: now, or when the call in flight ends. Never waits. */
void client_nudge(heapd_client *client);
/* Ends the client if its daemon has gone for good. It sends nothing, and never waits. */
void client_probe(heapd_client *client);
/* Makes the lifeline, and says hello on it. */
int client_introduce(heapd_client *client, Heapd__Hello *hello);
