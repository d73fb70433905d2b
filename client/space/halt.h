/* What checkpoints need of a space: to hold it still, to copy its state, and to put one back.
 *
 * Contents are named by backing page: a page of the space's own memory, which aliases share. The
 * numbers mean the same in every space of one profile and budget. A save is halt, copy, proceed. A
 * restore is halt, compare, space_restore, proceed.
 */
#pragma once

#include "guest/guest.h"
#include "heapd.h"

#define SPACE_MAX_STATE ((size_t)512 << 10) /* bytes */

/* Valid until space_proceed. */
struct space_capture {
    const void *state; /* the map and the rest: versioned and free of pointers */
    size_t state_size;
    const void *blob; /* the emulator's */
    size_t blob_size;
    const struct guest_range *ranges; /* the pages in use: sorted, and apart */
    size_t range_count;
    const unsigned char *backing; /* page N is at backing + N * HEAPD_PAGE_SIZE */
    int fd;                       /* the file that it maps, for SEEK_DATA */
    uint64_t fd_offset;           /* of page 0 */
    uint64_t frame, generation;
};

struct space_page {
    uint32_t page;
    const void *bytes; /* HEAPD_PAGE_SIZE of them */
};

struct space_restore {
    const void *state;
    size_t state_size;
    const void *blob;
    size_t blob_size;
    /* In ascending order, the state's pages that differ from what the space holds now. A page
     * outside the capture's ranges counts as zero. */
    const struct space_page *pages;
    size_t page_count;
};

/* Holds the owner at a frame point, unless the caller is the owner or there is none. The blob is
 * empty unless `with_blob`. One halt at a time: others wait their turn. */
int space_halt(heapd_space *space, bool with_blob, int timeout_ms, struct space_capture *capture);
/* Once for each halt that succeeded. HEAPD_E_BUSY if the copy cannot be trusted, because someone
 * changed the map meanwhile; never after a space_restore. */
int space_proceed(heapd_space *space);
/* During a halt: all or nothing. HEAPD_E_FORMAT or HEAPD_E_VERSION for a bad state. */
int space_restore(heapd_space *space, const struct space_restore *restore);

struct space_description {
    uint32_t profile;
    uint64_t budget;
    heapd_mapping *mappings; /* `offset` is the backing page's number times its size */
    size_t mapping_count;
    struct guest_range *ranges;
    size_t range_count;
};

/* Checks a state in full, and describes it. The caller frees both arrays with free(). */
int space_describe(const void *state, size_t size, struct space_description *description);
