/* Tools' requests about jobs, and the restore that a freeze can lead to.
 *
 * A restore's pages are copied by a client, after the daemon has checked and restored the map. Only
 * if that client dies halfway does the daemon copy them, so that the restore is never left partial.
 */
#include "daemon/space.h"

#include "daemon/request.h"

enum {
    READERS_JOBS = 48,        /* so that readers cannot keep writers out */
    WARM_STAGED_PAGES = 4096, /* stay resident, to make the next rewind quick */
};

static bool job_answer(struct request *request, const struct space *space,
                       const struct space_job *job)
{
    unsigned char *bytes = space->page->batches[job - space->page->jobs].bytes;
    Heapd__JobStatus status = HEAPD__JOB_STATUS__INIT;

    status.ticket = job->ticket;
    status.done = job->stage >= JOB_HOLDING;
    status.error = (Heapd__Error)job->error;
    status.address = job->fault;
    status.frame = job->frame;
    if (status.done && !job->error)
        status.data = (ProtobufCBinaryData){job->size, bytes};
    if (job->error && job->stage == JOB_HOLDING && !space->page->tenure.ended)
        status.message = (char *)bytes;
    return request_answer(request, HEAPD__REPLY__BODY_JOB, &status.base);
}

static bool batch_is_valid(const Heapd__SubmitJob *submit, bool *writes)
{
    uint64_t size = 0;

    if (submit->n_accesses > (size_t)3 * SPACE_MAX_ACCESSES ||
        submit->data.len > SPACE_MAX_BATCH_SIZE)
        return refuse(HEAPD__ERROR__LIMIT, "a batch has at most %d accesses, of %d bytes in all",
                      SPACE_MAX_ACCESSES, SPACE_MAX_BATCH_SIZE);
    for (size_t i = 0; i + 3 <= submit->n_accesses; i += 3) {
        if (submit->accesses[i] > HEAPD__ACCESS_KIND__ACCESS_PATCH)
            return refuse(HEAPD__ERROR__INVALID, "access %zu is of no known kind", i / 3);
        *writes |= submit->accesses[i] >= HEAPD__ACCESS_KIND__ACCESS_WRITE;
        size += submit->accesses[i + 2];
    }
    return (submit->n_accesses % 3 == 0 && size == submit->data.len) ||
           refuse(HEAPD__ERROR__INVALID, "a batch's accesses and data do not match");
}

static struct space_job *job_take_slot(struct space_use use)
{
    struct space_file *page = use.space->page;
    uint32_t limit = use.attachment->kept->read_only ? READERS_JOBS : SPACE_JOBS;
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
        if (!user_may_spend(use.space->user, sizeof(struct space_batch)))
            return NULL;
        SPACE_SET(use.space, page->most_jobs, slot + 1);
        space_charge(use.space);
    }
    return &page->jobs[slot];
}

static void job_fill(struct space_use use, struct space_job *job, const Heapd__SubmitJob *submit)
{
    struct space_file *page = use.space->page;
    struct space_batch *batch = &page->batches[job - page->jobs];
    bool is_batch = submit->kind == HEAPD__JOB_KIND__JOB_BATCH;

    SPACE_SET(use.space, page->tickets, page->tickets % UINT32_MAX + 1);
    SPACE_SET(use.space, *job,
              ((struct space_job){
                  .ticket = page->tickets,
                  .attachment = attachment_id(use.attachment),
                  .kind = (uint32_t)submit->kind,
                  .stage = is_batch && submit->at_once ? JOB_DUE : JOB_WAITING,
                  .count = is_batch ? (uint32_t)submit->n_accesses / 3 : submit->frames,
                  .size = (uint32_t)submit->data.len,
              }));
    if (submit->n_accesses)
        memcpy(batch->accesses, submit->accesses, submit->n_accesses * sizeof(uint32_t));
    if (submit->data.len)
        memcpy(batch->bytes, submit->data.data, submit->data.len);
}

