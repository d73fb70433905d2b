/* Estates. The blocks that a client allocated in a common heap outlive it, at its user's expense.
 * They pass to the user's estate in that heap: a closed attachment of a row that stands for no real
 * client, and is not listed. So the rows of a client that has ended can always go. An estate ends
 * as any closed attachment does, with its last block. */
#pragma once

#include "daemon/model/attachment.h"

/* Passes a closed attachment's blocks on, if it has a bequest. Commits as it goes. False if the
 * slice ran out. */
bool estate_inherit(struct attachment *attachment);
