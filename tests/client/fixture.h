/* A private daemon with one client that has one heap open, for tests through the library. */
#pragma once

#include "tests/support/fixture.h"

#define HEAP "test"
#define QUOTA MIB(64)

/* A call that gives NULL or 0, for the reason given. */
#define assert_refused(call, error)                                                                \
    do {                                                                                           \
        ck_assert(!(call));                                                                        \
        ck_assert_int_eq(heapd_last_error(), error);                                               \
    } while (0)

enum {
    THREADS = 4
};

struct peer {
    heapd_client *client;
    heapd_heap *heap;
};

extern heapd_client *client;
extern heapd_heap *heap;

void fixture_setup(void);
/* Starts again, with these settings. */
void fixture_configure(const char *config);
/* Validates the heap, if it is open. */
void fixture_teardown(void);

/* Another client, with a heap open. It ends with the test, or by peer_end. */
struct peer peer_open(const char *name, unsigned flags);
void peer_end(struct peer peer);

/* Runs THREADS of them to their end. Each gets the address of its number, a uint64_t. */
void run_threads(void *(*work)(void *));

struct view {
    heapd_snapshot_summary summary;
    heapd_snapshot_block *blocks;
};

/* Checks that the snapshot agrees with itself. Valid until the next but one call. */
const struct view *view_of(heapd_heap *of);
bool views_equal(const struct view *a, const struct view *b);
/* The block with a ref. */
const heapd_snapshot_block *view_find(const struct view *view, heapd_ref ref);
uint64_t view_count(const struct view *view, unsigned state);
