#include "daemon/model/space/job.h"

#include "daemon/model/space/area.h"
#include "daemon/model/space/memory.h"
#include "daemon/model/space/restore.h"

enum {
    MAX_HALT_MS = 5000,
    MAX_IDLE_WAIT_MS = 900, /* how long a job gives an idle owner to come back */
    READERS_JOBS = 48,      /* so that readers cannot keep writers out */
};

static struct space_job *job_take_slot(struct space *space, const struct attachment *attachment)
{
    struct space_file *page = space->page;
    uint32_t limit = attachment->kept->read_only ? READERS_JOBS : SPACE_JOBS;
    uint32_t slot = 0;

    while (slot < limit && page->jobs[slot].ticket)
        slot++;
    if (slot == limit) {
        refuse(HEAPD__ERROR__LIMIT,
               "space \"%s\" has %u pauses and waiting calls, which is the limit", page->name,
               limit);
        return NULL;
    }
    if (slot == page->most_jobs) {
        if (!user_may_spend(space->user, sizeof(struct space_access_list)))
            return NULL;
        SPACE_SET(space, page->most_jobs, slot + 1);
        space_charge(space);
    }
    return &page->jobs[slot];
}

struct space_job *job_new(struct space *space, const struct attachment *submitter,
                          const Heapd__SubmitJob *submit)
{
    struct space_file *page = space->page;
    struct space_job *job = job_take_slot(space, submitter);

    if (!job)
        return NULL;

    struct space_access_list *list = &page->access_lists[job - page->jobs];
    bool is_list = submit->kind == HEAPD__JOB_KIND__JOB_BATCH;
    bool is_halt = submit->kind == HEAPD__JOB_KIND__JOB_RESTORE;
    uint32_t frames = submit->kind == HEAPD__JOB_KIND__JOB_STEP ? submit->frames : 0;
    SPACE_SET(space, page->tickets, page->tickets % (SPACE_CLIENTS_TICKET - 1) + 1);
    SPACE_SET(space, *job,
              ((struct space_job){
                  .ticket = submit->ticket ? submit->ticket : page->tickets,
                  .attachment = attachment_id(submitter),
                  .kind = (uint32_t)submit->kind,
                  .stage = (is_list || is_halt) && submit->at_once ? JOB_DUE : JOB_WAITING,
                  .count = is_list ? (uint32_t)submit->n_accesses / 3 : frames,
                  .size = (uint32_t)submit->data.len,
                  .submitted_ms = now_ms(),
              }));
    if (submit->n_accesses)
        memcpy(list->accesses, submit->accesses, submit->n_accesses * sizeof(uint32_t));
    if (submit->data.len)
        memcpy(list->bytes, submit->data.data, submit->data.len);
    space->has_news = true;
    space_settle(space);
    return job;
}

struct space_job *job_find(const struct space *space, const struct client *client, uint32_t ticket)
{
    jobs_for_each (job, space) {
        const struct attachment *submitter = table_find(&attachments, job->attachment);

        if (job->ticket == ticket && submitter && submitter->client == client)
            return job;
    }
    refuse(HEAPD__ERROR__INVALID, "this client has no job %u in space \"%s\"", ticket,
           space->page->name);
    return NULL;
}

void job_end(struct space *space, struct space_job *job)
{
    bool may_have_area =
        job->kind == JOB_BLOB_AREA || (job_is_halt(job) && job->stage >= JOB_STAGED &&
                                       (job->count || job->kind == HEAPD__JOB_KIND__JOB_FREEZE));

    space->has_news |= job->stage != JOB_DONE;
    if (space->page->staged.copier == job->attachment && job->attachment != space->kept->owner)
        SPACE_SET(space, space->page->staged.copier, SPACE_DAEMON_COPIES);
    journal_save(&space->journal, job, sizeof(*job));
    job->attachment = 0;
    if (job->stage != JOB_STAGED || !space->page->staged.copier)
        job->stage = JOB_DONE;
    if (!may_have_area && job->stage == JOB_DONE)
        job->ticket = 0;
    space_settle(space);
}

void space_drop_jobs(struct space *space, const struct attachment *attachment)
{
    jobs_for_each (job, space)
        if (job->attachment == attachment_id(attachment))
            job_end(space, job);
    if (!attachment->kept->read_only && (space->warm.blob_size || space->warm.page_count)) {
        space->warm.is_unwanted = true;
        space_settle(space);
    }
}

void space_drop_owners_work(struct space *space)
{
    if (space->page->staged.copier)
        SPACE_SET(space, space->page->staged.copier, SPACE_DAEMON_COPIES);
    jobs_for_each (job, space)
        if (job->kind == JOB_BLOB_AREA && job->attachment)
            job_end(space, job);
    space->exchange->seen_ms = 0;
    space->exchange->runs_on = false;
    space->exchange->copies = 0;
    space->warm.is_unwanted = true;
}

