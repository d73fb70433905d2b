/* The socket path of a load test: one thread serves many connections, and writes each one's whole
 * pipeline at once. It shares the machine with the daemon, so it does as little as it can. */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "proto/spin.h"
#include "tools/bench/peer.h"
#include "util/clock.h"

enum {
    MAX_EVENTS = 256,
    TICK_MS = 50 /* so that the end and Ctrl-C are noticed */
};

static void peer_refill(struct peer *peer, uint64_t now_ns)
{
    while (peer_has_room(peer))
        peer_issue(peer, now_ns);
    wire_send(&peer->wire);
}

/* A lone client waits as the library does: it polls briefly, and then sleeps. */
static void lone_run(struct worker *worker, struct peer *peer)
{
    struct spin spin = {.window_ns = SPIN_DEFAULT_US * 1000};
    struct pollfd readable = {.fd = peer->wire.socket, .events = POLLIN};

    for (uint64_t now_ns = clock_now(); worker_goes_on(worker, now_ns);) {
        bool received = false;

        peer_refill(peer, now_ns);
        if (spin_begin(&spin))
            while (!(received = wire_receive(&peer->wire)) && spin_continue(&spin))
                ;
        if (!received && poll(&readable, 1, TICK_MS) > 0)
            wire_receive(&peer->wire);
        now_ns = clock_now();
        peer_settle(peer, now_ns);
    }
}

static void replies_collect(const struct worker *worker, int epoll, int timeout_ms)
{
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(epoll, events, MAX_EVENTS, timeout_ms);

    for (int i = 0; i < count; i++) {
        struct peer *peer = events[i].data.ptr;

        if (!wire_receive(&peer->wire))
            continue;
        uint64_t now_ns = clock_now();
        peer_settle(peer, now_ns);
        if (worker->plan->rate)
            wire_send(&peer->wire);
        else
            peer_refill(peer, now_ns);
    }
}

/* Each client sends more as soon as it has been answered. */
static void closed_loop_run(struct worker *worker, struct peer *peers, int epoll)
{
    for (uint32_t i = 0; i < worker->client_count; i++)
        peer_refill(&peers[i], clock_now());
    while (worker_goes_on(worker, clock_now()))
        replies_collect(worker, epoll, TICK_MS);
}

static bool request_is_due(const struct worker *worker, uint64_t now_ns)
{
    return worker_due(worker) <= now_ns;
}

/* Requests fall due at a fixed rate, and go to the clients in turn. One that finds every pipeline
 * full waits, and its latency grows. */
static void open_loop_run(struct worker *worker, struct peer *peers, int epoll)
{
    uint32_t next = 0;

    for (uint64_t now_ns; worker_goes_on(worker, now_ns = clock_now());) {
        for (uint32_t i = 0; i < worker->client_count && request_is_due(worker, now_ns); i++) {
            struct peer *peer = &peers[next];

            for (; peer_has_room(peer) && request_is_due(worker, now_ns); worker->issued++)
                peer_issue(peer, worker_due(worker));
            wire_send(&peer->wire);
            next = (next + 1) % worker->client_count;
        }
        worker_doze(worker, epoll,
                    request_is_due(worker, now_ns) ? UINT64_MAX : worker_due(worker));
        replies_collect(worker, epoll, 0);
    }
}

static void peers_run(struct worker *worker)
{
    struct peer *peers = worker->clients;

    if (worker->plan->clients == 1 && !worker->plan->rate) {
        lone_run(worker, peers);
        return;
    }
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    for (struct peer *peer = peers; peer < peers + worker->client_count; peer++) {
        struct epoll_event readable = {.events = EPOLLIN, .data.ptr = peer};

        if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, peer->wire.socket, &readable))
            worker_fail(worker, HEAPD_E_SYSTEM, "cannot watch a socket: %s", strerror(errno));
    }
    if (worker->plan->rate)
        open_loop_run(worker, peers, epoll);
    else
        closed_loop_run(worker, peers, epoll);
    if (epoll >= 0)
        close(epoll);
}

const struct driver socket_driver = {sizeof(struct peer), peer_open, peers_run, peer_close};
