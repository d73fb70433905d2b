/* Calls to the daemon, and carrying on with the next daemon when one dies. */
#include "client/core/call.h"

#include "client/core/handle.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Not an error yet: the socket has ended, and another daemon may carry on. */
    CALL_CUT = 1,
    RECEIVE_SIZE = 16 << 10,
    KEPT_BUFFER = 4 << 20,
    RETRY_MS = 5,
    HELLO_TRIES = 100,
};

static int fail_not_heapd(const heapd_client *client)
{
    return fail(HEAPD_E_PROTOCOL, "%s did not answer as heapd does", client->address.sun_path);
}

static int socket_send(int socket, struct buffer output)
{
    while (buffer_length(&output) > 0)
        if (buffer_send(&output, socket, -1, 0) < 0 && errno != EINTR)
            return CALL_CUT;
    return 0;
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
static int reply_receive(heapd_client *client, int socket, uint64_t id, Heapd__Reply *reply,
                         int *descriptor)
{
    for (;;) {
        ProtobufCBinaryData envelope;
        enum envelope_status status = envelope_take(&client->input, MAX_REPLY, &envelope);

        if (status == ENVELOPE_TOO_LARGE)
            return fail_not_heapd(client);
        if (status == ENVELOPE_READY) {
            int error = reply_decode(client, envelope, reply);

            if (error || reply->id == id || reply->id == 0)
                return error;
            continue;
        }
        if (!buffer_reserve(&client->input, RECEIVE_SIZE))
            return fail_errno("receive the reply");

        ssize_t received = socket_wait(client, socket, descriptor);
        if (received == 0 || (received < 0 && errno != EINTR))
            return CALL_CUT;
    }
}

static int exchange(heapd_client *client, int socket, const Heapd__Request *request,
                    Heapd__Reply *reply, int *descriptor)
{
    client->output.start = client->output.end = 0;
    if (!envelope_put(&client->output, &request->base))
        return fail_errno("build the request");
    if (buffer_length(&client->output) > ENVELOPE_PREFIX + MAX_REQUEST)
        return fail(HEAPD_E_LIMIT, "the request is larger than the limit of %d bytes", MAX_REQUEST);

    /* A daemon that hung up may have said why first, so the reply is looked for. After any other
     * failure, part of the envelope may have gone, and only another socket is of use. */
    if (socket_send(socket, client->output) == CALL_CUT && errno != EPIPE && errno != ECONNRESET)
        return CALL_CUT;

    int error = reply_receive(client, socket, request->id, reply, descriptor);
    if (error == CALL_CUT)
        client->input.start = client->input.end = 0;
    else if (!error && reply->body_case == REPLY(REFUSAL))
        error = fail(reply->refusal->error > 0 ? -(int)reply->refusal->error : HEAPD_E_PROTOCOL,
                     "%s", reply->refusal->message);
    return error;
}

/* Connects and says hello. On success the socket is the client's. */
static int hello_exchange(heapd_client *client, Heapd__Hello *hello)
{
    Heapd__Request request = request_of(UINT64_MAX, REQUEST(HELLO), &hello->base);
    Heapd__Reply reply = HEAPD__REPLY__INIT;
    int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int error;

    if (peer < 0)
        return fail_errno("make a socket");
    hello->protocol = PROTOCOL_VERSION;
    if (connect(peer, (struct sockaddr *)&client->address, sizeof(client->address)) == 0)
        error = exchange(client, peer, &request, &reply, NULL);
    else if (errno == EINTR)
        error = CALL_CUT;
    else
        error = fail(HEAPD_E_NO_DAEMON,
                     "no daemon answers on %s (%m); start the heapd service, or use `heapctl run`",
                     client->address.sun_path);

    if (!error && (reply.body_case != REPLY(STATUS) || reply.status->token.len != TOKEN_SIZE))
        error = fail_not_heapd(client);
    if (error) {
        close(peer);
        return error;
    }
    memcpy(client->token, reply.status->token.data, TOKEN_SIZE);
    client->socket = peer;
    return 0;
}

int client_introduce(heapd_client *client, Heapd__Hello *hello)
{
    int error = CALL_CUT;

    hello->resumable = true;
    for (int tries = 0; error == CALL_CUT && tries < HELLO_TRIES; tries++)
        error = hello_exchange(client, hello);
    if (error == CALL_CUT)
        return fail(HEAPD_E_NO_DAEMON, "%s keeps hanging up", client->address.sun_path);
    client->lifeline = client->socket;
    return error;
}

/* The lifeline hangs up once neither a daemon nor the descriptor store has its other end. */
static bool lifeline_is_cut(const heapd_client *client, int wait_ms)
{
    struct pollfd lifeline = {.fd = client->lifeline};

    return poll(&lifeline, 1, wait_ms) > 0;
}

static void client_give_up(heapd_client *client)
{
    struct handle *handle;

    client->gone = true;
    LIST_FOREACH (handle, &client->handles, link)
        if (handle->kind->stop)
            handle->kind->stop(handle);
}

static int client_resume(heapd_client *client)
{
    Heapd__Hello hello = HEAPD__HELLO__INIT;

    if (client->socket >= 0 && client->socket != client->lifeline)
        close(client->socket);
    client->socket = -1;
    hello.token = (ProtobufCBinaryData){TOKEN_SIZE, client->token};

    for (int wait_ms = 0; !lifeline_is_cut(client, wait_ms); wait_ms = RETRY_MS) {
        int error = hello_exchange(client, &hello);

        if (error == HEAPD_E_GONE)
            break;
        /* Any other trouble may pass, and giving up would leave the call in doubt. */
        if (!error || error == HEAPD_E_VERSION)
            return error;
    }
    client_give_up(client);
    return client_check(client);
}

static int call_locked(heapd_client *client, const Heapd__Request *request, Heapd__Reply *reply,
                       int *descriptor)
{
    int error = client->socket < 0 ? CALL_CUT
                                   : exchange(client, client->socket, request, reply, descriptor);

    while (error == CALL_CUT && !(error = client_resume(client)))
        error = exchange(client, client->socket, request, reply, descriptor);
    return error;
}

ProtobufCMessage *body_init(Heapd__Request__BodyCase kind, void *body)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&heapd__request__descriptor, kind);

    if (body)
        ((ProtobufCMessage *)body)->descriptor = field->descriptor;
    return body;
}

