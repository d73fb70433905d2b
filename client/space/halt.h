/* What checkpoints need of a space: to hold it still, to copy its state, and to put one back.
 *
 * Contents are named by the numbers of guest/saved.h, which aliases share. A save is halt, copy,
 * proceed. A restore is halt, fit, compare, space_restore, release.
 */
#pragma once

#include "client/space/tracker.h"
#include "guest/saved.h"

/* Valid until the halt ends. */
struct space_capture {
    const void *state; /* the map and the rest: versioned and free of pointers */
    size_t state_size;
    const unsigned char *blob; /* the emulator's */
    size_t blob_size;
    const struct guest_stretch *stretches; /* the pages to save or, after space_fit, to restore */
    size_t stretch_count;
    const unsigned char *memory; /* backing page 0 */
    const struct touched_pages *touched;
    const struct page_history *history; /* for a save of a tracked space; else NULL */
    uint64_t frame, sequence;
};

enum halt_purpose {
    HALT_TO_SAVE,
    HALT_TO_RESTORE
};

/* Holds the owner at a frame point, unless the caller is the owner or there is none. One halt at a
 * time: others wait their turn. */
int space_halt(heapd_space *space, enum halt_purpose purpose, int timeout_ms,
               struct space_capture *capture);
/* One of these ends each halt that succeeded. The second is for a save, and gives HEAPD_E_BUSY if
 * the copy cannot be trusted, because the map changed or the owner ran meanwhile. */
int space_release(heapd_space *space);
int space_proceed(heapd_space *space);

/* Checks that a saved state can replace the halted guest. The capture's stretches then say where
 * each of its pages goes. */
int space_fit(heapd_space *space, const void *state, size_t size, struct space_capture *capture);
/* Whether the backing page keeps its contents when the fitted state replaces the guest. The others
 * become zero. */
bool space_keeps_page(const heapd_space *space, int32_t page);
/* Whether a restore must write all of a stretch, since it may have changed by then. */
bool space_stretch_is_volatile(const heapd_space *space, const struct guest_stretch *stretch);

struct space_page {
    int32_t page;      /* of backing */
    const void *bytes; /* HEAPD_PAGE_SIZE of them */
};

struct space_restore {
    const struct space_page *pages; /* those that differ from what the space holds now */
    size_t page_count;
    size_t blob_size;
    void (*copy_blob)(const void *context, unsigned char *out);
    const void *context;
};

/* Puts the fitted state in place: all or nothing. */
int space_restore(heapd_space *space, const struct space_restore *restore);

struct space_description {
    uint32_t profile;
    uint64_t budget;
    heapd_mapping *mappings; /* `offset` is a page's number times its size, and a byte in it */
    size_t mapping_count;
    struct guest_stretch *stretches;
    size_t stretch_count;
};

/* Checks a state in full, and describes it. The caller frees both arrays with free(). */
int space_describe(const void *state, size_t size, struct space_description *description);
