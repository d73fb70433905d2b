/* For region.c and region_access.c alone. */
#pragma once

#include "daemon/region.h"

bool mode_is_valid(uint32_t mode);
struct region *region_new(const struct client *client, uid_t uid, const char name[NAME_SIZE],
                          const Heapd__Open *open);
