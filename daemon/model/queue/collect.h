/* Freeing the messages that every subscriber has acknowledged or missed. A busy sender does that
 * itself. The daemon does it for the others, and before it reports or refuses memory.
 *
 * A collection is part of an effort (state/effort.h), and returns false if that was paused. It
 * commits as it goes if the journal was empty. */
#pragma once

#include "daemon/model/queue/queue.h"

bool queue_collect(struct queue *queue);
bool queues_collect_heap(struct hosted_heap *hosted);
bool queues_collect_all(void);

/* Frees the block if it is a message. Any ref is safe to pass. */
void message_free(struct hosted_heap *hosted, uint64_t ref);
