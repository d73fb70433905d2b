/* Sites: the places in programs that allocate in a debug heap. They are kept here because a leak is
 * often looked for after its program has ended. Clients number their blocks with them. */
#pragma once

#include "daemon/model/attachment.h"

struct site {
    struct kept_site *kept;
    LIST_ENTRY(site) link;
    struct charge charges;
};

/* Needs the heaps. */
bool sites_restore(void);

/* The heap's site that the message describes, made if need be. NULL after a refusal. */
const struct site *site_get(const struct attachment *attachment, const Heapd__AddSite *wanted);
/* For a heap that is ending. */
void site_remove(struct site *site);
