/* Leased blocks as the messages of queues. Neither function makes a request or sets an error. */
#pragma once

#include "client/heap/cache.h"

/* Hands a leased block over to a queue, so that the program can no longer free or resize it. Its
 * ref is stored in `intent` first. Returns the ref, or 0 if only the daemon can do that. */
heapd_ref slot_enqueue(heapd_heap *heap, const void *block, _Atomic uint64_t *intent,
                       uint32_t *size);
/* Frees such a block. False if it is not one of this client's, or no longer leased. */
bool slot_dequeue(heapd_heap *heap, heapd_ref ref);
