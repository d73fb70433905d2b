/* Requests on queues. Those that send, receive and acknowledge are for clients that map nothing,
 * and for blocks that are not leased. */
#include "daemon/requests/table.h"

#include "daemon/model/queue/collect.h"
#include "daemon/model/queue/sender.h"
#include "daemon/model/queue/subscriber.h"
#include "daemon/model/queue/upkeep.h"

#include <stdlib.h>
#include <unistd.h>

/* ---- Queues ---- */

bool handle_open_queue(struct request *request)
{
    const Heapd__OpenQueue *open = request->message.open_queue;
    struct attachment *attachment = request->attachment;
    Heapd__OpenedQueue *answer = &request->answer.opened_queue;
    bool existed = queue_find(attachment->hosted, open->name);
    struct queue *queue = queue_open(attachment, open);

    if (!queue)
        return false;
    answer->queue = table_key(&queues, queue);
    answer->created = !existed;
    answer->capacity = queue->kept->capacity;
    answer->when_full = (Heapd__WhenFull)queue->kept->when_full;

    const struct sender *sender =
        open->maps && !attachment->kept->read_only ? sender_new(queue, attachment) : NULL;
    if (sender) {
        answer->sender = sender_id(sender);
        answer->seat = sender->kept->seat;
    }
    return true;
}

bool handle_close_sender(struct request *request)
{
    struct sender *sender = sender_find(request->attachment, request->message.close_sender->sender);

    if (sender)
        sender_remove(sender);
    return sender;
}

bool handle_abandon_queue(struct request *request)
{
    struct queue *queue =
        queue_by_id(request->attachment->hosted, request->message.abandon_queue->queue);

    if (queue && LIST_EMPTY(&queue->senders) && LIST_EMPTY(&queue->subscribers))
        queue_unlink(queue);
    return queue;
}

bool handle_remove_queue(struct request *request)
{
    struct queue *queue =
        queue_find(request->attachment->hosted, request->message.remove_queue->name);

    if (queue)
        queue_unlink(queue);
    return queue;
}

bool handle_map_queue(struct request *request)
{
    const struct attachment *attachment = request->attachment;
    const struct queue *queue = queue_by_id(attachment->hosted, request->message.map_queue->queue);

    return queue &&
           answer_descriptor(request, kept_file_share(&queue->file, attachment->kept->read_only));
}

bool handle_map_place(struct request *request)
{
    const Heapd__MapPlace *map = request->message.map_place;
    const struct attachment *attachment = request->attachment;
    const struct queue *queue = queue_by_id(attachment->hosted, map->queue);
    const struct subscriber *subscriber;

    if (!queue)
        return false;
    LIST_FOREACH (subscriber, &queue->subscribers, of_queue)
        if (subscriber->kept->place == map->place && subscriber->kept->is_apart &&
            (!attachment->kept->read_only || subscriber->attachment == attachment))
            return answer_descriptor(request, kept_file_share(&subscriber->file, false));
    return refuse(HEAPD__ERROR__NOT_FOUND, "place %u of queue \"%s\" has no file for this client",
                  map->place, queue->kept->name);
}

bool handle_collect(struct request *request)
{
    struct queue *queue = queue_by_id(request->attachment->hosted, request->message.collect->queue);

    if (queue)
        queue_collect(queue);
    return queue;
}

bool handle_send(struct request *request)
{
    const Heapd__Send *send = request->message.send;
    struct queue *queue = queue_by_id(request->attachment->hosted, send->queue);

    if (!queue)
        return false;
    if (queue_send(queue, request->attachment, TARGET_OF(send)))
        return true;
    if (refusal.error != HEAPD__ERROR__QUEUE_FULL ||
        queue->kept->when_full == HEAPD__WHEN_FULL__FULL_FAIL)
        return false;
    return request_wait(request, &queue->watches, "", send->timeout_ms, "the queue had no room");
}

/* ---- Subscribers ---- */

bool handle_subscribe(struct request *request)
{
    const Heapd__Subscribe *subscribe = request->message.subscribe;
    struct queue *queue = queue_by_id(request->attachment->hosted, subscribe->queue);

    if (!queue)
        return false;

    uint32_t count_before = queue->ring.place_count;
    const struct subscriber *subscriber = subscriber_join(queue, request->attachment, subscribe);
    if (!subscriber)
        return false;
    request->answer.subscribed.subscriber = subscriber_id(subscriber);
    request->answer.subscribed.created = queue->ring.place_count > count_before;
    request->answer.subscribed.place = subscriber->kept->place;
    return true;
}

bool handle_close_subscriber(struct request *request)
{
    struct subscriber *subscriber =
        subscriber_in_use(request->attachment, request->message.close_subscriber->subscriber);

    if (!subscriber)
        return false;
    if (request->message.close_subscriber->remove)
        subscriber_remove(subscriber);
    subscriber_leave(subscriber);
    return true;
}

bool handle_remove_subscriber(struct request *request)
{
    const Heapd__RemoveSubscriber *remove = request->message.remove_subscriber;
    const struct queue *queue = queue_find(request->attachment->hosted, remove->queue);
    struct subscriber *subscriber =
        queue ? subscriber_find(queue, request->attachment, remove->name, remove->subscriber)
              : NULL;

    if (subscriber)
        subscriber_remove(subscriber);
    return subscriber;
}

/* A subscriber that the client is using, and may go on using. NULL after a refusal. */
static struct subscriber *subscriber_of(const struct request *request, uint32_t id)
{
    struct subscriber *subscriber = subscriber_in_use(request->attachment, id);

    if (!subscriber || !(subscriber->kept->is_removed || queue_is_unlinked(subscriber->queue)))
        return subscriber;
    refuse(HEAPD__ERROR__ENDED, "the subscriber or its queue has been removed");
    return NULL;
}

