/* Granting slots: first those that the client's runs have lost, then new runs. */
#pragma once

#include "daemon/model/lease/lease.h"

/* Leases up to `count` slots, and describes them in `answer`. They are parked after the commit. */
void lease_grant(struct lease *lease, uint32_t slot_size, uint32_t count, Heapd__Grant *answer);
