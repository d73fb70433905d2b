/* Granting slots and spans. Each function describes its grant in `answer`, which may be nothing,
 * and parks it after the commit. It returns false after a refusal, or if the effort was paused. */
#pragma once

#include "daemon/model/lease/lease.h"

struct span_order {
    uint32_t grains;    /* that are needed */
    uint32_t spare;     /* how many more would be welcome */
    uint32_t first;     /* the grain at which they must start, or 0 */
    uint64_t alignment; /* of the first one otherwise */
};

/* Leases up to `count` slots: first those that the client's runs have lost, then new runs. */
bool lease_grant_runs(struct lease *lease, uint32_t slot_size, uint32_t count,
                      Heapd__Grant *answer);
bool lease_grant_span(struct lease *lease, const struct span_order *order, Heapd__Grant *answer);