static int call(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                Heapd__Reply__BodyCase expected, Heapd__Reply *reply, int *descriptor)
{
    int error = client_check(client);

    if (error)
        return error;
    pthread_mutex_lock(&client->lock);

    Heapd__Request request = request_of(++client->last_id, kind, body_init(kind, body));
    error = call_locked(client, &request, reply, descriptor);
    ORDER_AFTER_DAEMON(client);
    if (!error && reply->body_case != expected)
        error = fail(HEAPD_E_PROTOCOL, "the daemon gave an answer of the wrong kind");
    if (error)
        client_finish(client);
    return error;
}

int client_call(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                Heapd__Reply__BodyCase expected, void *answer)
{
    Heapd__Reply reply = HEAPD__REPLY__INIT;
    int error = call(client, kind, body, expected, &reply, NULL);

    if (!error && answer)
        memcpy(answer, &reply.refusal, sizeof(void *)); /* any member of the union */
    return error;
}

/* If another thread has the lock, that thread sends the nudge once its call has finished. */
static void nudge_if_owed(heapd_client *client)
{
    static const char empty_envelope[ENVELOPE_PREFIX];

    while (client->owes_nudge && pthread_mutex_trylock(&client->lock) == 0) {
        int saved_errno = errno;

        client->owes_nudge = false;
        ssize_t sent =
            send(client->lifeline, empty_envelope, ENVELOPE_PREFIX, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && lifeline_is_cut(client, 0))
            client_give_up(client);
        pthread_mutex_unlock(&client->lock);
        errno = saved_errno;
    }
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
    nudge_if_owed(client);
}

int client_fetch(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                 Heapd__Reply__BodyCase expected, void *copy)
{
    const ProtobufCMessage *answer = NULL;
    int error = client_call(client, kind, body, expected, &answer);

    if (error)
        return error;
    if (copy)
        memcpy(copy, answer, answer->descriptor->sizeof_message);
    client_finish(client);
    return 0;
}

int client_ask(heapd_client *client, Heapd__Request__BodyCase kind, void *body)
{
    return client_fetch(client, kind, body, HEAPD__REPLY__BODY__NOT_SET, NULL);
}

int client_ask_descriptor(heapd_client *client, Heapd__Request__BodyCase kind, void *body,
                          int *descriptor)
{
    Heapd__Reply reply = HEAPD__REPLY__INIT;
    int received = -1;
    int error = call(client, kind, body, HEAPD__REPLY__BODY__NOT_SET, &reply, &received);

    if (error) {
        if (received >= 0)
            close(received);
        return error;
    }
    client_finish(client);
    if (received < 0)
        return fail(HEAPD_E_SYSTEM, "this process has no room for another descriptor");
    *descriptor = received;
    return 0;
}

void client_nudge(heapd_client *client)
{
    client->owes_nudge = true;
    nudge_if_owed(client);
}
