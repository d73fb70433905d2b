/* Jobs: what tools ask of a space's frame point. They are done while the owner waits there, or at
 * once if the space has no owner.
 *
 * The daemon does the work, so that a tool that stops or dies holds nobody up. Every step follows
 * from kept state, and may be taken again after a restart.
 *
 * A halt (JOB_FREEZE in the protocol) is a pause during which no other job is done and the staging
 * area is the tool's, so that it can save or restore the space. */
#pragma once

#include "daemon/model/space/space.h"

enum job_stage {
    JOB_WAITING, /* for a frame point */
    JOB_DUE,     /* an access list that need not wait */
    JOB_WRITING, /* an access list that has passed its checks; recovery finishes it */
    JOB_STEPPING,
    JOB_STAGED,  /* a halt whose restore the owner has yet to finish */
    JOB_HOLDING, /* a pause or a halt, in force */
    JOB_DONE,
};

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
    return job->kind == HEAPD__JOB_KIND__JOB_FREEZE ||
           job->kind == HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB;
}

/* Both return NULL after a refusal. `submit` must have been checked. */
struct space_job *job_new(struct space *space, const struct attachment *submitter,
                          const Heapd__SubmitJob *submit);
struct space_job *job_find(const struct space *space, const struct client *client, uint32_t ticket);
void job_finish(struct space *space, struct space_job *job, enum job_stage stage,
                Heapd__Error error);
void job_end(struct space *space, struct space_job *job);
/* Drops a closing attachment's jobs, and finishes a restore that it left half copied. */
void space_drop_jobs(struct space *space, const struct attachment *attachment);

/* Whether someone has the use of the staging area. */
bool space_is_halted(const struct space *space);
/* Makes the owner and the waiting tools look again. */
void space_signal(struct space *space);
/* Does the jobs that need no frame point, and tells everyone how things stand. Commits. */
void space_advance_jobs(struct space *space);
/* Does the jobs that waited for the owner's frame point, and gives its orders. Commits. */
void space_serve_frame(struct space *space, const Heapd__Frame *frame, Heapd__Orders *orders);
