/* The socket path of a load test: one thread serves many connections, and writes each one's whole
 * pipeline at once. It shares the machine with the daemon, so it does as little as it can. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "proto/spin.h"
#include "tools/bench/actor.h"
#include "tools/bench/wire.h"
#include "util/clock.h"

enum {
    MAX_EVENTS = 256,
    TICK_MS = 50 /* so that the end and Ctrl-C are noticed */
};

struct flight {
    uint64_t due_ns;
    enum action action;
    uint32_t count; /* of its items */
};

struct peer {
    struct actor actor;
    struct wire wire;
    uint32_t heap, space; /* handles */
    /* A ring of the requests in flight, and for each a batch's worth of sizes or refs. */
    struct flight *flights;
    uint64_t *items;
    uint32_t oldest, in_flight;
};

/* NULL unless the block lies inside the heap. */
static void *payload_of(const struct peer *peer, const struct kept_block *block)
{
    const struct plan *plan = peer->actor.plan;
    uint64_t offset = (block->ref & UINT32_MAX) * 16;

    return block->ref && offset + block->size < plan->reserved ? plan->payloads + offset : NULL;
}

/* ---- Requests ---- */

static uint32_t allocate_put(struct peer *peer, uint64_t *sizes)
{
    const uint32_t count = peer->actor.plan->batch;

    for (uint32_t i = 0; i < count; i++)
        sizes[i] = actor_next_size(&peer->actor);
    if (count == 1) {
        Heapd__Allocate one = HEAPD__ALLOCATE__INIT;

        one.heap = peer->heap;
        one.size = sizes[0];
        wire_put(&peer->wire, HEAPD__REQUEST__BODY_ALLOCATE, &one);
    } else {
        Heapd__AllocateBatch many = HEAPD__ALLOCATE_BATCH__INIT;

        many.heap = peer->heap;
        many.sizes = sizes;
        many.n_sizes = count;
        wire_put(&peer->wire, HEAPD__REQUEST__BODY_ALLOCATE_BATCH, &many);
    }
    return count;
}

static void target_put(struct peer *peer, Heapd__Request__BodyCase kind, heapd_ref ref)
{
    Heapd__Target target = HEAPD__TARGET__INIT;

    target.heap = peer->heap;
    target.ref = ref;
    wire_put(&peer->wire, kind, &target);
}

static uint32_t free_put(struct peer *peer, uint64_t *refs)
{
    struct actor *actor = &peer->actor;
    uint32_t count = 0;

    do {
        struct kept_block block = actor_drop(actor);

        actor_check(actor, &block, payload_of(peer, &block));
        refs[count++] = block.ref;
    } while (count < actor->plan->batch && actor->block_count);
    if (actor->plan->batch == 1) {
        target_put(peer, HEAPD__REQUEST__BODY_FREE, refs[0]);
    } else {
        Heapd__FreeBatch many = HEAPD__FREE_BATCH__INIT;

        many.heap = peer->heap;
        many.refs = refs;
        many.n_refs = count;
        wire_put(&peer->wire, HEAPD__REQUEST__BODY_FREE_BATCH, &many);
    }
    return count;
}

static void control_put(struct peer *peer, bool allocate)
{
    Heapd__ControlMemory control = HEAPD__CONTROL_MEMORY__INIT;

    control.space = peer->space;
    control.operation = allocate ? HEAPD_OP_ALLOC : HEAPD_OP_FREE;
    control.address = ACTOR_GUEST_PAGE;
    control.size = HEAPD_PAGE_SIZE;
    control.permissions = allocate ? HEAPD_PERM_READ | HEAPD_PERM_WRITE : 0;
    wire_put(&peer->wire, HEAPD__REQUEST__BODY_CONTROL_MEMORY, &control);
}

static uint64_t *items_of(const struct peer *peer, const struct flight *flight)
{
    return peer->items + (flight - peer->flights) * peer->actor.plan->batch;
}

