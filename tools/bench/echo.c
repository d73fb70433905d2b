/* The bare echo. It polls briefly before it sleeps, because the daemon does so too. */
#include "tools/bench/echo.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/spin.h"

enum {
    MAX_EVENTS = 256,
    TICK_MS = 10, /* so that the stop is noticed */
    BUFFER_SIZE = 65536,
};

struct echo {
    int epoll;
    pthread_t thread;
    atomic_bool stops;
};

static void connection_serve(int socket)
{
    char bytes[BUFFER_SIZE];
    ssize_t size = recv(socket, bytes, sizeof(bytes), MSG_DONTWAIT);

    if (size == 0 || (size < 0 && errno != EAGAIN) ||
        (size > 0 && send(socket, bytes, (size_t)size, MSG_NOSIGNAL) < 0))
        close(socket);
}

static void *echo_main(void *argument)
{
    struct echo *echo = argument;
    struct spin spin = {.window_ns = SPIN_DEFAULT_US * 1000};
    struct epoll_event events[MAX_EVENTS];

    for (int count = 0; count > 0 || !echo->stops;) {
        count = 0;
        if (spin_begin(&spin))
            while (!(count = epoll_wait(echo->epoll, events, MAX_EVENTS, 0)) &&
                   spin_continue(&spin))
                ;
        if (!count)
            count = epoll_wait(echo->epoll, events, MAX_EVENTS, TICK_MS);
        for (int i = 0; i < count; i++)
            connection_serve(events[i].data.fd);
    }
    return NULL;
}

bool echo_start(struct call *call, struct echo **echo)
{
    struct echo *made = call_alloc(call, 1, sizeof(*made));

    if (!made)
        return false;
    made->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (made->epoll >= 0 && (errno = pthread_create(&made->thread, NULL, echo_main, made)) == 0) {
        *echo = made;
        return true;
    }
    call_refuse_errno(call, "cannot start the echo");
    if (made->epoll >= 0)
        close(made->epoll);
    return false;
}

int echo_connect(struct echo *echo)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct epoll_event readable = {.events = EPOLLIN, .data.fd = ends[1]};
    if (epoll_ctl(echo->epoll, EPOLL_CTL_ADD, ends[1], &readable) == 0)
        return ends[0];
    close(ends[0]);
    close(ends[1]);
    return -1;
}

void echo_stop(struct echo *echo)
{
    if (!echo)
        return;
    echo->stops = true;
    pthread_join(echo->thread, NULL);
    close(echo->epoll);
}
