/* Subscribers. Each has a place in its queue's pages. An unnamed one ends with its client's use of
 * it. A named one is then away: it keeps its place, and its heap, until someone takes it up. */
#pragma once

#include "daemon/model/queue/queue.h"

struct subscriber {
    struct kept_subscriber *kept;
    struct queue *queue;
    struct attachment *attachment; /* NULL while it is away */
    struct kept_file file;         /* for its place, while that is apart */
    struct watch_list watches;     /* that wait for a message */
    LIST_ENTRY(subscriber) of_queue, of_attachment;
    struct {
        struct charge record, keeping, file;
    } charges;
};

/* Needs the queues and the attachments. */
bool subscribers_restore(void);

/* Makes a subscriber, or takes up the one of that name. NULL after a refusal. */
struct subscriber *subscriber_join(struct queue *queue, struct attachment *attachment,
                                   const Heapd__Subscribe *subscribe);
/* Its client lets go of it. */
void subscriber_leave(struct subscriber *subscriber);
/* Ends it. If a client is using it, its place stays reserved until that client leaves. */
void subscriber_remove(struct subscriber *subscriber);

void subscriber_bill(struct subscriber *subscriber, struct user *user);

uint32_t subscriber_id(const struct subscriber *subscriber);
/* Each gives NULL after a refusal. The first finds one that the attachment is using, even if it has
 * been removed. The second finds one that it may remove: by name, or by id if that is empty. */
struct subscriber *subscriber_in_use(const struct attachment *attachment, uint32_t id);
struct subscriber *subscriber_find(const struct queue *queue, const struct attachment *attachment,
                                   ProtobufCBinaryData name, uint32_t id);
struct queue_place *subscriber_place(const struct subscriber *subscriber);

/* Receives the first unacknowledged message from position `from` on. If there is none, the
 * subscriber's watches will hear when there is. */
bool subscriber_receive(struct subscriber *subscriber, uint64_t from,
                        struct queue_message *message);
/* Acknowledges what it has received before position `end`. */
void subscriber_ack(struct subscriber *subscriber, uint64_t end);

/* Makes the pages say what the records do: the roster, and who may use each place. */
void subscribers_publish(struct queue *queue);
/* Wakes those that wait for a message and have one. */
void subscribers_announce_mail(struct queue *queue);
/* Asks each to tell the daemon of its next acknowledgement. */
void subscribers_watch_acks(struct queue *queue);