bool handle_watch_subscriber(struct request *request)
{
    struct subscriber *subscriber =
        subscriber_of(request, request->message.watch_subscriber->subscriber);

    return subscriber && answer_descriptor(request, watch_new(&subscriber->watches, request->client,
                                                              request->attachment, ""));
}

/* The ring may say anything, so the bytes are read in a way that cannot fault. */
static bool answer_contents(struct request *request, const struct queue_message *message,
                            uint64_t most)
{
    const struct hosted_heap *hosted = request->attachment->hosted;
    ProtobufCBinaryData *data = &request->answer.message.data;
    uint64_t length = min_u64(message->size, most);
    uint64_t position = ref_offset(message->ref) + hosted->heap.header_size;

    *data = (ProtobufCBinaryData){length, answer_memory(length)};
    return pread(hosted->contents.descriptor, data->data, length, (off_t)position) ==
               (ssize_t)length ||
           refuse(HEAPD__ERROR__CORRUPT, "something has overwritten the queue's pages");
}

bool handle_receive(struct request *request)
{
    const Heapd__Receive *receive = request->message.receive;
    Heapd__Message *answer = &request->answer.message;
    struct subscriber *subscriber = subscriber_of(request, receive->subscriber);
    struct queue_message message;

    if (!subscriber || !transfer_is_admissible(receive->max_bytes))
        return false;
    if (!subscriber_receive(subscriber, receive->after, &message))
        return request_wait(request, &subscriber->watches, "", receive->timeout_ms,
                            "no message came");

    const struct queue_place *place = subscriber_place(subscriber);
    answer->number = atomic_load(&place->received);
    answer->dropped = atomic_load(&place->dropped);
    answer->ref = message.ref;
    answer->size = message.size;
    return answer_contents(request, &message, receive->max_bytes);
}

bool handle_ack(struct request *request)
{
    const Heapd__Ack *ack = request->message.ack;
    struct subscriber *subscriber = subscriber_of(request, ack->subscriber);

    if (subscriber)
        subscriber_ack(subscriber, ack->number ? ack->number : UINT64_MAX);
    return subscriber;
}

/* ---- The listing ---- */

static void subscriber_describe(Heapd__SubscriberInfo *info, const struct subscriber *subscriber,
                                struct ring_moment moment, const struct client *caller)
{
    const struct queue_place *place = subscriber_place(subscriber);
    const struct client *client = subscriber->attachment ? subscriber->attachment->client : NULL;

    heapd__subscriber_info__init(info);
    info->id = subscriber_id(subscriber);
    info->name = subscriber->kept->name;
    info->is_present = client != NULL;
    info->behind = room_under(moment.head, max_u64(atomic_load(&place->acked), moment.floor));
    info->dropped = place_dropped(&subscriber->queue->ring, place);
    if (client && (client->user == caller->user || client_sees_all(caller))) {
        info->client = client->kept->serial;
        info->pid = client->kept->pid;
    }
}

static int slowest_first(const void *a, const void *b)
{
    const Heapd__SubscriberInfo *left = *(Heapd__SubscriberInfo *const *)a;
    const Heapd__SubscriberInfo *right = *(Heapd__SubscriberInfo *const *)b;

    if (left->behind != right->behind)
        return left->behind > right->behind ? -1 : 1;
    return (left->dropped < right->dropped) - (left->dropped > right->dropped);
}

static bool queue_describe(Heapd__QueueInfo *info, const struct queue *queue,
                           const struct client *caller)
{
    const struct ring *ring = &queue->ring;
    struct ring_moment moment = ring_moment_at(ring, ring_head(ring));
    Heapd__SubscriberInfo *rows = answer_memory(ring->place_count * sizeof(*rows));
    const struct subscriber *subscriber;

    heapd__queue_info__init(info);
    info->heap = queue->hosted->kept->name;
    info->uid = queue->hosted->kept->uid;
    info->name = queue->kept->name;
    info->capacity = ring->capacity;
    info->when_full = (Heapd__WhenFull)queue->kept->when_full;
    info->sent = moment.head;
    info->dropped = queue->kept->dropped;
    info->subscribers = answer_memory(ring->place_count * sizeof(void *));
    if (!rows || !info->subscribers)
        return false;
    LIST_FOREACH (subscriber, &queue->subscribers, of_queue) {
        if (subscriber->kept->is_removed)
            continue;
        subscriber_describe(rows, subscriber, moment, caller);
        info->depth = max_u64(info->depth, rows->behind);
        info->dropped += rows->dropped;
        info->subscribers[info->n_subscribers++] = rows++;
    }
    qsort(info->subscribers, info->n_subscribers, sizeof(void *), slowest_first);
    return true;
}

static bool queue_is_listed_for(const struct queue *queue, const struct client *caller)
{
    return !queue_is_unlinked(queue) && queue->hosted->kept->name[0] &&
           (client_sees_all(caller) || hosted_heap_is_visible(queue->hosted, caller));
}

bool handle_list_queues(struct request *request)
{
    Heapd__Queues *answer = &request->answer.queues;
    const struct queue *queue;
    size_t count = 0;

    table_for_each (queue, &queues)
        count++;

    Heapd__QueueInfo *rows = answer_memory(count * sizeof(*rows));
    answer->queues = answer_memory(count * sizeof(void *));
    if (!rows || !answer->queues)
        return false;
    table_for_each (queue, &queues) {
        if (!queue_is_listed_for(queue, request->client))
            continue;
        if (!queue_describe(rows, queue, request->client))
            return false;
        answer->queues[answer->n_queues++] = rows++;
    }
    return true;
}
