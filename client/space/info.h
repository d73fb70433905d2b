/* Describing a space. */
#pragma once

#include "client/space/space.h"

struct space_history space_history(const heapd_space *space);
/* A mapping for each fragment, with no host address, and an offset from `base`. */
int mappings_new(const struct guest_map *map, uint64_t base, heapd_mapping **mappings);