void job_finish(struct space *space, struct space_job *job, enum job_stage stage,
                Heapd__Error error)
{
    journal_save(&space->journal, job, sizeof(*job));
    /* A halt that ends before its tool had it has staged nothing. */
    if (job->kind == HEAPD__JOB_KIND__JOB_FREEZE && job->stage == JOB_WAITING && stage == JOB_DONE)
        job->kind = HEAPD__JOB_KIND__JOB_RESTORE;
    if (job_is_halt(job) && stage == JOB_HOLDING)
        space->halted_ms = now_ms();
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

bool space_is_halted(const struct space *space)
{
    jobs_for_each (job, space)
        if (job_is_halt(job) && (job->stage == JOB_HOLDING || job->stage == JOB_STAGED))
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
    bool wants_frame = space_is_halted(space);

    jobs_for_each (job, space)
        wants_frame |= job->stage != JOB_DONE;
    page->wants_frame = wants_frame;
    /* Not during a halt, whose tool may be reading the blob. */
    page->wants_blob = !space_is_halted(space) &&
                       space_has_job(space, HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB, JOB_WAITING);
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

static void access_list_apply(struct space *space, struct space_job *job)
{
    struct space_access_list *list = &space->page->access_lists[job - space->page->jobs];

    if (job->stage != JOB_WRITING) {
        uint32_t fault = 0;
        Heapd__Error error = access_list_read(space, list, job->count, &fault);

        job_finish(space, job, error == HEAPD__ERROR__OK ? JOB_WRITING : JOB_DONE, error);
        job->fault = fault;
        state_commit();
    }
    if (job->stage == JOB_WRITING) {
        access_list_write(space, list, job->count);
        SPACE_SET(space, job->stage, JOB_DONE);
        state_commit();
    }
}

static void access_lists_apply(struct space *space, enum job_stage stage)
{
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_BATCH && job->stage == stage)
            access_list_apply(space, job);
}

void halts_lapse(struct space *space)
{
    if (!space->halted_ms)
        space->halted_ms = now_ms();
    jobs_for_each (job, space) {
        if (job_is_halt(job) && job->stage == JOB_HOLDING && !space->page->staged.copier &&
            now_ms() - space->halted_ms > MAX_HALT_MS) {
            job_finish(space, job, JOB_DONE, HEAPD__ERROR__TIMEOUT);
            space_settle(space);
        }
    }
}

static bool space_has_waiting_job(const struct space *space)
{
    jobs_for_each (job, space)
        if (job->stage < JOB_WRITING)
            return true;
    return false;
}

static void halt_grant(struct space *space, enum job_stage stage, bool has_blob)
{
    jobs_for_each (job, space) {
        bool is_ready = job->kind == HEAPD__JOB_KIND__JOB_FREEZE ? !exchange_is_taken(space)
                        : job->kind == HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB ? has_blob
                                                                             : job_is_halt(job);

        if (job->stage == stage && is_ready && !space_is_halted(space))
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__OK);
    }
}

/* A halt that is in force stays so, because its tool may be writing to the extent. */
static void jobs_fail_without_owner(struct space *space)
{
    bool ended = space->page->tenure.ended;
    Heapd__Error error = ended ? HEAPD__ERROR__ENDED : HEAPD__ERROR__NOT_FOUND;

    jobs_for_each (job, space) {
        bool needs_owner = !job_is_halt(job) && job->kind != HEAPD__JOB_KIND__JOB_BATCH;

        if (job->stage == JOB_STAGED && ended && !space->page->staged.copier)
            job_finish(space, job, JOB_HOLDING, error);
        else if (needs_owner ? job->stage != JOB_DONE : ended && job->stage < JOB_WRITING)
            job_finish(space, job, JOB_DONE, error);
    }
}

static void jobs_fail_for_idle_owner(struct space *space)
{
    jobs_for_each (job, space) {
        bool waits = job->stage == JOB_WAITING || job->stage == JOB_STEPPING;

        if (job->attachment == space->kept->owner)
            continue;
        if (job->stage == JOB_STAGED && !space->page->staged.copier)
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__IDLE);
        else if (waits && job->kind != HEAPD__JOB_KIND__JOB_BATCH &&
                 now_ms() - job->submitted_ms >= MAX_IDLE_WAIT_MS)
            job_finish(space, job, JOB_DONE, HEAPD__ERROR__IDLE);
    }
}

void space_advance_jobs(struct space *space)
{
    bool is_idle = space_is_idle(space->page, space->exchange);

    access_lists_apply(space, JOB_WRITING);
    if (space_has_waiting_job(space))
        halts_lapse(space);
    if (!space_owner(space))
        jobs_fail_without_owner(space);
    else if (is_idle)
        jobs_fail_for_idle_owner(space);
    if (!space_owner(space) || is_idle) {
        SPACE_SET(space, space->page->served_frame, space->exchange->frame);
        if (!space_is_halted(space))
            access_lists_apply(space, JOB_WAITING);
    }
    if (!space_owner(space))
        halt_grant(space, JOB_WAITING, true);
    access_lists_apply(space, JOB_DUE);
    halt_grant(space, JOB_DUE, false);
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
    access_lists_apply(space, JOB_WAITING);
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_STEP && job->stage == JOB_WAITING)
            SPACE_SET(space, job->stage, JOB_STEPPING);
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_PAUSE && job->stage == JOB_WAITING &&
            !space_is_stepping(space))
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__OK);
    halt_grant(space, JOB_WAITING, has_blob);
}

void space_serve_frame(struct space *space, const Heapd__Frame *frame, Heapd__Orders *orders)
{
    restore_advance_by_owner(space, frame, orders);
    frame_count(space, frame->frame);
    if (!space_is_paused(space))
        halts_lapse(space);
    if (!space_is_halted(space))
        jobs_start(space, frame->has_blob);
    state_commit();
    if (frame->has_blob)
        space_charge(space);
    space_announce(space);
    orders->hold = space_is_halted(space) || (space_is_paused(space) && !space_is_stepping(space));
}
