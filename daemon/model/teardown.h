/* Ending what spans several nouns: a client, an attachment, a heap, and the orphans that clients
 * leave. All but the first step is done by chores. */
#pragma once

#include "daemon/model/hosted_heap.h"

void teardown_init(void);

/* Closes the client's heaps and, after the commit, its sockets. */
void client_end(struct client *client);
/* For a client whose process has gone or left, while a forked child may still have its socket and
 * reach its blocks. Ends its pauses and its ownership of spaces. Commits. */
void client_depart(struct client *client);
/* Frees some of the orphans whose creators ended long enough ago, and counts them. */
void orphans_sweep(struct hosted_heap *hosted, const Heapd__Sweep *sweep, Heapd__Swept *swept);
