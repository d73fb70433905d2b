/* The queue of frees that a client did not wait for. Its head moves only after they commit, and a
 * free that is served twice finds a stale ref, which is harmless. */
#pragma once

#include "daemon/model/lease/lease.h"

/* Each serves the queued frees, and commits as it goes if the journal was empty. */
void lease_drain(struct lease *lease);
void leases_drain_own(struct client *client);
void leases_drain_heap(struct hosted_heap *hosted);
void leases_drain_all(void);
/* For a client that says that it has been freeing. */
void leases_wake(struct client *client);
