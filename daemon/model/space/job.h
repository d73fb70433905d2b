/* Jobs: what tools ask of a space's frame point. They are done while the owner waits there, or at
 * once if the space has no owner.
 *
 * The daemon does the work, so that a tool that stops or dies holds nobody up. Every step follows
 * from kept state, and may be taken again after a restart.
 *
 * A halt (JOB_FREEZE, JOB_FREEZE_WITH_BLOB or JOB_RESTORE in the protocol) is a pause during which
 * no other job is done, so that its tool can save or restore the space. A job that has ended stays,
 * with no attachment, until its area has been given back (area.h). */
#pragma once

#include "daemon/model/space/space.h"

enum job_stage {
    JOB_WAITING, /* for a frame point */
    JOB_DUE,     /* the owner's own, which need not wait */
    JOB_WRITING, /* an access list that has passed its checks; recovery finishes it */
    JOB_STEPPING,
    JOB_STAGED,  /* a halt whose restore has yet to be finished */
    JOB_HOLDING, /* a pause or a halt, in force */
    JOB_DONE,
};

/* The kind of a job that only holds the owner's area for blobs. */
#define JOB_BLOB_AREA ((Heapd__JobKind)100)

/* The first job from this slot on, or NULL. */
static inline struct space_job *job_from(const struct space *space, struct space_job *slot)
{
    for (; slot < space->page->jobs + space->page->most_jobs; slot++)
        if (slot->ticket)
            return slot;
    return NULL;
}

#define jobs_for_each(job, space)                                                                  \
    for (struct space_job * (job) = job_from((space), (space)->page->jobs); (job);                 \
         (job) = job_from((space), (job) + 1))

static inline bool job_is_halt(const struct space_job *job)
{
    return job->kind >= HEAPD__JOB_KIND__JOB_FREEZE && job->kind <= HEAPD__JOB_KIND__JOB_RESTORE;
}

/* Both return NULL after a refusal. `submit` must have been checked. */
struct space_job *job_new(struct space *space, const struct attachment *submitter,
                          const Heapd__SubmitJob *submit);
struct space_job *job_find(const struct space *space, const struct client *client, uint32_t ticket);
void job_finish(struct space *space, struct space_job *job, enum job_stage stage,
                Heapd__Error error);
void job_end(struct space *space, struct space_job *job);
/* Ends a closing attachment's jobs. */
void space_drop_jobs(struct space *space, const struct attachment *attachment);
/* Ends or takes over what the owner leaves. */
void space_drop_owners_work(struct space *space);
/* Ends the halt in force, if it has lasted too long. For whoever it is keeping waiting. */
void halts_lapse(struct space *space);

/* Whether a save or a restore is under way. */
bool space_is_halted(const struct space *space);
/* Makes the owner and the waiting tools look again. */
void space_signal(struct space *space);
/* Does the jobs that need no frame point, and tells everyone how things stand. Commits. */
void space_advance_jobs(struct space *space);
/* Does the jobs that waited for the owner's frame point, and gives its orders. Commits. */
void space_serve_frame(struct space *space, const Heapd__Frame *frame, Heapd__Orders *orders);
