/* Two greedy users take all that they can of one thing, and then send every kind of request. Beside
 * them, a modest third user and root do ordinary work, also across a kill of the daemon. The
 * process ends with a message if a modest one is refused anything, or if anyone's client is ended.
 *
 * It needs root, and the fixture's server with a store. */
#pragma once

#include "tests/greed/contest/greedy.h"

struct contest_result {
    uint64_t longest_wait_ns; /* of any call of a modest client, but for the kill */
    const char *slowest_call;
    bool was_at_end; /* it came while the daemon tore down what the greedy users had */
};

/* Also waits until no user's resident bytes are above 1.25 times their cap. */
struct contest_result contest_hold(greed_fn *greed);
