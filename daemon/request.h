/* One request, from its frame to its reply.
 *
 * A handler checks everything before it changes anything. It returns false after refuse(), or true;
 * if it has not answered by then, the reply is empty. Answering commits the journal together with
 * the reply, so what cannot be undone goes after request_answer, or in a chore. */
#pragma once

#include "daemon/client.h"

struct request {
    struct connection *connection;
    struct client *client; /* NULL before the hello */
    struct buffer *output;
    uint64_t id;
    bool answered;
    bool was_postponed;
};

extern struct request_totals {
    uint64_t requests, refusals;
} request_totals;

bool requests_init(void);
/* From now on, answers every request with the current refusal. */
void requests_refuse_all(void);

/* Appends the reply to `output`, which must have room for KEPT_REPLY_SIZE more bytes. */
void request_serve(struct connection *connection, ProtobufCBinaryData frame, struct buffer *output);
bool request_dispatch(struct request *request, const Heapd__Request *message);
/* Appends the current refusal as a reply to no request, before a hang-up. */
void request_put_refusal(struct buffer *output, uint64_t id);

/* `body` may be NULL. It cannot fail for up to KEPT_REPLY_SIZE bytes, which is the most that a
 * request that changes anything may answer. */
bool request_answer(struct request *request, Heapd__Reply__BodyCase kind, ProtobufCMessage *body);
/* Sends a descriptor with the reply, and closes it. For requests that are safe to repeat. A
 * negative descriptor passes on its refusal. */
bool request_attach(struct request *request, int descriptor);
/* Leaves the request unanswered, to be served again shortly. Its connection waits meanwhile. */
bool request_postpone(struct request *request);
/* Refuses a read or a write of more than MAX_TRANSFER bytes. */
bool request_admit_transfer(uint64_t length);
/* MAX_TRANSFER bytes for building a reply. */
void *request_scratch(void);
