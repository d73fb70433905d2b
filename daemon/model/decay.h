/* Decay. What has lain unused from one tick to the next goes back: parked slots to their heap,
 * cached blocks to their bins, and free pages to the kernel. The timer runs only while some heap
 * has been used lately. */
#pragma once

#include "daemon/model/hosted_heap.h"

void decay_init(void);
/* A shorter decay time also applies to the tick that is running. */
void decay_configure(void);
/* Gives back at once all that decay would. False if the slice ran out: call it again. */
bool hosted_heap_trim(struct hosted_heap *hosted);
/* Trims the heap, and clears every byte that is in no block, so that new readers do not see what
 * was freed. `progress` starts as zero. False if the slice ran out: call it again. */
bool hosted_heap_scrub(struct hosted_heap *hosted, struct scrub *progress);
