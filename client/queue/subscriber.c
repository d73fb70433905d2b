/* Subscribing, receiving and acknowledging. */
#include "client/core/watch.h"
#include "client/heap/mapping.h"
#include "client/queue/queue.h"

#include <stdlib.h>

struct heapd_subscriber {
    heapd_heap *heap;
    const struct ring *ring;
    struct queue_place *place;
    uint32_t id;
    struct handle listed;
    heapd_watch *_Atomic watch; /* once its descriptor has been asked for */
    struct turn turn;
    uint64_t told; /* for the bell of its acknowledgements */
};

heapd_subscriber *subscriber_of_handle(struct handle *listed)
{
    return CONTAINER_OF(listed, heapd_subscriber, listed);
}

static Heapd__Subscriber subscriber_target(const heapd_subscriber *subscriber)
{
    return (Heapd__Subscriber){.heap = subscriber->heap->handle, .subscriber = subscriber->id};
}

static bool place_is_lost(const heapd_subscriber *subscriber)
{
    return atomic_load(&subscriber->place->tenant) != subscriber->heap->handle;
}

static inline int subscriber_check(const heapd_subscriber *subscriber)
{
    int error = subscriber ? heap_check(subscriber->heap, false) : fail_missing("the subscriber");

    return !error && place_is_lost(subscriber) ? fail_removed("the subscriber or its queue")
                                               : error;
}

/* ---- Coming and going ---- */

static void subscriber_free(struct handle *listed)
{
    heapd_subscriber *subscriber = subscriber_of_handle(listed);

    if (subscriber->heap->read_only)
        place_unmap(subscriber->place);
    free(subscriber);
}

static const struct handle_kind subscriber_kind = {.discard = subscriber_free};

static void subscriber_leave(const heapd_subscriber *subscriber, bool remove)
{
    Heapd__Subscriber target = subscriber_target(subscriber);

    target.remove = remove;
    if (*subscriber->heap->key)
        client_ask(subscriber->heap->client, REQUEST(CLOSE_SUBSCRIBER), &target);
}

static int subscriber_join(heapd_subscriber *subscriber, heapd_queue *queue, const char *name)
{
    heapd_heap *heap = queue->heap;
    Heapd__Subscribe subscribe = {
        .heap = heap->handle, .queue = queue->id, .name = bytes_of(name), .maps = true};
    Heapd__Subscribed answer;
    int error =
        client_fetch(heap->client, REQUEST(SUBSCRIBE), &subscribe, REPLY(SUBSCRIBED), &answer);

    if (error)
        return error;
    *subscriber =
        (heapd_subscriber){.heap = heap,
                           .ring = &queue->ring,
                           .place = &queue->ring.page->places[answer.place % QUEUE_PLACES],
                           .id = answer.subscriber};
    turn_init(&subscriber->turn, heap->client);
    if (heap->read_only &&
        (error = place_map(queue, answer.place, NO_DEADLINE, &subscriber->place)))
        subscriber_leave(subscriber, answer.created);
    return error;
}

int heapd_subscribe(heapd_queue *queue, const char *name, heapd_subscriber **subscriber)
{
    if (!queue || !subscriber)
        return fail_missing(queue ? "the place for the subscriber" : "the queue");
    if (name && !name[0])
        return fail(HEAPD_E_INVALID, "a subscriber's name must not be empty; pass NULL for none");

    heapd_subscriber *made = malloc(sizeof(*made));
    int error = made ? subscriber_join(made, queue, name) : fail_errno("make a subscriber");
    if (error) {
        free(made);
        return error;
    }
    handle_add(queue->heap->client, &made->listed, &subscriber_kind);
    handle_set_parent(queue->heap->client, &made->listed, &queue->listed);
    *subscriber = made;
    return 0;
}

void heapd_subscriber_close(heapd_subscriber *subscriber)
{
    if (!subscriber)
        return;
    subscriber_leave(subscriber, false);
    handle_discard(subscriber->heap->client, &subscriber->listed);
}

/* ---- The descriptor ---- */

/* The daemon makes the descriptor readable when it is told of a message. */
static void watch_ask_for_mail(const heapd_subscriber *subscriber)
{
    if (place_ask_for_mail(subscriber->ring, subscriber->place))
        client_nudge(subscriber->heap->client);
}

/* Leaves the descriptor readable for as long as there is a message. */
static int watch_settle(const heapd_subscriber *subscriber)
{
    if (!subscriber->watch || place_has_mail(subscriber->ring, subscriber->place))
        return 0;

    int error = heapd_watch_wait(subscriber->watch, 0);
    watch_ask_for_mail(subscriber);
    return error == HEAPD_E_TIMEOUT ? 0 : error;
}

