/* Watches. One ends when its client closes the socket, or the handle that it came through. */
#include "daemon/model/watch.h"

#include "daemon/model/hooks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

struct watch {
    union {
        uv_poll_t poll;
        uv_timer_t timer;
    };
    int socket;             /* with `poll` */
    struct client *sleeper; /* with `timer`: whose request it is for */
    struct charge charges;
    const void *through;
    char topic[NAME_SIZE];
    LIST_ENTRY(watch) of_client, of_subject;
};

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

void watch_close(struct watch *watch)
{
    if (!watch)
        return;
    LIST_REMOVE(watch, of_client);
    LIST_REMOVE(watch, of_subject);
    CHARGES_END(watch->charges);
    uv_close((uv_handle_t *)&watch->poll, on_closed);
    if (watch->sleeper) {
        watch->sleeper->sleeper = NULL;
        hooks.wake(watch->sleeper);
    } else {
        close(watch->socket);
    }
}

static void on_hang_up(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    watch_close((struct watch *)poll);
}

/* The smallest send buffer bounds what unread bytes cost the kernel. */
static bool watch_connect(struct watch *watch, int *peer)
{
    int sockets[2];
    int smallest = 0;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, sockets) < 0)
        return false;
    if (setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof(smallest)) < 0 ||
        uv_poll_init(uv_default_loop(), &watch->poll, sockets[0]) < 0) {
        close(sockets[0]);
        close(sockets[1]);
        return false;
    }
    uv_poll_start(&watch->poll, UV_READABLE, on_hang_up);
    watch->socket = sockets[0];
    *peer = sockets[1];
    return true;
}

static void watch_link(struct watch *watch, struct watch_list *list, struct client *client,
                       const void *through, const char *topic)
{
    watch->through = through;
    snprintf(watch->topic, NAME_SIZE, "%s", topic);
    LIST_INSERT_HEAD(&client->watches, watch, of_client);
    LIST_INSERT_HEAD(list, watch, of_subject);
}

int watch_new(struct watch_list *list, struct client *client, const void *through,
              const char *topic)
{
    int peer = -1;

    if (!user_may_add(client->user, USER_WATCHES))
        return -1;

    struct watch *watch = calloc(1, sizeof(*watch));
    if (!watch || !watch_connect(watch, &peer)) {
        free(watch);
        refuse_errno("make a watch");
        return -1;
    }
    watch_link(watch, list, client, through, topic);
    user_add(client->user, USER_WATCHES, &watch->charges, COST_CONNECTION);
    return peer;
}

static void on_deadline(uv_timer_t *timer)
{
    watch_close((struct watch *)timer);
}

bool watch_for_request(struct watch_list *list, struct client *client, const void *through,
                       const char *topic)
{
    struct watch *watch = calloc(1, sizeof(*watch));

    if (!watch)
        return refuse_errno("wait");
    uv_timer_init(uv_default_loop(), &watch->timer);
    if (client->wait_deadline != UINT64_MAX)
        uv_timer_start(&watch->timer, on_deadline,
                       room_under(client->wait_deadline, clock_now()) / NS_PER_MS + 1, 0);
    watch->sleeper = client;
    client->sleeper = watch;
    watch_link(watch, list, client, through, topic);
    return true;
}

/* If the byte cannot be sent, a hang-up wakes the watcher as well, and it subscribes again. */
static void watch_wake(struct watch *watch)
{
    if (watch->sleeper)
        watch_close(watch);
    else if (send(watch->socket, "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN)
        shutdown(watch->socket, SHUT_WR);
}

void watches_notify(const struct watch_list *list, const char *topic)
{
    for (struct watch *watch = LIST_FIRST(list), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_subject);
        if (!watch->topic[0] || strcmp(watch->topic, topic) == 0)
            watch_wake(watch);
    }
}

void watches_close_of(struct client *client, const void *through)
{
    for (struct watch *watch = LIST_FIRST(&client->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, of_client);
        if (watch->through == through)
            watch_close(watch);
    }
}

void watches_close_list(struct watch_list *list)
{
    while (!LIST_EMPTY(list))
        watch_close(LIST_FIRST(list));
}
