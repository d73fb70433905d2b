/* Describing a space. */
#pragma once

#include "client/space/space.h"

struct space_history space_history(const heapd_space *space);
void identity_copy(heapd_identity *identity, const Heapd__SpaceInfo *info);

/* Gives a mapping the offset that the caller wants to show. False leaves it out. */
typedef bool mapping_place_fn(const void *context, struct guest_mapping *mapping);

/* Lists a guest's mappings, with no host address. */
int mappings_new(const struct guest *guest, mapping_place_fn *place, const void *context,
                 heapd_mapping **mappings, size_t *count);
