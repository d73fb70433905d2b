/* Sends requests and takes replies on a plain socket. */
#include "tools/bench/wire.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tools/bench/echo.h"

enum {
    RECEIVE_SIZE = 16384,
    ARENA_SIZE = 32 * MAX_BATCH,
    PATIENCE_MS = 60000
};

static bool wire_fail_errno(struct wire *wire, const char *action)
{
    int error = errno == EPIPE || errno == ECONNRESET ? HEAPD_E_GONE : HEAPD_E_SYSTEM;

    return worker_fail(wire->worker, error, "cannot %s the daemon: %s", action, strerror(errno));
}

void wire_put(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    Heapd__Request request = request_of(++wire->sent, kind, body);

    if (!envelope_put(&wire->output, &request.base))
        wire_fail_errno(wire, "write to");
}

/* If the socket is full, replies are on their way, and the rest is sent when they come. */
void wire_send(struct wire *wire)
{
    if (buffer_length(&wire->output) &&
        buffer_send(&wire->output, wire->socket, -1, MSG_DONTWAIT) < 0 && errno != EAGAIN)
        wire_fail_errno(wire, "write to");
}

bool wire_receive(struct wire *wire)
{
    ssize_t size = buffer_reserve(&wire->input, RECEIVE_SIZE)
                       ? buffer_receive(&wire->input, wire->socket, NULL, MSG_DONTWAIT)
                       : -1;

    if (size == 0)
        worker_fail(wire->worker, HEAPD_E_GONE, "the daemon has closed the connection");
    else if (size < 0 && errno != EAGAIN)
        wire_fail_errno(wire, "read from");
    return size > 0;
}

bool wire_take(struct wire *wire, Heapd__Reply *reply)
{
    static _Thread_local alignas(max_align_t) unsigned char memory[ARENA_SIZE];
    ProtobufCBinaryData envelope;
    struct arena arena;
    enum envelope_status status = envelope_take(&wire->input, ARENA_SIZE, &envelope);

    if (status == ENVELOPE_PARTIAL)
        return false;
    *reply = (Heapd__Reply)HEAPD__REPLY__INIT;
    if (wire->worker->plan->echo)
        return true;
    arena_init(&arena, memory, sizeof(memory));
    if (status != ENVELOPE_READY || !envelope_decode(envelope, &arena, &reply->base))
        return worker_fail(wire->worker, HEAPD_E_PROTOCOL, "a reply is malformed");
    /* A connection that is turned away is told why, unasked. */
    if (!reply->id && reply->body_case == HEAPD__REPLY__BODY_REFUSAL)
        return worker_fail(wire->worker, -(int)reply->refusal->error, "%s",
                           reply->refusal->message);
    if (reply->id != ++wire->received || reply->id > wire->sent)
        return worker_fail(wire->worker, HEAPD_E_PROTOCOL, "a reply is out of order");
    return true;
}

static bool wire_await(const struct wire *wire)
{
    struct pollfd readable = {.fd = wire->socket, .events = POLLIN};
    int count;

    do
        count = poll(&readable, 1, PATIENCE_MS);
    while (count < 0 && errno == EINTR);
    return count > 0;
}

bool wire_ask(struct wire *wire, Heapd__Request__BodyCase kind, void *body,
              Heapd__Reply__BodyCase expected, Heapd__Reply *reply)
{
    wire_put(wire, kind, body);
    /* If this fails, the daemon's reason may still be there to read. */
    buffer_send(&wire->output, wire->socket, -1, 0);
    while (!wire_take(wire, reply)) {
        if (wire->worker->error)
            return false;
        if (!wire_await(wire))
            return worker_fail(wire->worker, HEAPD_E_TIMEOUT, "the daemon does not answer");
        wire_receive(wire);
    }
    if (reply->body_case == HEAPD__REPLY__BODY_REFUSAL)
        return worker_fail(wire->worker, -(int)reply->refusal->error, "%s",
                           reply->refusal->message);
    return reply->body_case == expected ||
           worker_fail(wire->worker, HEAPD_E_PROTOCOL, "a reply is of the wrong kind");
}

bool wire_open(struct wire *wire, struct worker *worker)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    Heapd__Hello hello = HEAPD__HELLO__INIT;
    Heapd__Reply reply;

    wire->worker = worker;
    if (worker->plan->echo) {
        wire->socket = echo_connect(worker->plan->echo);
        return wire->socket >= 0 || worker_fail(worker, HEAPD_E_SYSTEM,
                                                "cannot connect to the echo: %s", strerror(errno));
    }
    wire->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", worker->plan->socket_path);
    if (wire->socket < 0 || connect(wire->socket, (struct sockaddr *)&address, sizeof(address)))
        return wire_fail_errno(wire, "connect to");
    hello.protocol = PROTOCOL_VERSION;
    hello.label = bytes_of(PLAN_LABEL);
    hello.quota = worker->plan->quota;
    return wire_ask(wire, HEAPD__REQUEST__BODY_HELLO, &hello, HEAPD__REPLY__BODY_STATUS, &reply);
}

void wire_close(struct wire *wire)
{
    char unwanted[RECEIVE_SIZE];

    if (!wire->worker || wire->socket < 0)
        return;
    /* The daemon hangs up in turn, once it has ended the client. */
    if (!shutdown(wire->socket, SHUT_WR) && wire->received)
        while (wire_await(wire) && read(wire->socket, unwanted, sizeof(unwanted)) > 0)
            ;
    close(wire->socket);
    buffer_deinit(&wire->input);
    buffer_deinit(&wire->output);
}
