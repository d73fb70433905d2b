/* A handle on a guest space, the owner's or a tool's. */
#pragma once

#include "client/heap/heap.h"
#include "client/space/view.h"
#include "proto/space_page.h"

/* After this long, whoever sleeps on a space checks that the daemon is still there. */
enum {
    SPACE_NAP_MS = 500
};

/* The counters as a handle last saw them. heapd_space_events reports what has changed since. */
struct space_history {
    uint64_t generation, restores, owners, pauses, ended;
};

struct heapd_space {
    /* First, where the accessors in heapd.h expect its cache. A tool's has no storage. */
    struct space_view view;
    const struct space_file *page;
    struct space_exchange *exchange;
    _Atomic uint32_t recent_fragment; /* a guess at where the next read will be */
    bool is_owner;
    const _Atomic uint64_t *key; /* the client's, which is 0 in a forked child */

    /* For the owner's frame point. */
    uint32_t seen_signal;
    uint64_t frame, seen_writes;

    heapd_client *client;
    heapd_heap *heap;
    uint32_t id;
    _Atomic uint32_t pause_ticket;
    struct handle listed;

    pthread_mutex_t events_lock;
    struct space_history told;

    pthread_mutex_t halt_lock; /* held from space_halt to space_proceed */
    struct space_halt *halt;
};

enum space_need {
    SPACE_TO_READ,
    SPACE_TO_WRITE,
    SPACE_TO_DRIVE, /* change the map */
    SPACE_TO_OWN,
};

/* 0 if the space has not ended, and the handle has the right. It needs no daemon. */
int space_check(const heapd_space *space, enum space_need need);
/* Asks the daemon for the id of a space, and the path of its heap if `heap_path` is not NULL. */
int space_find(heapd_client *client, const char *name, uint32_t *id, char *heap_path);
