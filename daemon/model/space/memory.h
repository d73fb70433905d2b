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
