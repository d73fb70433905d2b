/* The owner's views of its guest: the accessors' page cache, the pointer table, the arena, and the
 * emulator's own, through hooks. They follow a private copy of the map, and need no daemon. */
#pragma once

#include <pthread.h>

#include "guest/record.h"
#include "heapd.h"

enum {
    VIEW_GROUP_PAGES = 1024
};

enum view_table {
    VIEW_WRITABLE_TABLE,
    VIEW_READABLE_TABLE,
    VIEW_TABLES
};

struct space_view {
    struct heapd_page_cache cache;
    const struct guest_record *record;
    unsigned char *memory; /* backing page 0 */
    int fd;                /* that `memory` maps, */
    uint64_t fd_offset;    /* from here */

    pthread_mutex_t lock; /* recursive, since hooks may read and write guest memory */
    struct view_storage *storage;
    uint64_t sequence;
    bool has_unannounced_change;
    bool cached_groups[GUEST_PAGES / VIEW_GROUP_PAGES]; /* so that big changes stay cheap */
    bool has_table[VIEW_TABLES];
    uint8_t *arena;
    int arena_failure; /* an errno while the arena is closed because it could not follow the map */
    uint64_t arena_changes; /* how often any of it has been mapped anew */
    heapd_hooks hooks;
};

/* The caller has set `record`, `memory`, `fd` and `fd_offset`. */
int view_init(struct space_view *view);
void view_deinit(struct space_view *view, bool is_forked);

/* The guest that the views show. */
const struct guest *view_guest(const struct space_view *view);

/* Brings every view up to the published map, and calls the hooks. */
void view_refresh(struct space_view *view);
/* The same in two steps, between which the map must not change. */
void view_follow(struct space_view *view);
void view_announce(struct space_view *view);
/* Tries to open a closed arena again. Fails while it stays closed. */
int view_mend_arena(struct space_view *view);

/* Lets the accessors reach this page directly from now on. */
void view_cache_page(struct space_view *view, uint32_t page);

/* Calls the `written` hook for every alias of these bytes of backing. */
void view_report_write(struct space_view *view, int64_t offset, uint64_t size);

void view_set_hooks(struct space_view *view, const heapd_hooks *hooks);
uint8_t **view_table(struct space_view *view, enum view_table table);
int view_arena(struct space_view *view, uint8_t **arena);
void view_mark(struct space_view *view, uint32_t first, uint32_t end, uint8_t marks, bool set);
