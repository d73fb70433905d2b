/* Sending: the seats from which clients send by themselves, and the daemon's own sends for those
 * that cannot. */
#pragma once

#include "daemon/model/block.h"
#include "daemon/model/queue/queue.h"

struct sender {
    struct kept_sender *kept;
    struct queue *queue;
    struct attachment *attachment;
    LIST_ENTRY(sender) of_queue, of_attachment;
    struct charge charges;
};

/* Needs the queues and the attachments. */
bool senders_restore(void);

/* NULL if no seat can be had, which is not a failure: a request does all that a seat does. */
struct sender *sender_new(struct queue *queue, struct attachment *attachment);
/* NULL after a refusal. */
struct sender *sender_find(const struct attachment *attachment, uint32_t id);
uint32_t sender_id(const struct sender *sender);
/* Frees a block that it was in the middle of sending. The seat keeps its claim to the messages that
 * were sent, until the daemon has freed them. */
void sender_remove(struct sender *sender);
/* Tells each sender whether it may go on. */
void seats_publish(struct queue *queue);

/* Sends a block when the request commits. Refuses with QUEUE_FULL, and then the queue's watches
 * will hear when there may be room. */
bool queue_send(struct queue *queue, struct attachment *attachment, struct target target);
/* Makes a send that an earlier daemon committed, if it died before the ring had it. */
void queue_finish_send(struct queue *queue);
