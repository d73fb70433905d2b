/* Calls to the daemon, and carrying on with the next daemon when one dies. */
#include "client/core/call.h"

#include "client/core/handle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    /* Not an error yet: the socket has ended, and another daemon may carry on. */
    CALL_CUT = 1,
    RECEIVE_SIZE = 16 << 10,
    KEPT_BUFFER = 4 << 20,
    RETRY_MS = 5,
    HELLO_TRIES = 100,
    NAP_MS = 100, /* no system call blocks for longer, so that a wait can be given up */
    GRACE_MS = 1000,
};

struct posted {
    struct posted *next;
    Heapd__Request__BodyCase kind;
    ProtobufCMessage *body;
};

/* One call, while it is under way. */
struct exchange {
    heapd_client *client;
    uint64_t deadline;
    uint64_t next_question; /* when to ask the program whether it gives up */
    int *descriptor;
    bool need_not_wait;
    Heapd__Reply reply;
};

static ProtobufCMessage *body_init(Heapd__Request__BodyCase kind, void *body)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&heapd__request__descriptor, kind);

    if (body)
        ((ProtobufCMessage *)body)->descriptor = field->descriptor;
    return body;
}

ProtobufCMessage *body_copy(Heapd__Request__BodyCase kind, void *body)
{
    const ProtobufCMessage *message = body_init(kind, body);
    uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(message) + 1);
    ProtobufCMessage *copy =
        bytes ? protobuf_c_message_unpack(message->descriptor, NULL,
                                          protobuf_c_message_pack(message, bytes), bytes)
              : NULL;

    free(bytes);
    return copy;
}

uint64_t call_deadline(uint64_t wait_deadline)
{
    return wait_deadline == NO_DEADLINE
               ? 0
               : max_u64(wait_deadline, clock_now()) + GRACE_MS * NS_PER_MS;
}

/* ---- One request and its reply ---- */

static int fail_not_heapd(const heapd_client *client)
{
    return fail(HEAPD_E_PROTOCOL, "%s did not answer as heapd does", client->address.sun_path);
}

/* After a nap or a signal: 0 to go on waiting. */
static int patience_check(struct exchange *exchange)
{
    const heapd_client *client = exchange->client;
    uint64_t now = clock_now();
    bool gives_up = false;

    if (!client->gives_up) {
        gives_up = exchange->deadline && now >= exchange->deadline;
    } else if (now >= exchange->next_question) {
        gives_up = exchange->next_question && client->gives_up(client->context);
        exchange->next_question = now + NAP_MS * NS_PER_MS;
    }
    return gives_up ? fail(HEAPD_E_TIMEOUT, "the daemon on %s does not answer; it may be stopped",
                           client->address.sun_path)
                    : 0;
}

