/* Giving a space's pages back to the kernel. That takes a millisecond for every few MiB that were
 * touched, so each of these does only a slice, and returns false if there is more to do. */
#pragma once

#include "daemon/model/space/space.h"

/* Empties the pages that the draft gains. They were emptied when they were freed, but that may not
 * have finished, and a stale pointer may have written there since. Call it again with an equal
 * draft to go on. */
bool backing_clear_gained(struct space *space);
/* Follows a change. What does not fit in the slice is left as litter. */
void backing_discard_lost(struct space *space);

/* Litter is whatever is resident in backing that the guest does not use. */
void backing_note_litter(struct space *space);
bool backing_discard_litter(struct space *space);

/* For a part of the heap that nobody uses any more. */
bool backing_discard(const struct space *space, uint64_t offset, uint64_t size);
