/* Work that may be long, done in slices between requests so that nobody waits for all of it. */
#pragma once

#include "daemon/base/slice.h"
#include "util/arithmetic.h"

#include <sys/queue.h>

struct chore;

/* Runs with an empty journal, and may commit. Returns true when it has finished, in which case it
 * may have freed the chore. */
typedef bool chore_fn(struct chore *chore);

struct chore {
    TAILQ_ENTRY(chore) link;
    struct chore_list *list;
    chore_fn *step; /* set while it is queued */
};

void chores_init(void);
/* A chore starts when the request that queued it has committed, before the reply is sent. */
void chore_queue(struct chore *chore, chore_fn *step);
void chore_cancel(struct chore *chore);
/* Gives a slice to the chores that have not had one yet. */
void chores_begin_new(void);
