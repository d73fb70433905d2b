/* The daemon's clock, and slices of time: work that may be long stops when its slice is over, so
 * that other clients are served. */
#pragma once

#include "util/clock.h"

#include <stdbool.h>

/* Cheap, coarse, and the same for the next daemon. */
static inline uint64_t now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / NS_PER_MS;
}

void slice_begin(void);
bool slice_is_over(void);
