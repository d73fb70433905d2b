/* Taking slots back from a client, without its help. Each function commits as it goes, if the
 * journal was empty when it was called. */
#pragma once

#include "daemon/model/lease/lease.h"

/* Takes back parked slots, until about `bytes` of them are back. */
void lease_recall(struct lease *lease, uint64_t bytes);
/* From runs that have not changed since the last decay, takes back the parked slots, and the waste
 * of large ones where it is more than usual. False if the slice ran out. */
bool lease_recall_cold(struct lease *lease);
/* Takes back what large live slots have beyond their requested sizes. */
void lease_trim_live(struct lease *lease);
/* Takes back all but the shared slots of a client that has gone, and removes the lease. False if
 * the slice ran out. */
bool lease_end(struct lease *lease);
