/* Queues in the heap of tests/client/fixture.h, and messages that carry a number. */
#pragma once

#include "tests/client/fixture.h"

#define QUEUE "jobs"

enum {
    MESSAGE_SIZE = 64,
    /* Long enough for a loaded machine. */
    PATIENCE_MS = 30000,
};

/* As fixture_setup, but the daemon keeps its state, so that server_crash works. */
void queue_fixture_setup(void);
/* A heap of the same client, whose blocks are leased or, if `by_request`, are not. */
heapd_heap *heap_for(bool by_request);

/* Zero means the default. */
heapd_queue *queue_with(heapd_heap *in, uint32_t capacity, uint32_t when_full);
heapd_subscriber *must_subscribe(heapd_queue *queue, const char *name);
/* A subscriber of a new client, which opens HEAP with these flags. */
heapd_subscriber *peer_subscribe(unsigned flags, const char *name, struct peer *peer);

/* Sends the numbers from `first` to `last`, and never waits. */
void send_numbers(heapd_heap *from, heapd_queue *queue, uint64_t first, uint64_t last);
/* Receives a message that is whole, and gives its number. */
uint64_t receive_number(heapd_subscriber *subscriber);
/* Receives these numbers and no others, and acknowledges none. */
void expect_numbers(heapd_subscriber *subscriber, uint64_t first, uint64_t last);
void expect_nothing(heapd_subscriber *subscriber);

/* The only queue that there is. Valid until the next call. */
const heapd_queue_info *queue_info(void);
