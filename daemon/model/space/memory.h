/* Reading and writing guest memory for tools. Each write is noted for the owner of every space that
 * shows the bytes. */
#pragma once

#include "daemon/model/space/space.h"

/* Checks an access list and does its reads. On failure `*address` says where. */
Heapd__Error access_list_read(struct space *space, struct space_access_list *list, uint32_t count,
                              uint32_t *address);
/* Does its writes. Safe to repeat. */
void access_list_write(struct space *space, const struct space_access_list *list, uint32_t count);

/* Both refuse with the address that is out of reach. */
bool space_read(const struct space *space, struct guest_access access, void *out);
bool space_write(struct space *space, struct guest_access access, const void *data);

/* Tells the spaces that share this one's blocks that all of those may have changed. */
void space_announce_shared(struct space *space);
/* Brings `space->code` up to date, if it is stale. */
void space_find_code(struct space *space);