bool handle_submit_job(struct request *request, const Heapd__SubmitJob *submit)
{
    bool writes = submit->kind > HEAPD__JOB_KIND__JOB_WAIT_FRAME;

    if ((unsigned)submit->kind > HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB)
        return refuse(HEAPD__ERROR__UNSUPPORTED, "unsupported job %d", submit->kind);
    if (submit->kind == HEAPD__JOB_KIND__JOB_STEP && submit->frames == 0)
        return refuse(HEAPD__ERROR__INVALID, "a step is one frame at least");
    if (!batch_is_valid(submit, &writes))
        return false;

    enum space_right right = writes ? SPACE_MAY_WRITE : SPACE_MAY_READ;
    struct space_use use =
        space_use(request, submit->space, submit->at_once ? SPACE_MAY_OWN : right);
    struct space_job *job = use.space ? job_take_slot(use) : NULL;
    if (!job)
        return false;
    job_fill(use, job, submit);
    use.space->has_news = true;
    space_settle(use.space);
    return job_answer(request, use.space, job);
}

static struct space_job *job_find(struct space_use use, uint32_t ticket)
{
    jobs_for_each (job, use.space) {
        const struct attachment *submitter = table_find(&attachments, job->attachment);

        if (job->ticket == ticket && submitter->client == use.attachment->client)
            return job;
    }
    refuse(HEAPD__ERROR__INVALID, "this client has no job %u in space \"%s\"", ticket,
           use.space->page->name);
    return NULL;
}

void space_restore_done(struct space *space)
{
    struct space_file *page = space->page;
    const unsigned char *staged = *space_exchange(page, space->memory)->staged_pages;

    SPACE_SET(space, page->staged.copier, 0);
    SPACE_SET(space, page->restores, page->restores + 1);
    jobs_for_each (job, space)
        if (job->stage == JOB_STAGED)
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__OK);
    state_commit();
    if (page->staged.page_count > WARM_STAGED_PAGES)
        space_discard(space, (uint32_t)((staged - space->memory) / GUEST_PAGE_SIZE),
                      page->staged.page_count);
    space->has_event = true;
    space_settle(space);
}

static void job_end(struct space *space, struct space_job *job)
{
    SPACE_SET(space, job->ticket, 0);
    space->has_news |= job->stage != JOB_DONE;
    space_settle(space);
}

void space_drop_jobs(struct space *space, const struct attachment *attachment)
{
    if (space->page->staged.copier == attachment_id(attachment)) {
        if (!space->page->tenure.ended)
            space_copy_staged(space->page, space->memory, space->page->staged.page_count);
        space_restore_done(space);
    }
    jobs_for_each (job, space)
        if (job->attachment == attachment_id(attachment))
            job_end(space, job);
}

static bool pauses_release(const struct request *request, uint32_t id)
{
    struct space *space = space_use(request, id, SPACE_MAY_WRITE).space;

    if (!space)
        return false;
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_PAUSE && job->stage == JOB_HOLDING)
            job_finish(space, job, JOB_DONE, HEAPD__ERROR__OK);
    space_settle(space);
    return true;
}

bool handle_job(struct request *request, const Heapd__Job *message)
{
    if (message->action == HEAPD__JOB_ACTION__JOB_RESUME_ALL)
        return pauses_release(request, message->space);

    struct space_use use = space_use(request, message->space, SPACE_MAY_ASK);
    struct space *space = use.space;
    struct space_job *job = space ? job_find(use, message->ticket) : NULL;
    if (!job)
        return false;
    if (message->action == HEAPD__JOB_ACTION__JOB_END) {
        if (job_is_freeze(job) && job->stage == JOB_HOLDING && space->page->staged.copier)
            space_restore_done(space);
        job_end(space, job);
        return true;
    }
    if (message->action == HEAPD__JOB_ACTION__JOB_GIVE_UP &&
        (job->stage == JOB_WAITING || job->stage == JOB_STEPPING)) {
        job_finish(space, job, JOB_DONE, HEAPD__ERROR__TIMEOUT);
        space_settle(space);
    }
    state_commit(); /* asking again is harmless, and a batch's bytes are too many to keep */
    return job_answer(request, space, job);
}

