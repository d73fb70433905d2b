/* Decodes a request, has it handled, and commits its effects with its reply. */
#include "daemon/request.h"

#include "daemon/connection.h"
#include "daemon/lease.h"
#include "util/size.h"

#include <inttypes.h>

enum {
    DECODE_MEMORY = 2 * MAX_REQUEST
};

struct request_totals request_totals;

static struct arena arena;
static void *scratch;
static struct refusal standing_refusal;

bool requests_init(void)
{
    arena_init(&arena, sparse_new(DECODE_MEMORY), DECODE_MEMORY);
    scratch = sparse_new(MAX_TRANSFER);
    return arena.data && scratch;
}

void requests_refuse_all(void)
{
    standing_refusal = refusal;
}

bool request_admit_transfer(uint64_t length)
{
    return length <= MAX_TRANSFER ||
           refuse(HEAPD__ERROR__LIMIT, "a transfer of %" PRIu64 " bytes is above the limit of %d",
                  length, MAX_TRANSFER);
}

void *request_scratch(void)
{
    return scratch;
}

static bool reply_put(struct buffer *output, uint64_t id, Heapd__Reply__BodyCase kind,
                      ProtobufCMessage *body)
{
    Heapd__Reply reply = HEAPD__REPLY__INIT;

    reply.id = id;
    reply.body_case = kind;
    reply.refusal = (Heapd__Refusal *)body; /* any member of the union */
    return envelope_put(output, &reply.base);
}

/* The client has one request in flight, so it has no more use for the reply before. */
static void reply_keep(const struct request *request, size_t size)
{
    const struct buffer *output = request->output;

    assert(size <= KEPT_REPLY_SIZE);
    memcpy(state_reply(table_index(&clients, request->client)), output->data + output->end - size,
           size);
    STATE_SET(request->client->kept->reply, ((struct kept_reply){request->id, size}));
}

bool request_answer(struct request *request, Heapd__Reply__BodyCase kind, ProtobufCMessage *body)
{
    size_t before = buffer_length(request->output);

    if (!reply_put(request->output, request->id, kind, body))
        return refuse_errno("build the reply");
    if (request->client && request->client->kept->resumable && !state_is_clean())
        reply_keep(request, buffer_length(request->output) - before);
    state_commit();
    request->answered = true;
    return true;
}

bool request_attach(struct request *request, int descriptor)
{
    state_commit();
    return descriptor >= 0 && connection_attach(request->connection, descriptor);
}

bool request_postpone(struct request *request)
{
    state_commit();
    request->connection->postponed = true;
    request->answered = true;
    return true;
}

static Heapd__Refusal refusal_message(void)
{
    Heapd__Refusal message = HEAPD__REFUSAL__INIT;

    message.error = refusal.error;
    message.message = refusal.message;
    return message;
}

void request_put_refusal(struct buffer *output, uint64_t id)
{
    Heapd__Refusal message = refusal_message();

    reply_put(output, id, HEAPD__REPLY__BODY_REFUSAL, &message.base);
}

/* An administrator wants to hear of limits and damage, not of every miss. */
static int refusal_priority(void)
{
    switch (refusal.error) {
    case HEAPD__ERROR__CORRUPT:
    case HEAPD__ERROR__SYSTEM:
        return LOG_ERR;
    case HEAPD__ERROR__QUOTA:
    case HEAPD__ERROR__HEAP_FULL:
    case HEAPD__ERROR__LIMIT:
    case HEAPD__ERROR__DENIED:
    case HEAPD__ERROR__GUARD:
    case HEAPD__ERROR__PROTOCOL:
        return LOG_WARNING;
    default:
        return LOG_DEBUG;
    }
}

static void request_refuse(struct request *request)
{
    Heapd__Refusal message = refusal_message();

    request_totals.refusals++;
    if (request->client) {
        request->client->kept->refusals++;
        client_log(request->client, refusal_priority(), "%s", refusal.message);
    } else {
        connection_log_refusal(request->connection, refusal_priority());
    }
    request_answer(request, HEAPD__REPLY__BODY_REFUSAL, &message.base);
}

static bool request_is_repeat(const struct request *request)
{
    const struct kept_reply *reply = &request->client->kept->reply;

    return request->connection == request->client->resumed && reply->size &&
           reply->id == request->id;
}

static bool request_run(struct request *request, ProtobufCBinaryData frame)
{
    Heapd__Request message = HEAPD__REQUEST__INIT;
    struct client *client = request->client;
    bool decoded = envelope_decode(frame, &arena, &message.base);

    request->id = message.id;
    if (!decoded && arena.exhausted)
        return refuse(HEAPD__ERROR__LIMIT, "decoding the request needs more than the limit of %s",
                      size_format(DECODE_MEMORY).text);
    if (!decoded)
        return refuse(HEAPD__ERROR__PROTOCOL, "the frame is not a valid Request message");
    if (!client)
        return message.body_case == HEAPD__REQUEST__BODY_HELLO
                   ? handle_hello(request, message.hello)
                   : refuse(HEAPD__ERROR__PROTOCOL, "the first request must be a hello");

    if (request_is_repeat(request)) {
        request->answered = true;
        return buffer_append(request->output, state_reply(table_index(&clients, client)),
                             client->kept->reply.size);
    }
    client->kept->requests += !request->was_postponed;
    leases_drain_own(client);
    return request_dispatch(request, &message);
}

void request_serve(struct connection *connection, ProtobufCBinaryData frame, struct buffer *output)
{
    struct request request = {.connection = connection,
                              .client = connection->client,
                              .output = output,
                              .was_postponed = connection->postponed};

    connection->postponed = false;
    if (standing_refusal.error != HEAPD__ERROR__OK) {
        refusal = standing_refusal;
        request_put_refusal(output, 0);
        return;
    }
    if (frame.len == 0) {
        if (request.client)
            leases_wake(request.client);
    } else {
        request_totals.requests += !request.was_postponed;
        if (!request_run(&request, frame))
            request_refuse(&request);
        else if (!request.answered)
            request_answer(&request, HEAPD__REPLY__BODY__NOT_SET, NULL);
    }
    chores_run_new();
}
