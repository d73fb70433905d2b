/* Restores. A tool halts the space, stages a state, a blob and pages, and submits them. The restore
 * is checked, by the owner too, before anything changes. Then the map is replaced in one commit,
 * and from there on the restore is always finished: the pages are copied by the owner or, if there
 * is none or it dies, by the daemon. */
#pragma once

#include "daemon/model/space/job.h"

/* The halt in force that a ticket names. NULL after a refusal. */
struct space_job *restore_find_halt(const struct space *space, const struct client *client,
                                    uint32_t ticket);
bool restore_submit(struct space *space, struct space_job *job, struct space_staged staged);

/* For an owner that stages no pages, since nothing would outlive its death. Sets `*is_early`
 * and returns false if the pages that the guest gains are still being cleared. */
bool restore_map_for_owner(struct space *space, const Heapd__Restore *restore, bool *is_early);

/* These take the restore that is under way a step further, and commit. The first returns false if
 * there is more for it to do. */
bool restore_advance_by_daemon(struct space *space);
void restore_advance_by_owner(struct space *space, const Heapd__Frame *frame,
                              Heapd__Orders *orders);
