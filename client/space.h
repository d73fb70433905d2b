/* Inside the library: a handle on a guest space, the owner's or a tool's. */
#pragma once

#include "client/heap.h"
#include "client/space_view.h"
#include "proto/space_page.h"

/* After this long, whoever sleeps on a space checks that the daemon is still there. */
enum {
    SPACE_NAP_MS = 500
};

/* What events are told from. */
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

    /* For the owner's frame point. */
    uint32_t seen_signal;
    uint64_t frame, seen_writes;

    heapd_client *client;
    heapd_heap *heap;
    uint32_t id;
    _Atomic uint32_t pause_ticket;
    LIST_ENTRY(heapd_space) link;

    pthread_mutex_t events_lock;
    struct space_history told;

    pthread_mutex_t freeze_lock; /* held from space_freeze to space_thaw */
    struct space_freeze *freeze;
};

static inline Heapd__Space space_message(uint32_t id)
{
    Heapd__Space message = HEAPD__SPACE__INIT;

    message.space = id;
    return message;
}

/* space.c */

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
/* Frees the handle without a word to the daemon. */
void space_discard(heapd_space *space);

/* space_info.c */

struct space_history space_history(const heapd_space *space);
/* A mapping for each fragment, with no host address, and an offset from `base`. */
int mappings_new(const struct guest_map *map, uint64_t base, heapd_mapping **mappings);

/* space_memory.c */

/* Sets what heapd_fault_address gives. */
void fault_address_set(uint32_t address);

/* space_job.c */

/* Submits a job and waits until it is done. If that succeeds, the caller must end it. */
int job_run(heapd_space *space, Heapd__JobKind kind, int timeout_ms, uint32_t *ticket);
/* Waits for a job that is pending again. */
int job_await(heapd_space *space, uint32_t ticket);
int job_end(heapd_space *space, uint32_t ticket);

/* space_frame.c */

/* For the owner, once a restored map and its pages are in place: calls the hooks. `number` gives
 * the backing page of each page that changed. */
typedef uint32_t page_number_fn(const void *pages, size_t index);
int space_report_restore(heapd_space *space, page_number_fn *number, const void *pages,
                         size_t count, const void *blob, size_t blob_size);
/* Has the owner's hook put its blob in the exchange. */
void space_save_blob(heapd_space *space);
