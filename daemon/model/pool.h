/* How many things a user may have: the configured limits, and a share of each pool that all users
 * draw on (the descriptor store, the daemon's descriptors and the tables' rows).
 *
 * A user must leave free twice as much of a pool as they have, up to a quarter of the pool. So the
 * first to be greedy gets three quarters, the next a third of the rest, and a newcomer always finds
 * some. A further reserve is root's alone. */
#pragma once

#include "daemon/model/user.h"

/* membarrier(2) is forbidden, so no lease could be recalled. */
extern bool leases_are_off;

/* Whether the user may have one more of these. */
bool user_may_add(const struct user *user, enum possession kind);
