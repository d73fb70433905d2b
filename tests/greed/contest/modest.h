/* A user who wants little, and must always get it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct modest_tally {
    _Atomic uint64_t rounds, longest_wait_ns;
    const char *_Atomic slowest_call;
};

/* Round after round, a new client uses a little of everything. An old one keeps a block. */
_Noreturn void modest_work(struct modest_tally *shared_tally);
