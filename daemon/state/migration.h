/* Bringing the state of an earlier version up to date.
 *
 * A migration leaves the old body as it is, and builds the next version's in another part of the
 * file. One write of the stamp then switches to it. So a daemon that is killed before that write
 * has changed nothing, and the next one starts the migration again. */
#pragma once

#include "daemon/state/state.h"

/* Builds the body of the version after the stamp's, and updates `stamp` but not the file's. */
bool state_migrate(struct state_stamp *stamp);

/* ---- From state.c, for migrations ---- */

/* Lays out an empty body at the stamp's place, and maps it as the state. The tables get room for
 * the rows that `header` says were used. */
bool state_format(const struct state_stamp *stamp, struct state_header header);
/* Undoes the request that was cut short. Entries for the state itself count from `base`. */
bool state_undo(struct journal *journal, unsigned char *base);
