/* A checked load: processes of several threads that use one heap in every way, and guest spaces,
 * close to their quotas, and hand blocks to each other. Each knows what it should have, and ends
 * with a message when a byte, a block, a charge or a result differs. */
#pragma once

#include <stdatomic.h>

#include "tests/fault/fixture.h"

/* Quick decay, so that it runs in the midst of things. */
#define LOAD_CONFIG "[daemon]\ndecay = 5ms\npoll = 0\nlog-level = error\n"

enum {
    LOAD_MAILBOXES = 32,
    LOAD_WORKERS = 4
};

/* In pages that the workers share. */
struct load {
    heapd_heap *heap; /* the observer's */
    _Atomic bool stop;
    _Atomic heapd_ref mailboxes[LOAD_MAILBOXES]; /* whoever takes a ref out frees its block */
    _Atomic uint64_t audits, quota_refusals;
    struct load_worker {
        pid_t pid;
        _Atomic uint64_t steps;
    } workers[LOAD_WORKERS];
};

struct load *load_new(void);
/* `stream` chooses its random numbers. */
void load_spawn(struct load *load, unsigned worker, uint64_t stream);
/* Waits until the worker has taken more steps, and fails if it has ended. */
void load_expect_progress(struct load *load, unsigned worker, uint64_t steps);
/* Lets the workers finish, frees what the mailboxes and the names have, and closes the heap.
 * Returns how many blocks were left over. */
uint64_t load_finish(struct load *load);
