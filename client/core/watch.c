/* Watches. The daemon's socket is replaced after a restart, so callers poll an epoll descriptor
 * that has it inside. */
#include "client/core/watch.h"

#include "client/core/call.h"
#include "client/core/handle.h"
#include "util/arithmetic.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

struct heapd_watch {
    heapd_client *client;
    Heapd__Request__BodyCase kind;
    ProtobufCMessage *body;
    pthread_mutex_t lock; /* for the socket */
    int epoll, socket;
    struct handle listed;
};

static ProtobufCMessage *message_copy(const ProtobufCMessage *message)
{
    uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(message) + 1);
    ProtobufCMessage *copy =
        bytes ? protobuf_c_message_unpack(message->descriptor, NULL,
                                          protobuf_c_message_pack(message, bytes), bytes)
              : NULL;

    free(bytes);
    return copy;
}

static int watch_subscribe(heapd_watch *watch)
{
    struct epoll_event readable = {.events = EPOLLIN};
    int socket = -1;
    int error = client_ask_descriptor(watch->client, watch->kind, watch->body, &socket);

    if (error)
        return error;
    if (epoll_ctl(watch->epoll, EPOLL_CTL_ADD, socket, &readable) < 0) {
        error = fail_errno("poll a watch");
        close(socket);
        return error;
    }
    if (watch->socket >= 0) {
        epoll_ctl(watch->epoll, EPOLL_CTL_DEL, watch->socket, NULL);
        close(watch->socket);
    }
    watch->socket = socket;
    return 0;
}

static void watch_free(struct handle *listed)
{
    heapd_watch *watch = CONTAINER_OF(listed, heapd_watch, listed);

    if (watch->socket >= 0)
        close(watch->socket);
    if (watch->epoll >= 0)
        close(watch->epoll);
    protobuf_c_message_free_unpacked(watch->body, NULL);
    free(watch);
}

static const struct handle_kind watch_kind = {.discard = watch_free};

int watch_new(heapd_client *client, Heapd__Request__BodyCase kind, void *body, heapd_watch **made)
{
    if (!made)
        return fail_missing("the place for the watch");

    heapd_watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return fail_errno("make a watch");
    *watch = (heapd_watch){.client = client,
                           .kind = kind,
                           .body = message_copy(body_init(kind, body)),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .epoll = epoll_create1(EPOLL_CLOEXEC),
                           .socket = -1};

    int error =
        watch->body && watch->epoll >= 0 ? watch_subscribe(watch) : fail_errno("make a watch");
    if (error) {
        watch_free(&watch->listed);
        return error;
    }
    handle_add(client, &watch->listed, &watch_kind);
    *made = watch;
    return 0;
}

int heapd_watch_fd(const heapd_watch *watch)
{
    return watch ? watch->epoll : fail_missing("the watch");
}

/* HEAPD_E_TIMEOUT, with no message, if nothing was pending. Changes may have been missed while the
 * daemon was away, so subscribing again counts as one. */
static int watch_take(heapd_watch *watch)
{
    char bytes[256];

    pthread_mutex_lock(&watch->lock);

    ssize_t received = recv(watch->socket, bytes, sizeof(bytes), MSG_DONTWAIT);
    int error = 0;
    if (received < 0 && errno == EAGAIN)
        error = HEAPD_E_TIMEOUT;
    else if (received <= 0)
        error = watch_subscribe(watch);
    pthread_mutex_unlock(&watch->lock);
    return error;
}

int heapd_watch_wait(heapd_watch *watch, int timeout_ms)
{
    int error = watch ? client_check(watch->client) : fail_missing("the watch");

    if (error)
        return error;

    struct pollfd readable = {.fd = watch->epoll, .events = POLLIN};
    error = watch_take(watch);
    while (error == HEAPD_E_TIMEOUT && timeout_ms != 0 && poll(&readable, 1, timeout_ms) > 0)
        error = watch_take(watch);
    return error == HEAPD_E_TIMEOUT
               ? fail(error, "nothing changed before the time ran out or a signal came")
               : error;
}

void heapd_watch_close(heapd_watch *watch)
{
    if (watch)
        handle_discard(watch->client, &watch->listed);
}
