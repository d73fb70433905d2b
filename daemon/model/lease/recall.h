/* Taking slots back from a client, without its help. Each function is a part of the current effort,
 * and returns false if that had to pause. It commits as it goes, if the journal was empty when it
 * was called. */
#pragma once

#include "daemon/model/lease/lease.h"

/* Takes back parked slots, until about `bytes` of them are back. */
bool lease_recall(struct lease *lease, uint64_t bytes);
/* Takes back the parked slots of some size classes, which are given as bits. */
bool lease_recall_classes(struct lease *lease, uint64_t classes);
/* Takes back what live slots have beyond their requested sizes, by adopting them. */
bool lease_trim_live(struct lease *lease);
/* Takes back the parked slots of plots that have not changed since the last decay. */
bool lease_recall_cold(struct lease *lease);
/* Drains the queues of a heap's leases, and takes back all that they can spare. */
bool leases_recall_heap(struct hosted_heap *hosted);
/* For a chore. Drains the queue of a client that has gone, takes back all but its shared slots, and
 * removes the lease. */
bool lease_end(struct lease *lease);
