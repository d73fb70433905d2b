/* One measurement of a load test: a number of clients, for a length of time. */
#pragma once

#include "tools/bench/plan.h"
#include "tools/bench/tally.h"

struct trial {
    uint32_t threads;
    uint64_t duration_ns, daemon_cpu_ns, own_cpu_ns;
    uint64_t ops_per_second;
    struct tally tally;
    /* Why not all the clients could start, or 0. Any other failure fails the call. */
    int error;
    char message[320];
};

void trial_take(struct call *call, const struct plan *plan, struct trial *trial);
