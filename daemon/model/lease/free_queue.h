/* The queue of frees that a client did not wait for. Its head moves only after they commit, and a
 * free that is served twice finds a stale ref, which is harmless. */
#pragma once

#include "daemon/model/lease/lease.h"

/* Each serves the frees that were queued before the current effort began, and commits as it goes if
 * the journal was empty. False if the effort had to pause. */
bool lease_drain(struct lease *lease);
bool leases_drain_own(struct client *client);
bool leases_drain_heap(struct hosted_heap *hosted);
/* The same, but it leaves queues' spent messages to their senders. If a grant took those, a sender
 * would need another grant for each message from then on. */
bool leases_drain_frees(struct hosted_heap *hosted);
bool leases_drain_all(void);
/* For a client that says that it has been freeing. It is an effort of its own. */
void leases_wake(struct client *client);
/* Frees a message that is still a slot of a run. False if it is anything else. */
bool slot_free_queued(struct hosted_heap *hosted, uint64_t ref);
