/* Sending, and freeing what has been sent once every subscriber has passed it. A send usually
 * touches only its own cell, and looks at the subscribers' places now and then. */
#include "client/heap/block.h"
#include "client/heap/pointer.h"
#include "client/queue/queue.h"

/* A message's load is its size, or the least load if it is small. The sender sweeps when it has
 * sent a sweep's load, so large messages go back at once and small ones in groups. */
enum {
    LEAST_LOAD = 1 << 10,
    SWEEP_LOAD = 64 << 10,
    LOAD_FOR_DAEMON = 1 << 20,
};

/* What a full queue waits for: that a place acknowledges the message at a position. */
struct obstacle {
    const heapd_queue *queue;
    struct ring_need need;
};

static struct queue_seat *queue_seat(const heapd_queue *queue)
{
    return &queue->ring.page->seats[queue->seat_number];
}

static bool seat_is_lost(const heapd_queue *queue)
{
    return queue->sender && atomic_load(&queue_seat(queue)->tenant) != queue->heap->handle;
}

static uint64_t message_load(const struct queue_message *message)
{
    return max_u64(message->size, LEAST_LOAD);
}

/* ---- The roster ---- */

static bool roster_is_current(const heapd_queue *queue)
{
    return queue->has_roster &&
           atomic_load(&queue->ring.page->roster_version) == queue->roster_version;
}

/* If the daemon has no such file, the subscriber has just moved or gone, and the version shows it.
 */
static int roster_read_entry(heapd_queue *queue, uint32_t number, uint64_t deadline)
{
    struct ring *ring = &queue->ring;
    struct mapped_place *apart = &queue->apart[number];
    uint32_t entry = atomic_load(&ring->page->roster[number]);

    if (entry != apart->roster_entry) {
        place_unmap(apart->place);
        *apart = (struct mapped_place){0};

        int error = entry >= ROSTER_APART ? place_map(queue, number, deadline, &apart->place) : 0;
        if (error)
            return error;
        apart->roster_entry = entry;
    }
    if (entry != ROSTER_UNUSED) {
        queue->told[ring->place_count] = 0;
        ring->places[ring->place_count++] =
            apart->place ? apart->place : &ring->page->places[number];
    }
    return 0;
}

static int roster_follow(heapd_queue *queue, uint64_t deadline)
{
    int error = 0;

    queue->roster_version = atomic_load(&queue->ring.page->roster_version);
    queue->ring.place_count = 0;
    for (uint32_t number = 0; number < QUEUE_PLACES && !error; number++)
        error = roster_read_entry(queue, number, deadline);
    queue->has_roster = !error;
    if (error != HEAPD_E_NOT_FOUND)
        return error;
    return atomic_load(&queue->ring.page->roster_version) == queue->roster_version ? fail_damaged()
                                                                                   : 0;
}

/* ---- Freeing ---- */

/* A message that the daemon has adopted, or that was dropped while it was read, is left to it. */
static bool message_sweep(void *context, uint64_t position, const struct queue_message *message,
                          bool is_being_read)
{
    heapd_queue *queue = context;

    ORDER_AFTER_DAEMON(queue->heap->client); /* two handles map the places at different addresses */
    if (message->seat == queue->seat_number &&
        (is_being_read || !slot_dequeue(queue->heap, message->ref))) {
        queue->left_end = position + 1;
        queue->left_load += message_load(message);
    }
    return true;
}

static void queue_sweep(heapd_queue *queue, struct ring_moment moment)
{
    const struct ring *ring = &queue->ring;
    uint64_t first = atomic_load(&ring->page->first);

    queue->swept =
        ring_visit_spent(ring, moment, max_u64(queue->swept, first), message_sweep, queue);
    if (first >= queue->left_end)
        atomic_store_explicit(&queue_seat(queue)->from, queue->swept, memory_order_release);
    ring_pass_unclaimed(ring, queue->swept);
    if (queue->left_load >= LOAD_FOR_DAEMON) {
        queue->left_load = 0;
        atomic_store(&ring->page->wants_collection, true);
        client_nudge(queue->heap->client);
    }
}

/* Looks at the places, to free what it can and to find the room. It makes no request. Returns what
 * limits the room, which means nothing unless the roster is current. */
static struct ring_need queue_survey(heapd_queue *queue)
{
    const struct ring *ring = &queue->ring;
    struct ring_moment moment = ring_moment_at(ring, queue->next);

    queue->load = queue->room_end = 0;
    if (!roster_is_current(queue))
        return (struct ring_need){0};
    if (queue->sender)
        queue_sweep(queue, moment);

    struct ring_need full = ring_full_at(ring, moment);
    queue->full_at = full.position;
    queue->room_end = min_u64(ring_cells_end(ring), ring->drops ? UINT64_MAX : full.position);
    return (struct ring_need){full.position - ring->capacity, full.place};
}

/* ---- Room ---- */

static bool obstacle_has_moved(const void *context)
{
    const struct obstacle *obstacle = context;

    return atomic_load(&obstacle->need.place->acked) > obstacle->need.position ||
           !roster_is_current(obstacle->queue);
}

