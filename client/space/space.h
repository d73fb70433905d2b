/* A handle on a guest space, the owner's or a tool's. */
#pragma once

#include "client/heap/heap.h"
#include "client/space/touched.h"
#include "client/space/view.h"
#include "proto/space_page.h"

/* After this long, whoever sleeps on a space checks that the daemon is still there. */
enum {
    SPACE_NAP_MS = 500
};

/* The counters as a handle last saw them. heapd_space_events reports what has changed since. */
struct space_history {
    uint64_t generation, restores, owners, pauses, ended, loads, resets;
};

/* A mirrored bank, and the owner's memory that it is a copy of. */
struct mirror {
    struct guest_block bank;
    unsigned char *source;
};

/* What the owner remembers from one frame point to the next. */
struct frame_point {
    uint64_t frame;
    uint32_t seen_signal;
    uint64_t reported_writes;
    bool is_held;               /* as its latest orders said */
    uint64_t restored, checked; /* as in the Frame request */
    char objection[200];
    /* After the daemon has not answered, it is not asked again until this time or a new signal. */
    uint64_t quiet_until_ms;
    uint32_t quiet_signal;
    size_t blob_size; /* of the latest blob that a tool asked for */
    uint32_t blob_area, blob_room;
};

struct heapd_space {
    /* First, where the accessors in heapd.h expect its cache. A tool's has no storage. */
    struct space_view view;
    const struct space_file *page;
    struct space_exchange *exchange;
    _Atomic uint32_t recent_fragment; /* a guess at where the next read will be */
    bool is_owner;
    const _Atomic uint64_t *key; /* the client's, which is 0 in a forked child */
    struct touched_pages touched;

    struct frame_point point;
    struct {
        uint64_t sourced; /* a bit for each slot that has a source */
        uint64_t taken_writes;
        uint32_t copies;
        struct mirror slots[GUEST_MAX_BLOCKS];
    } mirrors;
    struct tracker *tracker; /* NULL unless the owner has asked for one */

    heapd_identity identity;
    heapd_client *client;
    heapd_heap *heap;
    uint32_t id;
    _Atomic uint32_t pause_ticket;
    struct handle listed;

    pthread_mutex_t events_lock;
    struct space_history told;

    pthread_mutex_t halt_lock; /* held from space_halt to space_proceed */
    struct space_halt *halt;
    unsigned char *own_blob; /* where the owner's own saves and restores have its blob */
    size_t own_blob_room;
};

enum space_need {
    SPACE_TO_READ,
    SPACE_TO_WRITE,
    SPACE_TO_DRIVE, /* change the map */
    SPACE_TO_OWN,
};

/* 0 if the space has not ended, and the handle has the right. It needs no daemon. */
int space_check(const heapd_space *space, enum space_need need);
/* A user's own daemon stays as it is when the package is upgraded, until they restart it. */
static inline bool space_has_old_daemon(const heapd_space *space)
{
    return !space->page->tenure.has_areas;
}

/* Fails for what such a daemon would misunderstand. */
int space_check_daemon(const heapd_space *space);
/* A whole call that may change the map. `*id` is the message's field for the space. */
int space_drive(heapd_space *space, Heapd__Request__BodyCase kind, void *body, uint32_t *id,
                heapd_answer *answer);
/* Comes before writing to an extent that is new to this process, which may have protected the
 * pages of a block that was there before. */
void space_unprotect(heapd_space *space);
/* Asks the daemon for the id of a space. */
int space_find(heapd_client *client, const char *name, uint32_t *id);

typedef void space_write_fn(heapd_space *space, int64_t offset, uint64_t size);

/* Visits the bytes of backing that tools have written since write number `*next`, and moves that
 * on. If the list has lost some, it visits all of memory instead. */
void space_visit_writes(heapd_space *space, uint64_t *next, space_write_fn *visit);
