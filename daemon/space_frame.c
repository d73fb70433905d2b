/* Running a space's jobs: at its owner's frame point, or at once if it has no owner.
 *
 * The daemon does the work while the owner waits for its answer, so that a tool that stops or dies
 * holds nobody up. Every step follows from kept state, and may be taken again after a restart. */
#include "daemon/space.h"

#include "daemon/request.h"

enum {
    MAX_FREEZE_MS = 5000
};

void job_finish(struct space *space, struct space_job *job, enum job_stage stage,
                Heapd__Error error)
{
    journal_save(&space->journal, job, sizeof(*job));
    job->stage = stage;
    job->error = (uint32_t)error;
    job->frame = space->page->served_frame;
    space->has_news = true;
}

static bool space_has_job(const struct space *space, Heapd__JobKind kind, enum job_stage stage)
{
    jobs_for_each (job, space)
        if (job->kind == kind && job->stage == stage)
            return true;
    return false;
}

bool space_is_frozen(const struct space *space)
{
    jobs_for_each (job, space)
        if (job_is_freeze(job) && (job->stage == JOB_HOLDING || job->stage == JOB_STAGED))
            return true;
    return space->page->staged.copier != 0;
}

static bool space_is_stepping(const struct space *space)
{
    return space_has_job(space, HEAPD__JOB_KIND__JOB_STEP, JOB_STEPPING);
}

static bool space_is_paused(const struct space *space)
{
    return space_has_job(space, HEAPD__JOB_KIND__JOB_PAUSE, JOB_HOLDING);
}

void space_signal(struct space *space)
{
    /* Pairs with the library's loads of the signal. */
    atomic_fetch_add_explicit(&space->page->signal, 1, memory_order_release);
    if (space->page->most_jobs)
        space_wake(space->page);
}

/* Publishes what follows from the jobs and the tenure. */
static void space_announce(struct space *space)
{
    struct space_file *page = space->page;
    bool wants_frame = space_is_frozen(space);

    jobs_for_each (job, space)
        wants_frame |= job->stage != JOB_DONE;
    page->wants_frame = wants_frame;
    page->wants_blob = space_has_job(space, HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB, JOB_WAITING);
    if (page->paused != space_is_paused(space)) {
        page->paused = !page->paused;
        page->pauses++;
        space->has_event = true;
    }
    if (space->has_news || space->has_event)
        space_signal(space);
    if (space->has_event)
        watches_notify(&space->watches, "");
    space->has_news = space->has_event = false;
}

static void batch_run(struct space *space, struct space_job *job)
{
    struct space_batch *batch = &space->page->batches[job - space->page->jobs];

    if (job->stage != JOB_WRITING) {
        Heapd__Error error = space_batch_read(space, batch, job->count, &job->fault);

        job_finish(space, job, error == HEAPD__ERROR__OK ? JOB_WRITING : JOB_DONE, error);
        state_commit();
    }
    if (job->stage == JOB_WRITING) {
        space_batch_write(space, batch, job->count);
        SPACE_SET(space, job->stage, JOB_DONE);
        state_commit();
    }
}

static void batches_run(struct space *space, enum job_stage stage)
{
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_BATCH && job->stage == stage)
            batch_run(space, job);
}

/* Its tool may yet wake and write to the staging area, so nobody else gets that meanwhile. */
static bool space_has_lapsed_freeze(const struct space *space)
{
    jobs_for_each (job, space)
        if (job_is_freeze(job) && job->error == HEAPD__ERROR__TIMEOUT)
            return true;
    return false;
}

/* A tool that is stopped during a save or a restore must not hold the emulator for ever. */
static void freeze_lapse(struct space *space)
{
    if (!space->frozen_ms || !space_is_frozen(space) || space->page->staged.copier ||
        space_is_paused(space))
        space->frozen_ms = now_ms();
    jobs_for_each (job, space)
        if (job_is_freeze(job) && job->stage == JOB_HOLDING &&
            now_ms() - space->frozen_ms > MAX_FREEZE_MS)
            job_finish(space, job, JOB_DONE, HEAPD__ERROR__TIMEOUT);
}