static int obstacle_wait(heapd_queue *queue, struct ring_need need, uint64_t deadline)
{
    if (!need.place)
        return fail_damaged();
    if (queue->when_full == HEAPD_QUEUE_FAIL)
        return fail(HEAPD_E_QUEUE_FULL,
                    "the queue is full; `heapctl queues` shows which subscriber is behind");

    int error = turn_wait(&queue->turn, queue->heap->client, &need.place->room, obstacle_has_moved,
                          &(struct obstacle){queue, need}, deadline);
    return error == HEAPD_E_TIMEOUT
               ? fail(error, "the queue had no room before the time ran out; `heapctl queues` "
                             "shows which subscriber is behind")
               : error;
}

/* The subscribers leave room, but the ring's cells are taken by messages that only the daemon can
 * free or set aside. */
static int cells_reclaim(heapd_queue *queue, uint64_t deadline)
{
    const struct ring *ring = &queue->ring;
    uint64_t first = atomic_load(&ring->page->first);
    struct ring_need need = ring_need(ring, ring_moment_at(ring, queue->next), first);
    Heapd__Queue collect = {.heap = queue->heap->handle, .queue = queue->id};
    struct call call = {
        .kind = REQUEST(COLLECT), .body = &collect, .deadline = call_deadline(deadline)};
    int error = client_complete(queue->heap->client, &call, NULL);

    if (error || queue->next < ring_cells_end(ring) || atomic_load(&ring->page->first) != first)
        return error;
    return obstacle_wait(queue, need, deadline);
}

static bool queue_is_ready(const heapd_queue *queue)
{
    return queue->next < queue->room_end && ring_head_is(&queue->ring, queue->next) &&
           roster_is_current(queue) && !seat_is_lost(queue);
}

/* Returns 0 once the queue has had room at its head. */
static int room_seek(heapd_queue *queue, uint64_t deadline)
{
    int error = 0;

    while (!error) {
        if (seat_is_lost(queue))
            return fail_removed("the queue");
        if (!ring_head_is(&queue->ring, queue->next))
            queue->next = ring_head(&queue->ring);
        if (queue->next < queue->room_end && roster_is_current(queue))
            return 0;

        struct ring_need need = queue_survey(queue);
        if (!roster_is_current(queue))
            error = roster_follow(queue, deadline);
        else if (queue->next < queue->room_end)
            return 0;
        else if (queue->next >= queue->full_at && !queue->ring.drops)
            error = obstacle_wait(queue, need, deadline);
        else
            error = cells_reclaim(queue, deadline);
    }
    return error;
}

/* ---- Sending ---- */

/* A subscriber that has only just joined is not among the places yet, so the daemon wakes it. */
static void queue_announce(heapd_queue *queue)
{
    const struct ring *ring = &queue->ring;
    bool concerns_daemon = !roster_is_current(queue);

    for (uint32_t i = 0; i < ring->place_count; i++) {
        bell_ring(&ring->places[i]->mail);
        concerns_daemon |=
            bell_concerns_daemon(&ring->places[i]->mail, queue->next, &queue->told[i]);
    }
    if (concerns_daemon)
        client_nudge(queue->heap->client);
}

static int message_publish(heapd_queue *queue, const struct queue_message *message)
{
    if (!ring_append(&queue->ring, message, &queue->next))
        return fail_damaged();
    atomic_store_explicit(&queue_seat(queue)->sending, 0, memory_order_relaxed);
    queue->next++;
    if (queue->next > queue->full_at)
        ring_drop_excess(&queue->ring, queue->next);
    queue_announce(queue);
    queue->load += message_load(message);
    if (queue->load >= SWEEP_LOAD || !queue->ring.place_count)
        queue_survey(queue);
    return 0;
}

/* Returns whether the block was leased, and so could be sent from the seat. */
static bool seat_send(heapd_queue *queue, void *block, int *error)
{
    struct queue_message message = {.seat = queue->seat_number};

    if (!queue->sender)
        return false;
    message.ref = slot_enqueue(queue->heap, block, &queue_seat(queue)->sending, &message.size);
    if (message.ref)
        *error = message_publish(queue, &message);
    else
        atomic_store_explicit(&queue_seat(queue)->sending, 0, memory_order_relaxed);
    return message.ref != 0;
}

/* The request never waits for room, since that would hold up the client's other threads. */
static int send_slowly(heapd_queue *queue, void *block, int timeout_ms)
{
    heapd_heap *heap = queue->heap;
    Heapd__Send send = {.heap = heap->handle, .queue = queue->id, .by_offset = true};
    uint64_t deadline = deadline_after(timeout_ms);
    int error = block_offset_of(heap, block, &send.offset);

    while (!error && !(error = room_seek(queue, deadline)) && !seat_send(queue, block, &error)) {
        error = client_ask(heap->client, REQUEST(SEND), &send);
        if (error != HEAPD_E_TIMEOUT || clock_now() >= deadline)
            break;
        error = 0;
        queue->room_end = 0;
    }
    return error;
}

int heapd_send(heapd_queue *queue, void *block, int timeout_ms)
{
    if (!queue || !block)
        return fail_missing(queue ? "the block" : "the queue");

    int error = heap_check(queue->heap, true);
    if (error)
        return error;

    ORDER_BEFORE_DAEMON(queue->heap->client);
    pthread_mutex_lock(&queue->turn.lock);
    if (!queue_is_ready(queue) || !seat_send(queue, block, &error))
        error = send_slowly(queue, block, timeout_ms);
    pthread_mutex_unlock(&queue->turn.lock);
    return error;
}
