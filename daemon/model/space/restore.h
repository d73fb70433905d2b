/* Restoring a space from what a client has staged.
 *
 * The daemon checks and restores the map, and then a client copies the pages. Only if that client
 * dies halfway does the daemon copy them, so that the restore is never left partial. */
#pragma once

#include "daemon/model/space/space.h"

bool restore_by_owner(struct space *space, struct space_staged staged);
/* `ticket` names the tool's halt. */
bool restore_by_tool(struct space *space, const struct attachment *tool, uint32_t ticket,
                     struct space_staged staged);
/* Restores the staged map. `copier` will copy the staged pages. */
bool space_restore_map(struct space *space, struct space_staged staged,
                       const struct attachment *copier);
/* Once the pages are in place. */
void space_restore_done(struct space *space);
