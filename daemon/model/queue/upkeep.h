/* What queues do when something happens around them: a start, a client's wake-up call or end, a
 * decay, a removal. */
#pragma once

#include "daemon/model/queue/queue.h"

/* Needs the heaps and the attachments. */
bool queues_restore(void);
/* Brings the pages up to date with what an earlier daemon committed. */
void queues_recover(void);

/* Collects, and arranges to hear of the next acknowledgement, so that an idle queue needs no timer
 * and yet keeps nothing that is spent. */
void queues_decay(struct hosted_heap *hosted);
/* Ends a closing attachment's use of queues. Commits. False if the slice ran out. */
bool queues_release(struct attachment *attachment);
/* The same by a chore, for a client whose process has ended while a forked child keeps it open. */
void queues_release_soon(struct attachment *attachment);

/* Takes the queue's name and subscribers away. It ends when its clients have let go of it. */
void queue_unlink(struct queue *queue);
/* Has this user pay for the queues and subscribers of a heap that was destroyed. */
void queues_bill(struct hosted_heap *hosted, struct user *keeper);
/* For a heap that is ending. Commits. False if the slice ran out. */
bool queues_remove_all(struct hosted_heap *hosted);
