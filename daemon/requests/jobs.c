/* The owner's frame point, and tools' jobs and restores. */
#include "daemon/requests/table.h"

#include "daemon/model/space/job.h"
#include "daemon/model/space/restore.h"

bool handle_frame(struct request *request)
{
    space_serve_frame(request->space, request->message.frame, &request->answer.orders);
    return true;
}

static bool job_answer(struct request *request, const struct space_job *job)
{
    const struct space *space = request->space;
    unsigned char *bytes = space->page->access_lists[job - space->page->jobs].bytes;
    Heapd__JobStatus *status = &request->answer.job;

    status->ticket = job->ticket;
    status->done = job->stage >= JOB_HOLDING;
    status->error = (Heapd__Error)job->error;
    status->address = job->fault;
    status->frame = job->frame;
    if (status->done && !job->error)
        status->data = (ProtobufCBinaryData){job->size, bytes};
    if (job->error && job->stage == JOB_HOLDING && !space->page->tenure.ended)
        status->message = (char *)bytes;
    return true;
}

static bool access_list_is_valid(const Heapd__SubmitJob *submit, bool *writes)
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
           refuse(HEAPD__ERROR__INVALID, "an access list's accesses and data do not match");
}

static bool ticket_is_free(const struct request *request, uint32_t ticket)
{
    return !ticket ||
           ((ticket & SPACE_CLIENTS_TICKET) &&
            !job_find(request->space, request->client, ticket)) ||
           refuse(HEAPD__ERROR__INVALID, "ticket %#x is in use, or its top bit is clear", ticket);
}

bool handle_submit_job(struct request *request)
{
    const Heapd__SubmitJob *submit = request->message.submit_job;
    bool writes = submit->kind > HEAPD__JOB_KIND__JOB_WAIT_FRAME;

    if ((unsigned)submit->kind > HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB)
        return refuse(HEAPD__ERROR__UNSUPPORTED, "unsupported job %d", submit->kind);
    if (submit->kind == HEAPD__JOB_KIND__JOB_STEP && submit->frames == 0)
        return refuse(HEAPD__ERROR__INVALID, "a step is one frame at least");
    if (submit->expires_ms && clock_ns(CLOCK_REALTIME) / NS_PER_MS > submit->expires_ms)
        return refuse(HEAPD__ERROR__TIMEOUT, "the job expired before the daemon could take it");
    if (!ticket_is_free(request, submit->ticket) || !access_list_is_valid(submit, &writes))
        return false;

    enum space_right right = writes ? SPACE_MAY_WRITE : SPACE_MAY_READ;
    if (!space_allows(request->space, request->attachment, submit->at_once ? SPACE_MAY_OWN : right))
        return false;

    const struct space_job *job = job_new(request->space, request->attachment, submit);
    return job && job_answer(request, job);
}

static bool pauses_release(struct space *space)
{
    jobs_for_each (job, space)
        if (job->kind == HEAPD__JOB_KIND__JOB_PAUSE && job->stage == JOB_HOLDING)
            job_finish(space, job, JOB_DONE, HEAPD__ERROR__OK);
    space_settle(space);
    return true;
}

bool handle_job(struct request *request)
{
    const Heapd__Job *message = request->message.job;
    struct space *space = request->space;

    request->is_empty = message->action == HEAPD__JOB_ACTION__JOB_RESUME_ALL ||
                        message->action == HEAPD__JOB_ACTION__JOB_END;
    if (message->action == HEAPD__JOB_ACTION__JOB_RESUME_ALL)
        return space_allows(space, request->attachment, SPACE_MAY_WRITE) && pauses_release(space);

    struct space_job *job = job_find(space, request->client, message->ticket);
    if (!job)
        return false;
    if (message->action == HEAPD__JOB_ACTION__JOB_END) {
        if (job_is_halt(job) && job->stage == JOB_HOLDING && space->page->staged.copier)
            space_restore_done(space);
        job_end(space, job);
        return true;
    }
    if (message->action == HEAPD__JOB_ACTION__JOB_GIVE_UP &&
        (job->stage == JOB_WAITING || job->stage == JOB_STEPPING)) {
        job_finish(space, job, JOB_DONE, HEAPD__ERROR__TIMEOUT);
        space_settle(space);
    }
    return job_answer(request, job);
}

bool handle_restore(struct request *request)
{
    const Heapd__Restore *restore = request->message.restore;
    struct space *space = request->space;
    struct space_staged staged = {restore->sequence, restore->state_size, restore->blob_size,
                                  restore->page_count, 0};

    if (!restore->ticket && !space_allows(space, request->attachment, SPACE_MAY_OWN))
        return false;
    if (staged.state_size > SPACE_MAX_STATE_SIZE || staged.blob_size > SPACE_MAX_BLOB_SIZE ||
        staged.page_count >
            guest_most_pages(guest_profile(space_guest(space)), space->page->budget))
        return refuse(HEAPD__ERROR__LIMIT, "more was staged than the staging area can hold");
    space_settle(space);
    return restore->ticket ? restore_by_tool(space, request->attachment, restore->ticket, staged)
                           : restore_by_owner(space, staged);
}