/* Queues the next request, whose latency counts from `due_ns`. */
static void peer_issue(struct peer *peer, uint64_t due_ns)
{
    uint32_t slot = (peer->oldest + peer->in_flight++) % peer->actor.plan->pipeline;
    struct flight *flight = &peer->flights[slot];

    *flight = (struct flight){due_ns, actor_next(&peer->actor), 1};
    if (flight->action == ACTION_ALLOCATE)
        flight->count = allocate_put(peer, items_of(peer, flight));
    else if (flight->action == ACTION_FREE)
        flight->count = free_put(peer, items_of(peer, flight));
    else if (flight->action == ACTION_HOLD)
        target_put(peer, HEAPD__REQUEST__BODY_HOLD, peer->actor.shared.ref);
    else if (flight->action == ACTION_RELEASE)
        target_put(peer, HEAPD__REQUEST__BODY_RELEASE, peer->actor.shared.ref);
    else
        control_put(peer, flight->action == ACTION_GUEST_ALLOCATE);
}

/* ---- Replies: each of these returns false for one that makes no sense ---- */

static bool allocation_settle(struct peer *peer, int error, heapd_ref ref, uint64_t size)
{
    struct kept_block block = {.ref = ref, .size = (uint32_t)size};
    void *payload = payload_of(peer, &block);

    peer->actor.crowded |= error != 0;
    if (!error && payload)
        actor_keep(&peer->actor, block, payload);
    return error || payload;
}

static bool batch_settle(struct peer *peer, const struct flight *flight, const Heapd__Batch *batch)
{
    const bool allocated = flight->action == ACTION_ALLOCATE;
    const uint64_t *sizes = items_of(peer, flight);

    if (batch->errors.len != flight->count || batch->n_refs != (allocated ? flight->count : 0))
        return false;
    for (uint32_t i = 0; i < flight->count; i++) {
        int error = -batch->errors.data[i];

        if (allocated && !allocation_settle(peer, error, batch->refs[i], sizes[i]))
            return false;
        tally_outcome(peer->actor.tally, error);
    }
    return true;
}

static bool reply_settle(struct peer *peer, const struct flight *flight, const Heapd__Reply *reply)
{
    struct actor *actor = &peer->actor;
    const bool has_block = reply->body_case == HEAPD__REPLY__BODY_BLOCK;

    if (reply->body_case == HEAPD__REPLY__BODY_BATCH)
        return batch_settle(peer, flight, reply->batch);
    if (reply->body_case == HEAPD__REPLY__BODY_REFUSAL) {
        actor->crowded |= flight->action == ACTION_ALLOCATE;
        tally_outcome(actor->tally, -(int)reply->refusal->error);
        return true;
    }
    if (reply->body_case == HEAPD__REPLY__BODY_ANSWER) {
        tally_outcome(actor->tally, reply->answer->result ? HEAPD_E_FAULT : 0);
        return reply->answer->result || flight->action == ACTION_GUEST_FREE ||
               reply->answer->value == ACTOR_GUEST_PAGE;
    }
    tally_outcome(actor->tally, 0);
    if (flight->action == ACTION_ALLOCATE)
        return has_block && allocation_settle(peer, 0, reply->block->ref, *items_of(peer, flight));
    if (flight->action == ACTION_HOLD) {
        actor_check(actor, &actor->shared, payload_of(peer, &actor->shared));
        return has_block && reply->block->ref == actor->shared.ref;
    }
    return !has_block && (flight->action == ACTION_FREE || flight->action == ACTION_RELEASE);
}

/* Counts and checks the replies that have been received. */
static void peer_settle(struct peer *peer, uint64_t now_ns)
{
    Heapd__Reply reply;

    while (wire_take(&peer->wire, &reply)) {
        const struct flight *flight = &peer->flights[peer->oldest];

        if (peer->actor.plan->echo)
            tally_outcome(peer->actor.tally, 0);
        else
            peer->actor.tally->damaged += !reply_settle(peer, flight, &reply);
        tally_latency(peer->actor.tally, now_ns - flight->due_ns);
        peer->oldest = (peer->oldest + 1) % peer->actor.plan->pipeline;
        peer->in_flight--;
    }
}

/* ---- Setting up ---- */

static bool heap_open(struct peer *peer, const char *name, bool create, uint32_t *handle)
{
    Heapd__Open open = HEAPD__OPEN__INIT;
    Heapd__Reply reply;

    open.name = bytes_of(name);
    open.create = open.exclusive = open.temporary = create;
    if (!wire_ask(&peer->wire, HEAPD__REQUEST__BODY_OPEN, &open, HEAPD__REPLY__BODY_OPENED, &reply))
        return false;
    *handle = reply.opened->heap;
    return true;
}

