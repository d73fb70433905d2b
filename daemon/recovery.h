/* Starting from the kept state. A first start, a restart and an upgrade all take this path. */
#pragma once

#include <stdbool.h>

/* Undoes the request that was cut short, and rebuilds everything that is derived. */
bool recovery_rebuild(void);
/* Once the daemon listens: ends the clients that died meanwhile, calls the others back, and takes
 * up the chores that were left. */
void recovery_finish(void);
