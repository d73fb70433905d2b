/* Tracking which pages of a space are written, so that the owner's saves can skip the others.
 *
 * The kernel write-protects the pages in the owner's mappings, lifts the protection at a write
 * without stopping the writer, and says which pages have lost it. The daemon lists the tools'
 * writes. What neither can see, such as a block that another space shares, always counts as
 * written.
 *
 * Time is counted in epochs, one for each save. A page is only ever protected before it is
 * compared, so a write that races with a save shows in the next epoch. */
#pragma once

#include "client/space/space.h"

/* A moment in one tracker's time. Zeros are none. */
struct epoch {
    uint32_t tracker, number;
};

struct page_history {
    struct epoch now;
    uint32_t first_epoch; /* nothing is known of the time before */
    /* By backing page: the latest epoch in which it may have been written, and the latest in which
     * a save found it changed. The save sets the second. */
    const uint32_t *written;
    uint32_t *changed;
};

/* Starts an epoch. Returns NULL if the space is not tracked. */
const struct page_history *tracker_advance(heapd_space *space, const struct guest *guest,
                                           uint64_t sequence);
void tracker_free(struct tracker *tracker);