static bool block_share(struct peer *peer)
{
    struct kept_block *shared = &peer->actor.shared;
    Heapd__Allocate allocate = HEAPD__ALLOCATE__INIT;
    Heapd__Reply reply;

    allocate.heap = peer->heap;
    allocate.size = shared->size = actor_next_size(&peer->actor);
    allocate.share = true;
    if (!wire_ask(&peer->wire, HEAPD__REQUEST__BODY_ALLOCATE, &allocate, HEAPD__REPLY__BODY_BLOCK,
                  &reply))
        return false;
    shared->ref = reply.block->ref;
    if (!payload_of(peer, shared))
        return worker_fail(peer->wire.worker, HEAPD_E_PROTOCOL, "a block is outside its heap");
    actor_stamp(&peer->actor, shared, payload_of(peer, shared));
    return true;
}

/* In a heap of its own, as the library would have it. */
static bool space_create(struct peer *peer)
{
    Heapd__CreateSpace create = HEAPD__CREATE_SPACE__INIT;
    char name[HEAPD_NAME_SIZE];
    Heapd__Reply reply;

    actor_name_space(&peer->actor, name);
    create.name = bytes_of(name);
    if (!heap_open(peer, name, true, &create.heap) ||
        !wire_ask(&peer->wire, HEAPD__REQUEST__BODY_CREATE_SPACE, &create, HEAPD__REPLY__BODY_SPACE,
                  &reply))
        return false;
    peer->space = reply.space->space;
    return true;
}

static bool peer_open(struct worker *worker, void *memory, uint32_t index)
{
    const struct plan *plan = worker->plan;
    struct peer *peer = memory;

    peer->flights = calloc(plan->pipeline, sizeof(*peer->flights));
    peer->items = calloc((size_t)plan->pipeline * plan->batch, sizeof(*peer->items));
    if (!peer->flights || !peer->items || !actor_init(&peer->actor, plan, &worker->tally, index))
        return worker_fail(worker, HEAPD_E_SYSTEM, "out of memory");
    if (plan->echo)
        return wire_open(&peer->wire, worker);
    return wire_open(&peer->wire, worker) && heap_open(peer, plan->heap, false, &peer->heap) &&
           (!actor_needs_shared_block(&peer->actor) || block_share(peer)) &&
           (!actor_needs_space(&peer->actor) || space_create(peer));
}

static void peer_close(void *memory)
{
    struct peer *peer = memory;

    wire_close(&peer->wire);
    actor_deinit(&peer->actor);
    free(peer->flights);
    free(peer->items);
}

/* ---- The loops ---- */

static bool peer_has_room(const struct peer *peer)
{
    return peer->in_flight < peer->actor.plan->pipeline;
}

static void peer_refill(struct peer *peer, uint64_t now_ns)
{
    while (peer_has_room(peer))
        peer_issue(peer, now_ns);
    wire_send(&peer->wire);
}

/* A lone client waits as the library does: it polls briefly, and then sleeps. */
static void lone_client_drive(struct worker *worker, struct peer *peer)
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
static void closed_loop_drive(struct worker *worker, struct peer *peers, int epoll)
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
static void open_loop_drive(struct worker *worker, struct peer *peers, int epoll)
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

static void peers_drive(struct worker *worker)
{
    struct peer *peers = worker->clients;

    if (worker->plan->clients == 1 && !worker->plan->rate) {
        lone_client_drive(worker, peers);
        return;
    }
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    for (struct peer *peer = peers; peer < peers + worker->client_count; peer++) {
        struct epoll_event readable = {.events = EPOLLIN, .data.ptr = peer};

        if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, peer->wire.socket, &readable))
            worker_fail(worker, HEAPD_E_SYSTEM, "cannot watch a socket: %s", strerror(errno));
    }
    if (worker->plan->rate)
        open_loop_drive(worker, peers, epoll);
    else
        closed_loop_drive(worker, peers, epoll);
    if (epoll >= 0)
        close(epoll);
}

const struct driver socket_driver = {sizeof(struct peer), peer_open, peers_drive, peer_close};
