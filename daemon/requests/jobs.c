/* The owner's frame point, and tools' jobs and restores. */
#include "daemon/requests/table.h"

#include "daemon/model/space/area.h"
#include "daemon/model/space/restore.h"

static bool request_is_in_time(uint64_t expires_ms)
{
    return !expires_ms || clock_ns(CLOCK_REALTIME) / NS_PER_MS <= expires_ms ||
           refuse(HEAPD__ERROR__TIMEOUT, "the request expired before the daemon could take it");
}

bool handle_frame(struct request *request)
{
    const Heapd__Frame *frame = request->message.frame;

    if (!request_is_in_time(frame->expires_ms)) {
        space_signal(request->space); /* so that the owner asks again */
        return false;
    }
    space_serve_frame(request->space, frame, &request->answer.orders);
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
    status->address = job_is_halt(job) ? 0 : job->fault;
    status->frame = status->done ? job->frame : 0;
    if (job->kind == HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB)
        area_describe_blob(space, status);
    if (status->done && !job->error)
        status->data = (ProtobufCBinaryData){job->size, bytes};
    if (job->error == HEAPD__ERROR__IDLE)
        status->message = "the emulator is idle: it reaches no frame point, as when it is paused "
                          "in its own menu; let it run, and try again";
    else if (job->error && job->stage == JOB_HOLDING && !space->page->tenure.ended)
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
        if (space_access_kind(submit->accesses[i]) > HEAPD__ACCESS_KIND__ACCESS_PATCH)
            return refuse(HEAPD__ERROR__INVALID, "access %zu is of no known kind", i / 3);
        *writes |= space_access_kind(submit->accesses[i]) >= HEAPD__ACCESS_KIND__ACCESS_WRITE;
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

    if ((unsigned)submit->kind > HEAPD__JOB_KIND__JOB_RESTORE ||
        (submit->kind == HEAPD__JOB_KIND__JOB_FREEZE && space_is_compact(request->space)))
        return refuse(HEAPD__ERROR__UNSUPPORTED, "unsupported job %d", submit->kind);
    if (submit->kind == HEAPD__JOB_KIND__JOB_STEP && submit->frames == 0)
        return refuse(HEAPD__ERROR__INVALID, "a step is one frame at least");
    if (!request_is_in_time(submit->expires_ms) || !ticket_is_free(request, submit->ticket) ||
        !access_list_is_valid(submit, &writes))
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
        job_end(space, job);
        return true;
    }
    /* Nothing else tells the daemon that an owner has gone idle, or that a halt has lasted long. */
    if (job->stage < JOB_HOLDING)
        space_advance_jobs(space);
    if (message->action == HEAPD__JOB_ACTION__JOB_GIVE_UP &&
        (job->stage == JOB_WAITING || job->stage == JOB_STEPPING)) {
        job_finish(space, job, JOB_DONE, HEAPD__ERROR__TIMEOUT);
        space_settle(space);
    }
    return job_answer(request, job);
}

bool handle_reserve_area(struct request *request)
{
    const Heapd__ReserveArea *reserve = request->message.reserve_area;
    struct space *space = request->space;
    const struct space_job *reserved = NULL;

    if (reserve->ticket) {
        struct space_job *job = restore_find_halt(space, request->client, reserve->ticket);

        if (job && area_reserve(space, job, reserve->blob_size, reserve->page_count))
            reserved = job;
    } else if (space_allows(space, request->attachment, SPACE_MAY_OWN)) {
        reserved = area_reserve_for_blob(space, reserve->blob_size);
    }
    if (reserved)
        request->answer.area.area = reserved->area;
    return reserved;
}

bool handle_restore(struct request *request)
{
    const Heapd__Restore *restore = request->message.restore;
    struct space *space = request->space;
    struct space_staged staged = {restore->sequence, restore->state_size, restore->blob_size,
                                  restore->page_count, 0};

    if (!restore->ticket)
        return space_allows(space, request->attachment, SPACE_MAY_OWN) &&
               restore_map_for_owner(space, restore, &request->is_postponed);

    struct space_job *job = restore_find_halt(space, request->client, restore->ticket);
    return job && restore_submit(space, job, staged);
}