static bool wait_was_broken(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* A daemon that hung up may have said why first, so that is no failure here: the reply is looked
 * for. After any other, part of the envelope may have gone, and only another socket is of use. */
static int output_send(struct exchange *exchange, int socket)
{
    struct buffer *output = &exchange->client->output;
    int error = 0;

    while (!error && buffer_length(output) > 0) {
        if (buffer_send(output, socket, -1, 0) >= 0)
            continue;
        if (errno == EPIPE || errno == ECONNRESET)
            break;
        error = wait_was_broken() ? patience_check(exchange) : CALL_CUT;
    }
    return error;
}

static ssize_t socket_wait(heapd_client *client, int socket, int *descriptor)
{
    ssize_t received;

    if (spin_begin(&client->spin)) {
        do
            received = buffer_receive(&client->input, socket, descriptor, MSG_DONTWAIT);
        while (received < 0 && errno == EAGAIN && spin_continue(&client->spin));
        if (received >= 0 || errno != EAGAIN)
            return received;
    }
    return buffer_receive(&client->input, socket, descriptor, 0);
}

static int reply_decode(heapd_client *client, ProtobufCBinaryData envelope, Heapd__Reply *reply)
{
    struct arena *arena = &client->arena;

    while (!envelope_decode(envelope, arena, &reply->base)) {
        size_t size = 4 * arena->size + 2 * envelope.len + 1024;

        if (!arena->exhausted)
            return fail_not_heapd(client);

        void *memory = realloc(arena->data, size);
        if (!memory)
            return fail_errno("decode the reply");
        arena_init(arena, memory, size);
    }
    return 0;
}

/* Passes over the replies to calls that gave up. A refusal with id 0 comes before a hang-up. */
static int reply_receive(struct exchange *exchange, int socket, uint64_t id)
{
    heapd_client *client = exchange->client;
    int error = 0;

    while (!error) {
        ProtobufCBinaryData envelope;
        enum envelope_status status = envelope_take(&client->input, MAX_REPLY, &envelope);

        if (status == ENVELOPE_TOO_LARGE)
            return fail_not_heapd(client);
        if (status == ENVELOPE_READY) {
            exchange->reply = (Heapd__Reply)HEAPD__REPLY__INIT;
            error = reply_decode(client, envelope, &exchange->reply);
            if (exchange->reply.id == id || exchange->reply.id == 0)
                break;
            continue;
        }
        if (!buffer_reserve(&client->input, RECEIVE_SIZE))
            return fail_errno("receive the reply");

        ssize_t received = socket_wait(client, socket, exchange->descriptor);
        if (received <= 0)
            error = received < 0 && wait_was_broken() ? patience_check(exchange) : CALL_CUT;
    }
    return error;
}

static bool reply_is_refusal(const Heapd__Reply *reply)
{
    return reply->body_case == REPLY(REFUSAL);
}

static int reply_error(const Heapd__Reply *reply)
{
    if (!reply_is_refusal(reply))
        return 0;
    return fail(reply->refusal->error > 0 ? -(int)reply->refusal->error : HEAPD_E_PROTOCOL, "%s",
                reply->refusal->message);
}

static int request_put(heapd_client *client, const Heapd__Request *request)
{
    if (!envelope_put(&client->output, &request->base))
        return fail_errno("build the request");
    if (buffer_length(&client->output) <= ENVELOPE_PREFIX + MAX_REQUEST)
        return 0;
    client->output.end = client->output.start;
    return fail(HEAPD_E_LIMIT, "the request is larger than the limit of %d bytes", MAX_REQUEST);
}

/* Sends what waits in the output, and receives the reply with this id. */
static int exchange_complete(struct exchange *exchange, int socket, uint64_t id)
{
    int error = output_send(exchange, socket);

    return error ? error : reply_receive(exchange, socket, id);
}

/* ---- Hello, and hello again after a restart ---- */

static void socket_abandon(heapd_client *client)
{
    client->input.end = client->input.start;
    client->output.end = client->output.start;
    client->socket = -1;
    client->unanswered = false;
}

/* Replaces the successor with a socket that is not connected. */
static int successor_renew(heapd_client *client)
{
    RESERVE_STANDARD_STREAMS;
    struct timeval nap = {.tv_usec = NAP_MS * 1000};

    descriptor_close(&client->successor);
    client->successor = descriptor_of(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (client->successor.fd < 0 ||
        setsockopt(client->successor.fd, SOL_SOCKET, SO_RCVTIMEO, &nap, sizeof(nap)) < 0 ||
        setsockopt(client->successor.fd, SOL_SOCKET, SO_SNDTIMEO, &nap, sizeof(nap)) < 0) {
        descriptor_close(&client->successor);
        return fail_errno("make a socket");
    }
    return 0;
}

static int successor_connect(struct exchange *exchange)
{
    heapd_client *client = exchange->client;
    int error = client->successor.fd < 0 ? successor_renew(client) : 0;

    while (!error && connect(client->successor.fd, (struct sockaddr *)&client->address,
                             sizeof(client->address)) < 0)
        error =
            wait_was_broken()
                ? patience_check(exchange)
                : fail(
                      HEAPD_E_NO_DAEMON,
                      "no daemon answers on %s (%m); start the heapd service, or use `heapctl run`",
                      client->address.sun_path);
    return error;
}

/* Connects the successor and says hello. On success it carries the calls. */
static int hello_exchange(heapd_client *client, Heapd__Hello *hello, uint64_t deadline)
{
    Heapd__Request request = request_of(UINT64_MAX, REQUEST(HELLO), hello);
    struct exchange exchange = {.client = client, .deadline = deadline};
    const Heapd__Reply *reply = &exchange.reply;
    int error = successor_connect(&exchange);

    if (error)
        return error;
    hello->protocol = PROTOCOL_VERSION;
    if (!(error = request_put(client, &request)) &&
        !(error = exchange_complete(&exchange, client->successor.fd, request.id)) &&
        !(error = reply_error(reply)) &&
        (reply->body_case != REPLY(STATUS) || reply->status->token.len != TOKEN_SIZE))
        error = fail_not_heapd(client);
    if (error) {
        socket_abandon(client);
        successor_renew(client);
        return error;
    }
    memcpy(client->token, reply->status->token.data, TOKEN_SIZE);
    client->socket = client->successor.fd;
    return 0;
}

int client_introduce(heapd_client *client, Heapd__Hello *hello)
{
    DEFER_CANCELLATION;
    int error = CALL_CUT;

    hello->resumable = true;
    for (int tries = 0; error == CALL_CUT && tries < HELLO_TRIES; tries++)
        error = hello_exchange(client, hello, 0);
    if (error == CALL_CUT)
        return fail(HEAPD_E_NO_DAEMON, "%s keeps hanging up", client->address.sun_path);
    if (error)
        return error;
    client->lifeline = client->successor;
    client->successor = NO_DESCRIPTOR;
    return successor_renew(client);
}

/* The lifeline hangs up once neither a daemon nor the descriptor store has its other end. */
static bool lifeline_is_cut(const heapd_client *client, int wait_ms)
{
    struct pollfd lifeline = {.fd = client->lifeline.fd};

    return poll_until(&lifeline, deadline_after(wait_ms)) > 0;
}

/* `last_word` is the refusal with which the daemon ended the client, or NULL. */
static int client_end(heapd_client *client, const Heapd__Refusal *last_word)
{
    struct handle *handle;

    if (last_word && !client->gone)
        snprintf(client->end_reason, sizeof(client->end_reason), "%s", last_word->message);
    client->gone = true;
    LIST_FOREACH (handle, &client->handles, link)
        if (handle->kind->stop)
            handle->kind->stop(handle);
    return client_check(client);
}

/* Once the lifeline is cut. The daemon's reason may still wait to be read. */
static int client_end_unasked(heapd_client *client)
{
    struct exchange exchange = {.client = client, .deadline = clock_now()};
    int socket = client->socket >= 0 ? client->socket : client->lifeline.fd;
    bool has_reason = reply_receive(&exchange, socket, 0) == 0 && reply_is_refusal(&exchange.reply);

    return client_end(client, has_reason ? exchange.reply.refusal : NULL);
}

static int client_resume(struct exchange *exchange)
{
    heapd_client *client = exchange->client;
    Heapd__Hello hello = HEAPD__HELLO__INIT;

    if (client->socket >= 0 && client->socket == client->successor.fd)
        successor_renew(client);
    socket_abandon(client);
    hello.token = (ProtobufCBinaryData){TOKEN_SIZE, client->token};

    for (int wait_ms = 0; !lifeline_is_cut(client, wait_ms); wait_ms = RETRY_MS) {
        int error = hello_exchange(client, &hello, exchange->deadline);

        if (error == HEAPD_E_GONE)
            break;
        /* Any other trouble may pass, and giving up would leave the call in doubt. */
        if (!error || error == HEAPD_E_VERSION || error == HEAPD_E_TIMEOUT ||
            (error = patience_check(exchange)))
            return error;
    }
    return client_end_unasked(client);
}

/* ---- What is sent without waiting ---- */

static void nudge_send(heapd_client *client)
{
    static const char empty_envelope[ENVELOPE_PREFIX];

    /* It must not land inside a request that is half sent, and any request does its work too. */
    if (buffer_length(&client->output) == 0 &&
        send(client->lifeline.fd, empty_envelope, ENVELOPE_PREFIX, MSG_DONTWAIT | MSG_NOSIGNAL) <
            0 &&
        lifeline_is_cut(client, 0))
        client_end_unasked(client);
}

/* NULL if there is no memory. */
static struct posted *posted_new(Heapd__Request__BodyCase kind, void *body)
{
    struct posted *posted = malloc(sizeof(*posted));

    if (!posted)
        return NULL;
    *posted = (struct posted){.kind = kind, .body = body_copy(kind, body)};
    if (posted->body)
        return posted;
    free(posted);
    return NULL;
}

/* Returns the next one. */
static struct posted *posted_free(struct posted *posted)
{
    struct posted *next = posted->next;

    protobuf_c_message_free_unpacked(posted->body, NULL);
    free(posted);
    return next;
}

static void begun_forget(heapd_client *client)
{
    if (client->begun)
        posted_free(client->begun);
    client->begun = NULL;
}

void client_drop_posted(heapd_client *client)
{
    begun_forget(client);
    while (client->posted)
        client->posted = posted_free(client->posted);
}

static void posted_send(heapd_client *client)
{
    for (struct posted *posted = atomic_exchange(&client->posted, NULL); posted;
         posted = posted_free(posted)) {
        Heapd__Request request = request_of(client->last_id + 1, posted->kind, posted->body);

        if (envelope_put(&client->output, &request.base)) {
            begun_forget(client); /* only the last request is safe to send again */
            client->last_id++;
            client->unanswered = true;
            buffer_send(&client->output, client->socket, -1, MSG_DONTWAIT);
        }
    }
}

/* If another thread has the lock, that thread comes here once its call has finished. */
static void owed_send(heapd_client *client)
{
    bool has_socket = true;

    while ((client->owes_nudge || (client->posted && has_socket)) &&
           pthread_mutex_trylock(&client->lock) == 0) {
        DEFER_CANCELLATION;
        KEEP_ERRNO;

        has_socket = client->socket >= 0;
        if (has_socket)
            posted_send(client);
        if (atomic_exchange(&client->owes_nudge, false))
            nudge_send(client);
        pthread_mutex_unlock(&client->lock);
    }
}

void client_nudge(heapd_client *client)
{
    client->owes_nudge = true;
    owed_send(client);
}

void client_probe(heapd_client *client)
{
    DEFER_CANCELLATION;
    KEEP_ERRNO;

    /* A thread that has the lock is in a call, and will find out by itself. */
    if (!lifeline_is_cut(client, 0) || pthread_mutex_trylock(&client->lock) != 0)
        return;
    client_end_unasked(client);
    pthread_mutex_unlock(&client->lock);
}

void client_post(heapd_client *client, Heapd__Request__BodyCase kind, void *body)
{
    struct posted *posted = posted_new(kind, body);

    if (!posted)
        return;
    while (!atomic_compare_exchange_weak(&client->posted, &posted->next, posted))
        continue;
    owed_send(client);
}

/* ---- Calls ---- */

static int client_lock(struct exchange *exchange)
{
    int status = pthread_mutex_trylock(&exchange->client->lock);
    int error = 0;

    while (status && status != EDEADLK && !error) {
        struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + NAP_MS * NS_PER_MS);

        status = pthread_mutex_timedlock(&exchange->client->lock, &until);
        if (status == ETIMEDOUT)
            error = patience_check(exchange);
    }
    return status == EDEADLK
               ? fail(HEAPD_E_BUSY, "this thread is inside another call on the client")
               : error;
}

/* Finishes the last request, or a new one that has been put in the output. */
static int request_complete(struct exchange *exchange)
{
    heapd_client *client = exchange->client;
    int error = exchange_complete(exchange, client->socket, client->last_id);

    client->unanswered = error == HEAPD_E_TIMEOUT;
    if (!error && exchange->reply.id == 0 && reply_is_refusal(&exchange->reply))
        return client_end(client, exchange->reply.refusal);
    return error;
}

/* Sends what is in the output. False if the caller should read on after all: the reply is there
 * already, or the socket is full or has ended. */
static bool request_leave_unanswered(heapd_client *client, const Heapd__Request *request)
{
    struct pollfd current = {.fd = client->socket, .events = POLLIN};

    buffer_send(&client->output, client->socket, -1, MSG_DONTWAIT);
    if (buffer_length(&client->output) > 0 || poll(&current, 1, 0) != 0)
        return false;
    client->begun = posted_new(request->body_case, request->sync); /* any member of the union */
    client->unanswered = client->begun;
    return client->unanswered;
}

/* Gets a request to the daemon, or to the next one. `error` is how the socket was last found. */
static int request_deliver(struct exchange *exchange, const Heapd__Request *request, int error,
                           bool need_not_wait)
{
    heapd_client *client = exchange->client;

    while (!error || (error == CALL_CUT && !(error = client_resume(exchange)))) {
        if ((error = request_put(client, request)))
            break;
        client->last_id = request->id;
        if (need_not_wait && request_leave_unanswered(client, request)) {
            exchange->reply = (Heapd__Reply)HEAPD__REPLY__INIT;
            return 0;
        }
        if (!(error = request_complete(exchange)))
            break;
    }
    return error;
}

/* The daemon keeps one reply for each client, so an unanswered request is seen through first. */
static int last_request_finish(struct exchange *exchange)
{
    heapd_client *client = exchange->client;
    int error = client->socket < 0 ? CALL_CUT : client->unanswered ? request_complete(exchange) : 0;

    if (client->begun && error == CALL_CUT) {
        Heapd__Request again =
            request_of(client->last_id, client->begun->kind, client->begun->body);

        error = request_deliver(exchange, &again, error, false);
    }
    if (error != HEAPD_E_TIMEOUT)
        begun_forget(client);
    return error;
}

static int call_locked(struct exchange *exchange, const struct call *call)
{
    Heapd__Request request =
        request_of(exchange->client->last_id + 1, call->kind, body_init(call->kind, call->body));
    int error = last_request_finish(exchange);

    exchange->descriptor = call->descriptor;
    error = request_deliver(exchange, &request, error, exchange->need_not_wait);
    return error ? error : reply_error(&exchange->reply);
}

static int call_for_descriptor(struct exchange *exchange, const struct call *call)
{
    RESERVE_STANDARD_STREAMS;

    *call->descriptor = -1;

    int error = call_locked(exchange, call);
    if (!error && *call->descriptor < 0)
        return fail(HEAPD_E_SYSTEM, "this process has no room for another descriptor");
    if (error) {
        close_quietly(*call->descriptor);
        *call->descriptor = -1;
    }
    return error;
}

static int call_perform(heapd_client *client, const struct call *call, bool need_not_wait,
                        void *answer)
{
    DEFER_CANCELLATION;
    KEEP_ERRNO;
    struct exchange exchange = {
        .client = client, .deadline = call->deadline, .need_not_wait = need_not_wait};
    int error = client_check(client);

    if (error || (error = client_lock(&exchange)))
        return error;
    error = call->descriptor ? call_for_descriptor(&exchange, call) : call_locked(&exchange, call);
    ORDER_AFTER_DAEMON(client);
    if (!error && exchange.reply.body_case != call->expected)
        error = fail(HEAPD_E_PROTOCOL, "the daemon gave an answer of the wrong kind");
    if (error)
        client_finish(client);
    else if (answer)
        memcpy(answer, &exchange.reply.refusal, sizeof(void *)); /* any member of the union */
    return error;
}

int client_perform(heapd_client *client, const struct call *call, void *answer)
{
    return call_perform(client, call, false, answer);
}

void client_finish(heapd_client *client)
{
    if (client->arena.size > KEPT_BUFFER) {
        free(client->arena.data);
        arena_init(&client->arena, NULL, 0);
    }
    if (client->input.capacity > KEPT_BUFFER && buffer_length(&client->input) == 0)
        buffer_deinit(&client->input);
    pthread_mutex_unlock(&client->lock);
    owed_send(client);
}

int client_call(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                Heapd__Reply__BodyCase expected, void *answer)
{
    return client_perform(client, &(struct call){.kind = kind, .body = body, .expected = expected},
                          answer);
}

int client_complete(heapd_client *client, const struct call *call, void *copy)
{
    const ProtobufCMessage *answer = NULL;
    int error = client_perform(client, call, &answer);

    if (error)
        return error;
    if (copy)
        memcpy(copy, answer, answer->descriptor->sizeof_message);
    client_finish(client);
    return 0;
}

int client_fetch(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                 Heapd__Reply__BodyCase expected, void *copy)
{
    return client_complete(client, &(struct call){.kind = kind, .body = body, .expected = expected},
                           copy);
}

int client_ask(heapd_client *client, Heapd__Request__BodyCase kind, void *body)
{
    return client_complete(client, &(struct call){.kind = kind, .body = body}, NULL);
}

int client_begin(heapd_client *client, Heapd__Request__BodyCase kind, void *body)
{
    int error = call_perform(client, &(struct call){.kind = kind, .body = body}, true, NULL);

    if (!error)
        client_finish(client);
    return error;
}

int client_ask_descriptor(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                          int *descriptor)
{
    return client_complete(
        client, &(struct call){.kind = kind, .body = body, .descriptor = descriptor}, NULL);
}
