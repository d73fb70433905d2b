/* Starting although the descriptor store has lost a file. Only what that file held is given up. */
#pragma once

/* Removes the rows whose files are missing, and the rows that depend on those, and logs it. Call it
 * before any table is opened. It needs no journal, since it is safe to repeat. */
void state_salvage(void);
