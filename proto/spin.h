/* Adaptive polling, for both ends of the socket.
 *
 * Waking a sleeper on another core costs far more than a request does, so a side that expects a
 * message soon polls for it first. Where that does not pay (the peer is slow, or the cores are
 * busy), each failure doubles the number of waits that go straight to sleep.
 *
 *     if (spin_begin(&spin))
 *         while (!ready() && spin_continue(&spin))
 *             ;
 */
#pragma once

#include "util/clock.h"

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SPIN_DEFAULT_US = 50,
    SPIN_MAX_PENALTY = 4096
};

struct spin {
    uint64_t window_ns; /* 0 turns polling off */
    uint64_t deadline;
    uint32_t penalty, skips;
};

/* Whether to poll for this wait. */
static inline bool spin_begin(struct spin *spin)
{
    if (spin->skips > 0) {
        spin->skips--;
        return false;
    }
    if (!spin->window_ns)
        return false;
    /* Assume success. A failure takes back more than this gives. */
    spin->penalty -= (spin->penalty + 7) / 8;
    spin->deadline = clock_ns(CLOCK_MONOTONIC) + spin->window_ns;
    return true;
}

/* After a poll that found nothing: whether to poll again. The peer may be waiting for this core. */
static inline bool spin_continue(struct spin *spin)
{
    sched_yield();
    if (clock_ns(CLOCK_MONOTONIC) < spin->deadline)
        return true;
    spin->skips = spin->penalty;
    spin->penalty = spin->penalty < SPIN_MAX_PENALTY / 2 ? 2 * spin->penalty + 2 : SPIN_MAX_PENALTY;
    return false;
}