static bool restore_draft(struct space *space, uint32_t state_size)
{
    static struct guest loaded;
    const char *fault =
        guest_load(&loaded, space_exchange(space->page, space->memory)->staged_state, state_size);

    if (fault)
        return refuse(HEAPD__ERROR__FORMAT, "the checkpoint's map is damaged: %s", fault);
    fault = guest_succeed(&loaded, space_guest(space));
    if (fault)
        return refuse(HEAPD__ERROR__INVALID, "the checkpoint does not fit space \"%s\": %s",
                      space->page->name, fault);
    guest_copy(space_draft(space), &loaded);
    return true;
}

bool space_restore_map(struct space *space, struct space_staged staged,
                       const struct attachment *copier)
{
    struct space_file *page = space->page;
    uint64_t exec_generation = page->guest.counters.exec_generation;

    if (staged.sequence != page->guest.accepted)
        return refuse(HEAPD__ERROR__BUSY, "the map of space \"%s\" changed meanwhile; try again",
                      page->name);
    if (!restore_draft(space, staged.state_size) || !space_admit(space))
        return false;
    space_accept(space);
    SPACE_SET(space, page->guest.counters.exec_generation, exec_generation + 1);
    staged.copier = copier ? attachment_id(copier) : 0;
    SPACE_SET(space, page->staged, staged);
    return true;
}

static bool restore_by_owner(struct space *space, struct space_staged staged)
{
    if (space_is_frozen(space))
        return space_refuse_frozen(space);
    if (!space_restore_map(space, staged, NULL))
        return false;
    SPACE_SET(space, space->page->restores, space->page->restores + 1);
    space->has_event = true;
    return true;
}

static bool restore_by_tool(struct space_use use, uint32_t ticket, struct space_staged staged)
{
    struct space *space = use.space;
    struct space_job *job = job_find(use, ticket);

    if (!job)
        return false;
    if (job->error == HEAPD__ERROR__TIMEOUT)
        return refuse(HEAPD__ERROR__TIMEOUT,
                      "staging took too long, so the emulator ran on; pause it first");
    if (!job_is_freeze(job) || job->stage != JOB_HOLDING || space->page->staged.copier)
        return refuse(HEAPD__ERROR__INVALID, "job %u is not a freeze that is ready for a restore",
                      ticket);
    if (!space_owner(space))
        return space_restore_map(space, staged, use.attachment);
    SPACE_SET(space, space->page->staged, staged);
    job_finish(space, job, JOB_STAGED, HEAPD__ERROR__OK);
    return true;
}

bool handle_restore(struct request *request, const Heapd__Restore *restore)
{
    struct space_use use =
        space_use(request, restore->space, restore->ticket ? SPACE_MAY_WRITE : SPACE_MAY_OWN);
    struct space_staged staged = {restore->sequence, restore->state_size, restore->blob_size,
                                  restore->page_count, 0};
    struct space *space = use.space;

    if (!space)
        return false;
    if (staged.state_size > SPACE_MAX_STATE_SIZE || staged.blob_size > SPACE_MAX_BLOB_SIZE ||
        staged.page_count >
            guest_most_pages(guest_profile(space_guest(space)), space->page->budget))
        return refuse(HEAPD__ERROR__LIMIT, "more was staged than the staging area can hold");

    bool accepted = restore->ticket ? restore_by_tool(use, restore->ticket, staged)
                                    : restore_by_owner(space, staged);
    if (!accepted)
        return false;
    space_settle(space);
    return space_answer_empty(request, space);
}
