/* Timeouts as moments on the monotonic clock, so that a signal neither ends nor lengthens a wait.
 */
#pragma once

#include "util/arithmetic.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>

#define NO_DEADLINE UINT64_MAX

/* A negative timeout means for ever. */
static inline uint64_t deadline_after(int64_t timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : clock_now() + (uint64_t)timeout_ms * NS_PER_MS;
}

/* As poll on one descriptor, but it goes on after a signal. It is a cancellation point. */
static inline int poll_until(struct pollfd *descriptor, uint64_t deadline)
{
    for (;;) {
        struct timespec left = timespec_of(room_under(deadline, clock_now()));
        int ready = ppoll(descriptor, 1, deadline == NO_DEADLINE ? NULL : &left, NULL);

        if (ready >= 0 || errno != EINTR)
            return ready;
    }
}
