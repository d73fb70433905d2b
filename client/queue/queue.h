/* An open queue. proto/queue_page.h describes the pages through which it sends and receives. */
#pragma once

#include "client/heap/heap.h"
#include "proto/queue_page.h"

/* A sender's mapping of a place that is apart. */
struct mapped_place {
    uint32_t roster_entry;
    struct queue_place *place;
};

/* The turns of the threads that share a handle, and how well polling has paid them. */
struct turn {
    pthread_mutex_t lock;
    struct spin spin;
};

struct heapd_queue {
    heapd_heap *heap;
    uint32_t id;
    uint32_t when_full;
    uint32_t sender; /* 0 if it has no seat, and sends only by request */
    uint8_t seat_number;
    struct handle listed;
    struct ring ring; /* its places are followed only by senders, under the lock */

    /* For sending. */
    struct turn turn;
    uint64_t next;      /* where the head was when it was last seen */
    uint64_t room_end;  /* a send before this position needs no look at the places */
    uint64_t full_at;   /* as the last look at them found */
    uint64_t swept;     /* it has tried to free its messages before this position */
    uint64_t left_end;  /* it has left some before this position to the daemon */
    uint64_t left_load; /* what it has left since it last told the daemon */
    uint64_t load;      /* what it has sent since the last sweep */
    uint32_t roster_version;
    bool has_roster;
    uint64_t told[QUEUE_PLACES]; /* for the bell of each of the ring's places */
    struct mapped_place apart[QUEUE_PLACES];
};

/* Maps the file of a place that is apart. */
int place_map(const heapd_queue *queue, uint32_t number, uint64_t deadline,
              struct queue_place **place);
void place_unmap(struct queue_place *place);

/* For a seat or a place whose tenant is no longer this client. */
int fail_removed(const char *what);
int fail_damaged(void);

void turn_init(struct turn *turn, const heapd_client *client);
/* Waits until `is_ready` may be true, which the bell announces. The lock must be held, and is given
 * up while the thread sleeps. Returns 0 to look again, or an error. HEAPD_E_TIMEOUT has no message
 * yet. */
int turn_wait(struct turn *turn, heapd_client *client, struct queue_bell *bell,
              bool (*is_ready)(const void *context), const void *context, uint64_t deadline);

/* Every handle that is made from a queue's is a subscriber. */
heapd_subscriber *subscriber_of_handle(struct handle *listed);
