/* Queues. A queue is a named ring of messages in a heap; proto/queue_page.h describes the pages
 * that it shares with its clients, who usually send and receive without the daemon.
 *
 *   message     a block that is marked BLOCK_QUEUED, and that its creator goes on paying for
 *   sender      a client's seat in the pages, from which it sends by itself (sender.h)
 *   subscriber  a place in the ring (subscriber.h)
 *   collection  the daemon's freeing of messages that nobody needs any more (collect.h)
 *   review      the chore that answers a change: it wakes, collects and ends (upkeep.h)
 *
 * The pages are not journalled. So each change to them is either safe whether or not the request
 * commits, or comes after the commit and is made again at the next start. */
#pragma once

#include "daemon/model/attachment.h"

struct queue {
    struct kept_queue *kept;
    struct hosted_heap *hosted;
    struct kept_file file;
    struct ring ring;
    LIST_HEAD(, sender) senders;
    LIST_HEAD(, subscriber) subscribers;
    struct watch_list watches; /* of requests that wait for room */
    uint32_t aside_end;        /* no entry from here on is in use */
    bool needs_collection;
    uint64_t collected_at; /* an effort's stamp */
    struct chore review;
    LIST_ENTRY(queue) link;
    struct charge charges;
};

extern struct table queues;

/* Needs the heaps. */
bool queue_rows_restore(void);

/* The heap's queue of that name, which a writer makes if need be. NULL after a refusal. */
struct queue *queue_open(const struct attachment *attachment, const Heapd__OpenQueue *open);
/* Each gives NULL after a refusal. */
struct queue *queue_find(const struct hosted_heap *hosted, ProtobufCBinaryData name);
struct queue *queue_by_id(const struct hosted_heap *hosted, uint32_t id);
void queue_bill(struct queue *queue, struct user *user);
/* For a queue with no senders or subscribers left. It does not free its messages. */
void queue_remove(struct queue *queue);

/* Whether it has lost its name, and only waits for its clients to let go. */
static inline bool queue_is_unlinked(const struct queue *queue)
{
    return !queue->kept->name[0];
}

/* Whether the ring or the messages set aside include the ref. Linear. */
bool queue_includes(const struct queue *queue, uint64_t ref);
/* Has the queue reviewed soon, and collected too if that is asked for. */
void queue_review_soon(struct queue *queue, bool collect);
