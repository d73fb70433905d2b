/* A greedy user, and the things that one can be greedy for. */
#pragma once

#include "tests/support/fixture.h"
#include "tests/support/wire.h"

struct greedy {
    struct rng rng;
    heapd_status limits;
    /* The user's first client, which must never come to harm, and a block of its own. */
    heapd_client *client;
    heapd_heap *heap;
    void *block;
    struct wire noisy; /* connected in good time, for greedy_make_noise */
};

/* Takes all that it can of something, and keeps it. */
typedef void greed_fn(struct greedy *greedy);

/* pools.c: things that users have only so many of. */
greed_fn greed_for_connections, greed_for_leases, greed_for_heaps, greed_for_address_space,
    greed_for_attachments, greed_for_names, greed_for_holds, greed_for_watches, greed_for_queues,
    greed_for_spaces, greed_for_unread_replies, greed_for_unread_descriptors;
/* memory.c */
greed_fn greed_for_blocks, greed_for_orphans, greed_for_messages, greed_for_common_blocks,
    greed_for_destroyed_heaps, greed_for_held_blocks, greed_for_sparse_blocks,
    greed_for_stray_pages, greed_for_staged_pages;
/* work.c: the daemon's time. */
greed_fn greed_for_turns, greed_for_access_lists, greed_for_recalls, greed_for_zeroing,
    greed_for_snapshots, greed_for_abandoned_restores;

/* `number` chooses the random sequence. */
void greedy_init(struct greedy *greedy, unsigned number);
/* The first client still has its block, and can look and free. */
void greedy_check(struct greedy *greedy);
/* noise.c: sends each kind of request several times, with random and extreme fields. */
void greedy_make_noise(struct greedy *greedy);

/* ---- For the greeds. What these make lasts as long as the process. ---- */

/* Whether a call succeeded. If it did not, it must have met a limit. */
#define GRANTED(call) greedy_granted((call), #call)
bool greedy_granted(int result, const char *call);
/* The same for a request. */
bool greedy_ask(struct wire *wire, Heapd__Request__BodyCase kind, void *body);

/* One more client, or NULL if it is refused. */
struct wire *greedy_wire(void);
/* The same through the library, with the heap of this name open. */
heapd_heap *greedy_heap(const char *name);
/* "PREFIX-NUMBER", valid until the next call. */
const char *greedy_name(const char *prefix, uint64_t number);
