/* Watches. The daemon's socket is replaced after a restart, so callers poll an epoll descriptor
 * that has it inside. */
#include "client/core/watch.h"

#include "client/core/call.h"
#include "client/core/handle.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    NOTHING_PENDING = 1
};

struct heapd_watch {
    struct handle listed; /* first, so that a leak checker finds the watch from its client */
    heapd_client *client;
    Heapd__Request__BodyCase kind;
    ProtobufCMessage *body;
    pthread_mutex_t lock; /* for the socket */
    struct descriptor epoll, socket;
};

static void watch_unsubscribe(heapd_watch *watch)
{
    /* A forked child may have the socket too, and then closing it would leave it in the set. */
    epoll_ctl(watch->epoll.fd, EPOLL_CTL_DEL, watch->socket.fd, NULL);
    descriptor_close(&watch->socket);
}

static int watch_subscribe(heapd_watch *watch, uint64_t deadline)
{
    struct epoll_event readable = {.events = EPOLLIN};
    int socket = -1;
    struct call call = {.kind = watch->kind,
                        .body = watch->body,
                        .deadline = call_deadline(deadline),
                        .descriptor = &socket};
    int error = client_complete(watch->client, &call, NULL);

    /* The old socket keeps the watch readable, so it goes first only if its number is needed. */
    if (error == HEAPD_E_SYSTEM && watch->socket.fd >= 0) {
        watch_unsubscribe(watch);
        error = client_complete(watch->client, &call, NULL);
    }
    if (error)
        return error;
    watch_unsubscribe(watch);
    watch->socket = descriptor_of(socket);
    if (epoll_ctl(watch->epoll.fd, EPOLL_CTL_ADD, socket, &readable) == 0)
        return 0;
    descriptor_close(&watch->socket);
    return fail_errno("poll a watch");
}

static void watch_free(struct handle *listed)
{
    heapd_watch *watch = CONTAINER_OF(listed, heapd_watch, listed);

    client_close_descriptor(watch->client, &watch->socket);
    client_close_descriptor(watch->client, &watch->epoll);
    protobuf_c_message_free_unpacked(watch->body, NULL);
    free(watch);
}

static const struct handle_kind watch_kind = {.discard = watch_free};

int watch_new(heapd_client *client, Heapd__Request__BodyCase kind, void *body, heapd_watch **made)
{
    int error = made ? client_check(client) : fail_missing("the place for the watch");

    if (error)
        return error;

    RESERVE_STANDARD_STREAMS;
    heapd_watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return fail_errno("make a watch");
    *watch = (heapd_watch){.client = client,
                           .kind = kind,
                           .body = body_copy(kind, body),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .epoll = descriptor_of(epoll_create1(EPOLL_CLOEXEC)),
                           .socket = NO_DESCRIPTOR};
    error = watch->body && watch->epoll.fd >= 0 ? watch_subscribe(watch, NO_DEADLINE)
                                                : fail_errno("make a watch");
    if (error) {
        watch_free(&watch->listed);
        return error;
    }
    handle_add(client, &watch->listed, &watch_kind);
    *made = watch;
    return 0;
}

void watch_set_parent(heapd_watch *watch, const struct handle *parent)
{
    handle_set_parent(watch->client, &watch->listed, parent);
}

int heapd_watch_fd(const heapd_watch *watch)
{
    if (!watch)
        return fail_missing("the watch");
    return *watch->client->key ? watch->epoll.fd : client_check(watch->client);
}

/* NOTHING_PENDING, 0 for a change, or an error. Changes may have been missed while the daemon was
 * away, so subscribing again counts as one. */
static int watch_take(heapd_watch *watch, uint64_t deadline)
{
    DEFER_CANCELLATION;
    char bytes[256];

    pthread_mutex_lock(&watch->lock);

    ssize_t received = recv(watch->socket.fd, bytes, sizeof(bytes), MSG_DONTWAIT);
    int result = 0;
    if (received < 0 && errno == EAGAIN)
        result = NOTHING_PENDING;
    else if (received <= 0)
        result = watch_subscribe(watch, deadline);
    pthread_mutex_unlock(&watch->lock);
    return result;
}

/* The sleep holds no lock, so it can stay a cancellation point, as other long waits in libc are. */
int heapd_watch_wait(heapd_watch *watch, int timeout_ms)
{
    uint64_t deadline = deadline_after(timeout_ms);
    int result = watch ? client_check(watch->client) : fail_missing("the watch");

    if (result)
        return result;
    while ((result = watch_take(watch, deadline)) == NOTHING_PENDING) {
        struct pollfd readable = {.fd = watch->epoll.fd, .events = POLLIN};
        int ready = timeout_ms == 0 ? 0 : poll_until(&readable, deadline);

        if (ready <= 0)
            return ready < 0 ? fail_errno("wait for a watch")
                             : fail(HEAPD_E_TIMEOUT, "nothing changed before the time ran out");
    }
    return result;
}

void heapd_watch_close(heapd_watch *watch)
{
    if (watch)
        handle_discard(watch->client, &watch->listed);
}
