/* Kept state 1 had runs of slots above the size classes, where there are now spans. */
#pragma once

/* Adopts their live blocks and frees the rest, while the clients go on running. Needs the leases,
 * and is safe to repeat after a kill. */
void large_runs_migrate(void);
