#include "daemon/model/queue/sender.h"

#include "daemon/model/pool.h"
#include "daemon/model/queue/collect.h"
#include "daemon/model/queue/subscriber.h"

static struct table senders = TABLE_INIT(TABLE_SENDERS, struct kept_sender, struct sender);

/* ---- Seats ---- */

static struct queue_seat *sender_seat(const struct sender *sender)
{
    return &sender->queue->ring.page->seats[sender->kept->seat];
}

static void sender_link(struct sender *sender)
{
    sender->queue = table_find(&queues, sender->kept->queue);
    sender->attachment = table_find(&attachments, sender->kept->attachment);
    LIST_INSERT_HEAD(&sender->queue->senders, sender, of_queue);
    LIST_INSERT_HEAD(&sender->attachment->senders, sender, of_attachment);
    user_add(sender->attachment->client->user, USER_SENDERS, &sender->charges, COST_RECORD);
}

bool senders_restore(void)
{
    struct sender *sender;

    if (!table_open(&senders))
        return false;
    table_for_each (sender, &senders)
        sender_link(sender);
    return true;
}

/* QUEUE_SEATS if all are taken. */
static uint32_t seat_find_unused(const struct queue *queue)
{
    bool is_taken[QUEUE_SEATS] = {[QUEUE_DAEMON_SEAT] = true};
    const struct sender *sender;
    uint32_t seat = 0;

    LIST_FOREACH (sender, &queue->senders, of_queue)
        is_taken[sender->kept->seat] = true;
    while (seat < QUEUE_SEATS && is_taken[seat])
        seat++;
    return seat;
}

void seats_publish(struct queue *queue)
{
    const struct sender *sender;

    LIST_FOREACH (sender, &queue->senders, of_queue)
        atomic_store(&sender_seat(sender)->tenant,
                     queue_is_unlinked(queue) ? 0 : table_key(&attachments, sender->attachment));
}

struct sender *sender_new(struct queue *queue, struct attachment *attachment)
{
    uint32_t seat = seat_find_unused(queue);
    bool admitted = seat < QUEUE_SEATS && user_may_add(attachment->client->user, USER_SENDERS);
    struct sender *sender = admitted ? table_add(&senders) : NULL;

    if (!sender)
        return NULL;
    sender->kept->queue = table_index(&queues, queue);
    sender->kept->attachment = attachment_id(attachment);
    sender->kept->seat = seat;
    sender_link(sender);
    atomic_store(&sender_seat(sender)->sending, 0);
    count_raise(&queue->ring.page->seat_count, seat + 1);
    seats_publish(queue);
    return sender;
}

uint32_t sender_id(const struct sender *sender)
{
    return table_key(&senders, sender);
}

struct sender *sender_find(const struct attachment *attachment, uint32_t id)
{
    struct sender *sender = table_find_key(&senders, id);

    if (sender && sender->attachment == attachment)
        return sender;
    refuse(HEAPD__ERROR__INVALID, "%u is not one of this client's senders", id);
    return NULL;
}

void sender_remove(struct sender *sender)
{
    struct queue *queue = sender->queue;
    struct queue_seat *seat = sender_seat(sender);
    uint64_t sending = atomic_load(&seat->sending);

    atomic_store(&seat->tenant, 0);
    if (sending && !queue_includes(queue, sending))
        message_free(queue->hosted, sending);
    LIST_REMOVE(sender, of_queue);
    LIST_REMOVE(sender, of_attachment);
    table_remove(&senders, sender);
    queue_review_soon(queue, true);
}

/* ---- Sending by request ---- */

static void queue_publish_sending(void *subject)
{
    struct queue *queue = subject;
    const struct kept_queue *kept = queue->kept;
    struct queue_message message = {kept->sending_ref, kept->sending_size, QUEUE_DAEMON_SEAT,
                                    kept->sending_is_read_only};
    uint64_t position = ring_head(&queue->ring);

    ring_append(&queue->ring, &message, &position);
    ring_drop_excess(&queue->ring, position + 1);
    subscribers_announce_mail(queue);
    if (queue->ring.drops || !queue->ring.place_count)
        queue_review_soon(queue, true);
}

void queue_finish_send(struct queue *queue)
{
    const struct block *block = heap_find(&queue->hosted->heap, queue->kept->sending_ref);

    if (block && block->flags & BLOCK_QUEUED && !queue_includes(queue, queue->kept->sending_ref))
        queue_publish_sending(queue);
}

static bool queue_has_room(struct queue *queue)
{
    const struct ring *ring = &queue->ring;

    queue_collect(queue);

    struct ring_moment moment = ring_moment_at(ring, ring_head(ring));
    return moment.head < ring_cells_end(ring) &&
           (ring->drops || moment.head < ring_full_at(ring, moment).position);
}

/* An acknowledgement may come just before its subscriber is asked to tell of it. */
static bool queue_admit(struct queue *queue)
{
    if (queue_has_room(queue))
        return true;
    subscribers_watch_acks(queue);
    return queue_has_room(queue) ||
           refuse(HEAPD__ERROR__QUEUE_FULL,
                  "queue \"%s\" is full; `heapctl queues` shows which subscriber is behind",
                  queue->kept->name);
}

/* A collection may free the very block, so the block is found after it. */
bool queue_send(struct queue *queue, struct attachment *attachment, struct target target)
{
    bool has_room = queue_admit(queue);
    struct block *block = target_find_to_change(attachment, target);

    if (!block || !has_room)
        return false;
    heap_set_flags(&queue->hosted->heap, block, block->flags | BLOCK_SHARED | BLOCK_QUEUED);
    STATE_SET(queue->kept->sending_ref, block_ref(block));
    STATE_SET(queue->kept->sending_size, block->requested);
    STATE_SET(queue->kept->sending_is_read_only, (block->flags & BLOCK_READ_ONLY) != 0);
    after_commit(queue_publish_sending, queue);
    return true;
}
