/* Ending what spans several nouns: a client, an attachment, a heap, and the orphans that clients
 * leave. All but the first step is done by chores. */
#pragma once

#include "daemon/model/hosted_heap.h"

void teardown_init(void);

/* Closes the client's heaps and, after the commit, its sockets. */
void client_end(struct client *client);
/* Frees some of the orphans whose creators ended at least `age_ms` ago, and counts them. */
void orphans_sweep(struct hosted_heap *hosted, uint64_t age_ms, Heapd__Swept *swept);
