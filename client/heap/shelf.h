/* Allocating and freeing the slots of spans. A thread keeps those that it frees on a shelf,
 * unjoined and in a few fixed lengths, so that most of its large blocks need no lock and lie where
 * the processor has seen them before. The rest come from the pool. */
#pragma once

#include "client/heap/large.h"

/* NULL if the daemon grants nothing. */
void *large_allocate(struct cache *cache, struct large_order *order);
/* Parks the slot in use that starts at a grain. False if its word has changed. */
bool large_free(struct cache *cache, uint32_t first, uint64_t word);
/* Gives all that is on a thread's shelf to the pool. */
void shelf_clear(struct cache *cache);
