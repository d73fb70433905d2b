/* Calls to the daemon.
 *
 * One request is in flight at a time, under the client's lock. That is what lets a call be sent
 * again after the daemon restarts, and still take effect once. */
#pragma once

#include "client/core/client.h"

#define REQUEST(kind) HEAPD__REQUEST__BODY_##kind
#define REPLY(kind) HEAPD__REPLY__BODY_##kind

/* Gives a request's body the descriptor of its kind, so that callers need only set its fields:
 *     client_ask(client, REQUEST(CLOSE), &(Heapd__Handle){.heap = number}); */
ProtobufCMessage *body_init(Heapd__Request__BodyCase kind, void *body);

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
/* A whole call that has an empty reply and a descriptor, which becomes the caller's. */
int client_ask_descriptor(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                          int *descriptor);
/* Tells the daemon that leases were used: now, or when the call in flight ends. Never waits. */
void client_nudge(heapd_client *client);
/* Makes the lifeline, and says hello on it. */
int client_introduce(heapd_client *client, Heapd__Hello *hello);