static void freeze_grant(struct space *space, bool has_blob)
{
    if (space_has_lapsed_freeze(space))
        return;
    jobs_for_each (job, space)
        if (job_is_freeze(job) && job->stage == JOB_WAITING &&
            (has_blob || job->kind == HEAPD__JOB_KIND__JOB_FREEZE) && !space_is_frozen(space))
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__OK);
}

/* A freeze that is in force stays so, because its tool may be writing to the extent. */
static void jobs_fail_without_owner(struct space *space)
{
    bool ended = space->page->tenure.ended;
    Heapd__Error error = ended ? HEAPD__ERROR__ENDED : HEAPD__ERROR__NOT_FOUND;

    jobs_for_each (job, space) {
        bool needs_owner = !job_is_freeze(job) && job->kind != HEAPD__JOB_KIND__JOB_BATCH;

        if (job->stage == JOB_STAGED)
            job_finish(space, job, JOB_HOLDING, error);
        else if (needs_owner ? job->stage != JOB_DONE : ended && job->stage < JOB_WRITING)
            job_finish(space, job, JOB_DONE, error);
    }
}

void space_run_jobs(struct space *space)
{
    batches_run(space, JOB_WRITING);
    if (!space_owner(space)) {
        jobs_fail_without_owner(space);
        space->page->served_frame = space_exchange(space->page, space->memory)->frame;
        if (!space_is_frozen(space))
            batches_run(space, JOB_WAITING);
        freeze_grant(space, true);
    }
    batches_run(space, JOB_DUE);
    state_commit();
    space_announce(space);
}

static void frame_count(struct space *space, uint64_t frame)
{
    if (frame == space->page->served_frame)
        return;
    SPACE_SET(space, space->page->served_frame, frame);
    jobs_for_each (job, space) {
        bool is_over = job->stage == JOB_WAITING && job->kind == HEAPD__JOB_KIND__JOB_WAIT_FRAME;

        if (job->stage == JOB_STEPPING) {
            SPACE_SET(space, job->count, job->count - 1);
            is_over = job->count == 0;
        }
        if (is_over)
            job_finish(space, job, JOB_DONE, HEAPD__ERROR__OK);
    }
}

static void jobs_start(struct space *space, bool has_blob)
{
    batches_run(space, JOB_WAITING);
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_STEP && job->stage == JOB_WAITING)
            SPACE_SET(space, job->stage, JOB_STEPPING);
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_PAUSE && job->stage == JOB_WAITING &&
            !space_is_stepping(space))
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__OK);
    freeze_grant(space, has_blob);
}

static void restore_advance(struct space *space, uint64_t restored)
{
    struct space_file *page = space->page;

    if (page->staged.copier && restored == page->restores + 1)
        space_restore_done(space);
    jobs_for_each (job, space)
        if (job->stage == JOB_STAGED && !page->staged.copier &&
            !space_restore_map(space, page->staged, space_owner(space))) {
            memcpy(page->batches[job - page->jobs].bytes, refusal.message, sizeof(refusal.message));
            job_finish(space, job, JOB_HOLDING, refusal.error);
        }
    state_commit();
    space_publish(space);
}

bool handle_frame(struct request *request, const Heapd__Frame *frame)
{
    struct space *space = space_use(request, frame->space, SPACE_MAY_OWN).space;
    Heapd__Orders orders = HEAPD__ORDERS__INIT;

    if (!space)
        return false;
    restore_advance(space, frame->restored);
    frame_count(space, frame->frame);
    freeze_lapse(space);
    if (!space_is_frozen(space))
        jobs_start(space, frame->has_blob);
    state_commit();
    space_announce(space);

    const struct space_staged *staged = &space->page->staged;
    orders.hold = space_is_frozen(space) || (space_is_paused(space) && !space_is_stepping(space));
    if (staged->copier) {
        orders.restore = space->page->restores + 1;
        orders.page_count = staged->page_count;
        orders.blob_size = staged->blob_size;
    }
    return request_answer(request, HEAPD__REPLY__BODY_ORDERS, &orders.base);
}
