/* Getting memory back: from clients that have gone, from orphans, and as time passes. */
#pragma once

#include "daemon/attachment.h"

/* reclaim.c */

/* Ends a closing attachment's lease and holds, and frees its unshared blocks. Commits as it goes.
 * False if time ran out. */
bool reclaim_attachment(struct attachment *attachment);
bool handle_sweep(struct request *request, const Heapd__Sweep *sweep);

/* decay.c: a timer runs only while some region or lease has been used lately */

void decay_init(void);
/* A shorter decay time also applies to the tick that is running. */
void decay_configure(void);
void decay_schedule(struct region *region);
void decay_schedule_lease(struct lease *lease);
bool handle_trim(struct request *request, const Heapd__Handle *handle);
