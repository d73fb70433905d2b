/* A situation is a way of using an allocator, in a heap that may be small, full or shared with
 * guests. Every page of each block is written when it is allocated, unless it says otherwise. */
#pragma once

#include "tests/bench/allocator.h"

enum habit {
    REPLACING,  /* each thread frees one of its blocks at random, and allocates another */
    BURSTING,   /* each thread allocates all of its blocks, and then frees them all */
    RESIZING,   /* each thread reallocates one of its blocks to a random size */
    GROWING,    /* each block grows by the least size at a time, up to the greatest */
    PASSING,    /* one thread of each two allocates, and the other frees */
    INHERITING, /* as REPLACING, but each thread soon ends and leaves its blocks to a new one */
    HABITS
};

struct situation {
    enum habit habit;
    uint32_t threads;
    uint32_t blocks; /* that all threads together keep */
    uint32_t min_size, max_size;
    uint32_t alignment; /* or 0 */
    bool writes_one_byte;

    /* Only heapd has these. */
    uint64_t reserve; /* or 0 */
    uint64_t ballast; /* the size of a block that is never touched, or 0 */
    uint32_t guests;
};

/* The subject is a situation. */
trial_fn situation_try;
/* The result lasts until the next call. */
const char *situation_describe(const struct situation *situation);
