/* What the fault tests add to the common fixture: the daemon keeps its state, and a client stays
 * through the test to look at the others. */
#pragma once

#include "tests/support/fixture.h"

/* Sanitizers make each round several times slower, so they get fewer. */
#define ROUNDS(count) ((count) / (FAULT_SANITIZED ? 10 : 1))

enum {
    GUEST_TEXT = 0x100000,
    GUEST_HEAP = 0x8000000
};

extern heapd_client *observer;

/* Starts the server and the observer. The store has its usual size unless the options give one. */
void service_open(struct test_daemon_options options);
void service_close(void);
/* Waits until the daemon has nothing but the observer: no heap, no charge, and nothing stored. */
void service_expect_empty(void);

uint64_t live_blocks_in(heapd_heap *heap);
/* The total size of the heap's blocks that a client pays for. */
uint64_t bytes_owned_in(heapd_heap *heap, uint32_t client_id);