int heapd_subscriber_fd(heapd_subscriber *subscriber)
{
    heapd_watch *watch = NULL;
    int error = subscriber_check(subscriber);

    if (error)
        return error;

    Heapd__Subscriber target = subscriber_target(subscriber);
    pthread_mutex_lock(&subscriber->turn.lock);
    if (!subscriber->watch)
        error = watch_new(subscriber->heap->client, REQUEST(WATCH_SUBSCRIBER), &target, &watch);
    if (watch) {
        watch_set_parent(watch, &subscriber->listed);
        subscriber->watch = watch;
        watch_ask_for_mail(subscriber);
    }
    pthread_mutex_unlock(&subscriber->turn.lock);
    return error ? error : heapd_watch_fd(subscriber->watch);
}

/* ---- Messages ---- */

static bool subscriber_has_news(const void *context)
{
    const heapd_subscriber *subscriber = context;

    return place_has_mail(subscriber->ring, subscriber->place) || place_is_lost(subscriber);
}

static int fail_empty(void)
{
    return fail_plainly(HEAPD_E_TIMEOUT, "no message came before the time ran out");
}

/* Tells a message that lies past the end of the heap's file from a failure to look at the file. */
static int reach_check(heapd_heap *heap, uint64_t end)
{
    KEEP_ERRNO;

    errno = 0;
    if (heap_reaches_now(heap, end))
        return 0;
    return errno ? fail_errno("look at the heap's file") : fail_damaged();
}

/* The ring may say anything, and a pointer past the end of the heap's file would fault. */
static int message_locate(heapd_heap *heap, const struct queue_message *message, const void **block)
{
    uint64_t offset = ref_offset(message->ref);
    uint64_t end = (uint64_t)(heap->payloads - heap->base) + offset + message->size;
    int error = heap_reaches(heap, end) ? 0 : reach_check(heap, end);

    if (error)
        return error;

    unsigned char *payloads =
        message->is_read_only ? heap_read_only_payloads(heap) : heap->payloads;
    if (!payloads)
        return heapd_last_error();
    *block = payloads + offset;
    return 0;
}

static int subscriber_wait(heapd_subscriber *subscriber, int timeout_ms,
                           struct queue_message *message)
{
    uint64_t deadline = deadline_after(timeout_ms);
    int error = watch_settle(subscriber);

    while (!error && !place_take(subscriber->ring, subscriber->place, message)) {
        error = turn_wait(&subscriber->turn, subscriber->heap->client, &subscriber->place->mail,
                          subscriber_has_news, subscriber, deadline);
        if (!error)
            error = subscriber_check(subscriber);
    }
    return error == HEAPD_E_TIMEOUT ? fail_empty() : error;
}

int heapd_receive(heapd_subscriber *subscriber, int timeout_ms, const void **block, size_t *size)
{
    struct queue_message message;
    int error = block ? subscriber_check(subscriber) : fail_missing("the place for the block");

    if (error)
        return error;
    if (timeout_ms == 0 && !subscriber->watch &&
        !place_has_mail(subscriber->ring, subscriber->place))
        return fail_empty();

    pthread_mutex_lock(&subscriber->turn.lock);
    if (!place_take(subscriber->ring, subscriber->place, &message))
        error = subscriber_wait(subscriber, timeout_ms, &message);
    if (!error && (error = message_locate(subscriber->heap, &message, block)))
        atomic_fetch_sub(&subscriber->place->received, 1); /* it has not been received after all */
    if (!error)
        watch_settle(subscriber); /* its failure will show at the next call */
    pthread_mutex_unlock(&subscriber->turn.lock);
    ORDER_AFTER_DAEMON(subscriber->heap->client);
    if (!error && size)
        *size = message.size;
    return error;
}

int heapd_ack(heapd_subscriber *subscriber)
{
    int error = subscriber_check(subscriber);

    if (error)
        return error;

    struct queue_place *place = subscriber->place;
    ORDER_BEFORE_DAEMON(subscriber->heap->client);
    pthread_mutex_lock(&subscriber->turn.lock);

    uint64_t received = atomic_load_explicit(&place->received, memory_order_relaxed);
    atomic_store(&place->acked, received);
    bool concerns_daemon = bell_concerns_daemon(&place->room, received, &subscriber->told);
    pthread_mutex_unlock(&subscriber->turn.lock);
    bell_ring(&place->room);
    if (concerns_daemon)
        client_nudge(subscriber->heap->client);
    return 0;
}

uint64_t heapd_subscriber_dropped(heapd_subscriber *subscriber)
{
    return subscriber_check(subscriber) ? 0 : place_dropped(subscriber->ring, subscriber->place);
}
