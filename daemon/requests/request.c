#include "daemon/requests/request.h"

#include "daemon/model/footprint.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/requests/table.h"
#include "util/size.h"

enum {
    DECODE_MEMORY = 2 * MAX_REQUEST
};

struct request_totals request_totals;

static struct arena decoded;

bool requests_init(void)
{
    request_totals.started_ms = now_ms();
    arena_init(&decoded, sparse_new(DECODE_MEMORY), DECODE_MEMORY);
    return decoded.data && answers_init();
}

bool request_decode(struct request *request, struct client *client, ProtobufCBinaryData bytes)
{
    /* Field by field, because the room for the answer is large and needs no clearing. */
    request->client = client;
    request->message = (Heapd__Request)HEAPD__REQUEST__INIT;
    request->type = NULL;
    request->attachment = NULL;
    request->descriptor = -1;
    request->is_repeat = request->is_postponed = request->is_empty = false;

    if (envelope_decode(bytes, &decoded, &request->message.base))
        return true;
    if (decoded.exhausted)
        return refuse(HEAPD__ERROR__LIMIT, "decoding the request needs more than the limit of %s",
                      size_format(DECODE_MEMORY).text);
    return refuse(HEAPD__ERROR__PROTOCOL, "the frame is not a valid Request message");
}

/* A request names its heap or its space in its first field. */
static uint32_t subject_id(const struct request *request)
{
    const ProtobufCMessage *body = (const ProtobufCMessage *)request->message.sync;

    return *(const uint32_t *)((const char *)body + body->descriptor->fields[0].offset);
}

static bool subject_find(struct request *request, enum subject subject)
{
    if (subject == ON_NOTHING)
        return true;
    if (subject < ON_SPACE) {
        request->attachment = attachment_find(request->client, subject_id(request),
                                              subject == WRITES_HEAP ? ACCESS_WRITE : ACCESS_READ);
        return request->attachment;
    }
    request->space = space_by_id(subject_id(request));
    request->attachment = request->space ? space_attachment(request->space, request->client) : NULL;
    if (!request->attachment)
        return refuse(HEAPD__ERROR__ENDED,
                      "space %u has ended, or is in no heap that this client has open",
                      subject_id(request));
    return space_allows(request->space, request->attachment, subject - ON_SPACE);
}

static bool request_handle(struct request *request)
{
    const struct request_type *type = request_type_of(request->message.body_case);

    if (!type)
        return refuse(HEAPD__ERROR__UNSUPPORTED,
                      "unsupported request; this is heapd " HEAPD_VERSION);
    request->type = type;
    if (type->answer)
        type->answer->message_init(&request->answer.base);
    return subject_find(request, type->subject) && type->handle(request);
}

bool request_dispatch(struct request *request)
{
    struct kept_client *kept = request->client->kept;

    request->is_repeat =
        request->is_resumed && kept->reply.size && kept->reply.id == request->message.id;
    if (request->is_repeat)
        return true;
    kept->requests +=
        !request->was_postponed && request->message.body_case != HEAPD__REQUEST__BODY_HELLO;
    watch_close(request->client->sleeper); /* of a request on a socket that it has left */
    if (!request->was_postponed)
        request->client->effort = 0;
    effort_begin(&request->client->effort);

    bool succeeded = leases_drain_own(request->client) && request_handle(request);
    /* A refusal or a figure may be wrong while some of the work is still to be done. */
    if (!effort_end(&request->client->effort) && !(succeeded && request->type->changes))
        request->is_postponed = true;
    return succeeded;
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

void refusal_put(struct buffer *output, uint64_t id)
{
    Heapd__Refusal message = HEAPD__REFUSAL__INIT;

    message.error = refusal.error;
    message.message = refusal.message;
    reply_put(output, id, HEAPD__REPLY__BODY_REFUSAL, &message.base);
}

static bool request_put_answer(struct request *request, struct buffer *output)
{
    size_t before = buffer_length(output);

    if (!reply_put(output, request->message.id,
                   request->is_empty ? HEAPD__REPLY__BODY__NOT_SET : request->type->answer_case,
                   &request->answer.base))
        return refuse_errno("build the reply");
    /* A reply this long belongs to a request that changed nothing, so it can still be refused. */
    if (buffer_length(output) - before <= SHORT_ENVELOPE || user_may_buffer(request->client->user))
        return true;
    output->end = output->start + before;
    return false;
}

static void request_put_refusal(struct request *request, struct buffer *output)
{
    request_totals.refusals++;
    if (request->client) {
        request->client->kept->refusals++;
        client_log(request->client, refusal_priority(), "%s", refusal.message);
    }
    refusal_put(output, request->message.id);
}

/* A resumable client has one request in flight, so it has no more use for the reply before. A reply
 * that is long, or has a descriptor, cannot be kept, so its request must be safe to repeat. */
static void request_keep_reply(const struct request *request, const void *reply, size_t size)
{
    struct client *client = request->client;

    if (!request->type || !request->type->changes || !client->kept->resumable ||
        request->descriptor >= 0)
        return;
    if (size > KEPT_REPLY_SIZE) {
        assert(state_is_clean());
        return;
    }
    memcpy(state_reply(table_index(&clients, client)), reply, size);
    STATE_SET(client->kept->reply, ((struct kept_reply){request->message.id, size}));
}

void request_finish(struct request *request, bool succeeded, struct buffer *output)
{
    size_t before = buffer_length(output);

    request_totals.requests += !request->was_postponed;
    if (request->is_repeat) {
        buffer_append(output, state_reply(table_index(&clients, request->client)),
                      request->client->kept->reply.size);
    } else if (!request->is_postponed) {
        if (!succeeded || !request_put_answer(request, output))
            request_put_refusal(request, output);
        request_keep_reply(request, output->data + output->start + before,
                           buffer_length(output) - before);
    }
    state_commit();
    if (request->attachment)
        hosted_heap_weigh(request->attachment->hosted, request->client->user);
    answer_release_memory();
}
