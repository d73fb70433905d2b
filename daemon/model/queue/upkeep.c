#include "daemon/model/queue/upkeep.h"

#include "daemon/model/hooks.h"
#include "daemon/model/queue/collect.h"
#include "daemon/model/queue/sender.h"
#include "daemon/model/queue/subscriber.h"
#include "daemon/state/effort.h"

/* Removes one subscriber at a time, since each has work to do after its commit. */
static void queue_remove_subscribers(struct queue *queue)
{
    for (struct subscriber *subscriber = LIST_FIRST(&queue->subscribers), *next; subscriber;
         subscriber = next) {
        next = LIST_NEXT(subscriber, of_queue);
        if (!subscriber->kept->is_removed) {
            subscriber_remove(subscriber);
            state_commit();
        }
    }
}

static bool queue_review(struct chore *chore)
{
    struct queue *queue = CONTAINER_OF(chore, struct queue, review);
    bool is_unlinked = queue_is_unlinked(queue);

    if (is_unlinked) {
        seats_publish(queue);
        queue_remove_subscribers(queue);
    }
    /* A client may have ended between changing a count and ringing its bell. */
    subscribers_announce_mail(queue);
    for (uint32_t i = 0; i < queue->ring.place_count; i++)
        bell_ring(&queue->ring.places[i]->room);
    watches_notify(&queue->watches, "");

    bool collect = atomic_exchange(&queue->ring.page->wants_collection, false) ||
                   queue->needs_collection || is_unlinked;
    queue->needs_collection = false;
    effort_continue(&(uint64_t){0});
    if (collect && queue_collect(queue) && is_unlinked && LIST_EMPTY(&queue->senders) &&
        LIST_EMPTY(&queue->subscribers))
        queue_remove(queue);
    return true;
}

/* The client has sent an empty envelope, perhaps because a bell asked for it. */
static void queues_wake(const struct client *client)
{
    const struct attachment *attachment;
    const struct subscriber *subscriber;
    const struct sender *sender;

    LIST_FOREACH (attachment, &client->attachments, of_client) {
        LIST_FOREACH (sender, &attachment->senders, of_attachment)
            queue_review_soon(sender->queue, false);
        LIST_FOREACH (subscriber, &attachment->subscribers, of_attachment)
            queue_review_soon(subscriber->queue, false);
        if (!LIST_EMPTY(&attachment->subscribers))
            hosted_heap_note_use(attachment->hosted);
    }
}

bool queues_restore(void)
{
    hooks.review_queue = queue_review;
    hooks.collect_heap = queues_collect_heap;
    hooks.collect_all = queues_collect_all;
    hooks.wake_queues = queues_wake;
    return queue_rows_restore() && senders_restore() && subscribers_restore();
}

void queues_recover(void)
{
    struct queue *queue;

    table_for_each (queue, &queues) {
        seats_publish(queue);
        subscribers_publish(queue);
        queue_finish_send(queue);
        queue_review_soon(queue, false);
    }
}

void queues_decay(struct hosted_heap *hosted)
{
    struct queue *queue;

    LIST_FOREACH (queue, &hosted->queues, link) {
        subscribers_watch_acks(queue);
        queue_review_soon(queue, true);
    }
}

bool queues_release(struct attachment *attachment)
{
    while (!LIST_EMPTY(&attachment->senders) || !LIST_EMPTY(&attachment->subscribers)) {
        if (slice_is_over())
            return false;
        if (LIST_EMPTY(&attachment->senders))
            subscriber_leave(LIST_FIRST(&attachment->subscribers));
        else
            sender_remove(LIST_FIRST(&attachment->senders));
        state_commit();
    }
    chore_cancel(&attachment->leaving_queues);
    return true;
}

static bool attachment_leave_queues(struct chore *chore)
{
    return queues_release(CONTAINER_OF(chore, struct attachment, leaving_queues));
}

void queues_release_soon(struct attachment *attachment)
{
    chore_queue(&attachment->leaving_queues, attachment_leave_queues);
}

void queue_unlink(struct queue *queue)
{
    STATE_SET(queue->kept->name[0], '\0');
    queue_review_soon(queue, true);
}

void queues_bill(struct hosted_heap *hosted, struct user *keeper)
{
    struct subscriber *subscriber;
    struct queue *queue;

    LIST_FOREACH (queue, &hosted->queues, link) {
        queue_bill(queue, keeper);
        LIST_FOREACH (subscriber, &queue->subscribers, of_queue)
            subscriber_bill(subscriber, keeper);
    }
}

bool queues_remove_all(struct hosted_heap *hosted)
{
    while (!LIST_EMPTY(&hosted->queues)) {
        if (slice_is_over())
            return false;
        queue_remove_subscribers(LIST_FIRST(&hosted->queues));
        queue_remove(LIST_FIRST(&hosted->queues));
        state_commit();
    }
    return true;
}
