/* One thread of the load, and what it knows that it has. */
#pragma once

#include "tests/fault/load.h"

enum {
    THREAD_BLOCKS = 48,
    GUEST_PAGES = 8,
    LOAD_NAMES = 3
};

struct owned {
    unsigned char *block; /* or NULL */
    size_t size;
    uint64_t tag;
};

struct load_guest {
    heapd_space *space; /* or NULL */
    uint64_t used, calls;
    uint64_t pages[GUEST_PAGES]; /* the first word of each, or 0 if it is not mapped */
};

struct load_thread {
    struct load *load;
    struct load_worker *worker;
    heapd_client *client;
    heapd_heap *heap;
    struct rng rng;
    struct owned blocks[THREAD_BLOCKS]; /* none of them is shared */
    struct load_guest guest;
};

extern const char *const load_names[LOAD_NAMES];

/* Does one thing, chosen at random, and checks what came of it. */
void load_step(struct load_thread *thread);
void load_guest_step(struct load_thread *thread);
/* Whether a call succeeded. The quota may refuse it; nothing else may. */
bool load_admitted(struct load_thread *thread, int error);
