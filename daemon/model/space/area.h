/* Areas: the room in which a restore is staged, and in which an owner saves a large blob.
 *
 * An area belongs to a job, and counts toward the cap of the space's user until it has been given
 * back. It is the staging part of the exchange if that is free and large enough, and else an extent
 * of its own. So a tool that is stopped while it stages can only ever write to its own area. */
#pragma once

#include "daemon/model/space/job.h"

/* Whether a job stages in the exchange, or may wake and do so. */
bool exchange_is_taken(const struct space *space);

/* These check the sizes and charge for them. The second is for a JOB_FREEZE, whose tool has staged
 * in the exchange without asking. */
bool area_reserve(struct space *space, struct space_job *job, uint32_t blob_size,
                  uint32_t page_count);
bool area_admit_staged(struct space *space, struct space_job *job, uint32_t blob_size,
                       uint32_t page_count);

/* Replaces the owner's area for blobs. NULL after a refusal. */
const struct space_job *area_reserve_for_blob(struct space *space, uint32_t size);
/* Says where the owner's latest blob is. */
void area_describe_blob(const struct space *space, Heapd__JobStatus *status);

/* The bytes that the space's user pays for. */
uint64_t areas_cost(const struct space *space);
/* Notes that a restore has succeeded, so that another may well follow. */
void area_keep_warm(struct space *space, struct space_job *job);
/* Gives back a slice of the areas of jobs that have ended, and removes those jobs. Returns false
 * if there is more to do. Commits. */
bool areas_release(struct space *space);

static inline bool job_has_extent(const struct space_job *job)
{
    return (job->kind == HEAPD__JOB_KIND__JOB_RESTORE || job->kind == JOB_BLOB_AREA) && job->area;
}
