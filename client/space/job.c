/* A tool's side of the frame point: access lists, pauses and steps.
 *
 * Each is a job that the daemon keeps. The tool sleeps on the space's signal, not in a request, so
 * that its other threads can go on using the client. */
#include "client/space/job.h"

#include "client/space/frame.h"
#include "client/space/mirror.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* A submitted job that reaches the daemon this long after its call's timeout is refused. */
enum {
    EXPIRY_MS = 500
};

/* Where a job's results go. */
struct outcome {
    const heapd_access *accesses;
    size_t count;
    uint64_t frame;
    struct held_job job;
    bool done;
};

static Heapd__Job job_message(const heapd_space *space, uint32_t ticket, Heapd__JobAction action)
{
    return (Heapd__Job){.space = space->id, .ticket = ticket, .action = action};
}

static void job_end_later(heapd_space *space, uint32_t ticket)
{
    Heapd__Job job = job_message(space, ticket, HEAPD__JOB_ACTION__JOB_END);

    client_post(space->client, REQUEST(JOB), &job);
}

int job_end(heapd_space *space, uint32_t ticket, int timeout_ms)
{
    Heapd__Job job = job_message(space, ticket, HEAPD__JOB_ACTION__JOB_END);
    struct call call = {
        .kind = REQUEST(JOB), .body = &job, .deadline = timeout_ms < 0 ? 0 : call_deadline(0)};
    int error = client_complete(space->client, &call, NULL);

    if (error != HEAPD_E_TIMEOUT)
        return error;
    job_end_later(space, ticket);
    return 0;
}

static int job_fail(const heapd_space *space, const Heapd__JobStatus *status)
{
    const char *name = space->page->name;
    int error = -(int)status->error;

    if (status->message[0])
        return fail(error, "%s", status->message);
    switch (error) {
    case HEAPD_E_FAULT:
        fault_address_set(status->address);
        return fail(error, "address 0x%08x of space \"%s\" is not mapped, or forbids the access",
                    status->address, name);
    case HEAPD_E_MISMATCH:
        return fail(error, "address 0x%08x of space \"%s\" does not hold the expected value",
                    status->address, name);
    case HEAPD_E_TIMEOUT:
        return fail(error, "the owner of space \"%s\" did not reach a frame point in time", name);
    case HEAPD_E_NOT_FOUND:
        return fail(error, "space \"%s\" has no owner, and so no frames", name);
    case HEAPD_E_ENDED:
        return fail(error, "space \"%s\" has ended", name);
    default:
        return fail(error, "the daemon could not finish a call on space \"%s\"", name);
    }
}

static void reads_deliver(const struct outcome *outcome, ProtobufCBinaryData bytes)
{
    size_t at = 0;

    for (size_t i = 0; i < outcome->count; at += outcome->accesses[i++].size) {
        const heapd_access *access = &outcome->accesses[i];

        if (space_access_kind(access->kind) == HEAPD_ACCESS_READ && access->size &&
            at + access->size <= bytes.len)
            memcpy(access->data, bytes.data + at, access->size);
    }
}

static int job_poll(heapd_space *space, uint32_t ticket, uint64_t deadline, struct outcome *outcome)
{
    Heapd__Job job = job_message(space, ticket,
                                 clock_now() < deadline ? HEAPD__JOB_ACTION__JOB_POLL
                                                        : HEAPD__JOB_ACTION__JOB_GIVE_UP);
    struct call call = {REQUEST(JOB), &job, REPLY(JOB), call_deadline(deadline), NULL};
    const Heapd__JobStatus *status = NULL;
    int error = client_perform(space->client, &call, &status);

    if (error)
        return error;
    outcome->done = status->done;
    outcome->frame = status->frame;
    outcome->job = (struct held_job){ticket, status->blob_size, status->blob_area};
    if (space_has_old_daemon(space) && space->page->tenure.owner)
        outcome->job.blob_size = space->exchange->blob_size;
    if (status->done && status->error)
        error = job_fail(space, status);
    else if (status->done)
        reads_deliver(outcome, status->data);
    client_finish(space->client);
    return error;
}

static int job_wait(heapd_space *space, uint32_t ticket, uint64_t deadline, struct outcome *outcome)
{
    for (;;) {
        uint32_t seen = space->page->signal;
        bool was_due = clock_now() >= deadline;
        int error = job_poll(space, ticket, deadline, outcome);

        if (error || outcome->done)
            return error;

        /* A job that has begun cannot be given up, and is waited for. */
        uint64_t left_ms =
            was_due ? SPACE_NAP_MS : room_under(deadline, clock_now()) / NS_PER_MS + 1;
        space_wait(space->page, seen, (int)MIN(left_ms, SPACE_NAP_MS));
    }
}

int job_await(heapd_space *space, uint32_t ticket)
{
    struct outcome outcome = {0};
    int error = 0;

    if (!space->is_owner)
        return job_wait(space, ticket, NO_DEADLINE, &outcome);
    while (!error && !outcome.done && !(error = frame_obey(space)))
        error = job_poll(space, ticket, NO_DEADLINE, &outcome);
    return error;
}

/* The client chooses the ticket, so that it can end a job whose submission was never answered.
 * Unless `keeps`, the job is ended as soon as it is done. */
static int job_submit(heapd_space *space, Heapd__SubmitJob *submit, int timeout_ms,
                      struct outcome *outcome, bool keeps)
{
    static _Atomic uint32_t tickets;
    uint64_t deadline = deadline_after(timeout_ms);
    struct call call = {REQUEST(SUBMIT_JOB), submit, REPLY(JOB), call_deadline(deadline), NULL};

    if (space->is_owner && submit->kind != HEAPD__JOB_KIND__JOB_BATCH &&
        submit->kind != HEAPD__JOB_KIND__JOB_RESTORE)
        return fail(HEAPD_E_INVALID, "the owner would wait for itself; attach as a tool for this");
    submit->space = space->id;
    submit->at_once = space->is_owner;
    submit->ticket = ++tickets | SPACE_CLIENTS_TICKET;
    if (timeout_ms >= 0)
        submit->expires_ms =
            clock_ns(CLOCK_REALTIME) / NS_PER_MS + (uint64_t)timeout_ms + EXPIRY_MS;

    Heapd__JobStatus status = {0};
    int error = client_complete(space->client, &call, &status);
    if (error && error != HEAPD_E_TIMEOUT)
        return error;
    if (!error) {
        submit->ticket = status.ticket; /* an old daemon chooses its own */
        error = job_wait(space, submit->ticket, deadline, outcome);
    }
    if (error == HEAPD_E_TIMEOUT && !outcome->done)
        job_end_later(space, submit->ticket);
    else if ((error || !keeps) && !space->page->tenure.ended)
        job_end(space, submit->ticket, timeout_ms);
    return error;
}

int job_begin(heapd_space *space, Heapd__JobKind kind, int timeout_ms, struct held_job *job)
{
    Heapd__SubmitJob submit = {.kind = kind};
    struct outcome outcome = {0};
    int error = space_check(space, SPACE_TO_WRITE);

    if (!error && !(error = job_submit(space, &submit, timeout_ms, &outcome, true)))
        *job = outcome.job;
    return error;
}

static int access_list_check(const heapd_space *space, const heapd_access *accesses, size_t count,
                             size_t *size)
{
    bool writes = false;

    if (count && !accesses)
        return fail_missing("the accesses");
    for (size_t i = 0; i < MIN(count, SPACE_MAX_ACCESSES); i++) {
        if (accesses[i].size && !accesses[i].data)
            return fail_missing("an access's data");
        writes |= space_access_kind(accesses[i].kind) >= HEAPD_ACCESS_WRITE;
        *size += accesses[i].size;
    }
    if (count > SPACE_MAX_ACCESSES || *size > SPACE_MAX_BATCH_SIZE)
        return fail(HEAPD_E_LIMIT, "a batch has at most %d accesses, of %d bytes in all",
                    SPACE_MAX_ACCESSES, SPACE_MAX_BATCH_SIZE);
    return space_check(space, writes ? SPACE_TO_WRITE : SPACE_TO_READ);
}

int heapd_batch(heapd_space *space, const heapd_access *accesses, size_t count, int timeout_ms,
                uint64_t *frame)
{
    Heapd__SubmitJob submit = {.kind = HEAPD__JOB_KIND__JOB_BATCH};
    struct outcome outcome = {.accesses = accesses, .count = count};
    uint32_t fields[3 * SPACE_MAX_ACCESSES];
    size_t size = 0;
    int error = access_list_check(space, accesses, count, &size);

    if (error)
        return error;
    submit.accesses = fields;
    submit.data.data = calloc(size + 1, 1);
    if (!submit.data.data)
        return fail_errno("copy the accesses");
    for (const heapd_access *access = accesses; count--; submit.data.len += access++->size) {
        fields[submit.n_accesses++] = access->kind;
        fields[submit.n_accesses++] = access->address;
        fields[submit.n_accesses++] = access->size;
        if (space_access_kind(access->kind) != HEAPD_ACCESS_READ && access->size)
            memcpy(submit.data.data + submit.data.len, access->data, access->size);
    }
    error = job_submit(space, &submit, timeout_ms, &outcome, false);
    free(submit.data.data);
    if (!error && !space->is_owner)
        mirrors_await_copy(space);
    if (!error && frame)
        *frame = space->is_owner ? space->point.frame : outcome.frame;
    return error;
}

int heapd_wait_frame(heapd_space *space, int timeout_ms, uint64_t *frame)
{
    Heapd__SubmitJob submit = {.kind = HEAPD__JOB_KIND__JOB_WAIT_FRAME};
    struct outcome outcome = {0};
    int error = space_check(space, SPACE_TO_READ);

    if (!error && !(error = job_submit(space, &submit, timeout_ms, &outcome, false)) && frame)
        *frame = outcome.frame;
    return error;
}

static int pause_replace(heapd_space *space, uint32_t ticket, int timeout_ms)
{
    uint32_t old = atomic_exchange(&space->pause_ticket, ticket);

    return old ? job_end(space, old, timeout_ms) : 0;
}

/* Another tool may have ended this handle's earlier pause, so it always takes a new one. */
int heapd_pause(heapd_space *space, int timeout_ms)
{
    struct held_job job = {0};
    int error = job_begin(space, HEAPD__JOB_KIND__JOB_PAUSE, timeout_ms, &job);

    return error ? error : pause_replace(space, job.ticket, timeout_ms);
}

int heapd_step(heapd_space *space, uint32_t frames, int timeout_ms)
{
    Heapd__SubmitJob submit = {.kind = HEAPD__JOB_KIND__JOB_STEP, .frames = frames};
    int error = space_check(space, SPACE_TO_WRITE);

    if (error)
        return error;

    bool pauses = !space->page->paused;
    if ((pauses && (error = heapd_pause(space, timeout_ms))) || frames == 0)
        return error;

    uint64_t first = space->exchange->frame;
    error = job_submit(space, &submit, timeout_ms, &(struct outcome){0}, false);

    uint64_t ran = space->exchange->frame - first;
    if (pauses && (error == HEAPD_E_TIMEOUT || error == HEAPD_E_IDLE))
        pause_replace(space, 0, timeout_ms);
    if (error != HEAPD_E_TIMEOUT)
        return error;

    return fail(error, "space \"%s\" ran only %" PRIu64 " of %u frames in time", space->page->name,
                ran, frames);
}

int heapd_resume(heapd_space *space, bool all)
{
    int error = space_check(space, SPACE_TO_WRITE);

    if (error || (error = pause_replace(space, 0, -1)) || !all)
        return error;

    Heapd__Job job = job_message(space, 0, HEAPD__JOB_ACTION__JOB_RESUME_ALL);
    return client_ask(space->client, REQUEST(JOB), &job);
}

int heapd_get_registers(heapd_space *space, uint32_t *registers)
{
    int error =
        registers ? space_check(space, SPACE_TO_READ) : fail_missing("the place for the registers");

    if (error)
        return error;
    if (!space->exchange->has_registers)
        return fail(HEAPD_E_NOT_FOUND, "the emulator of space \"%s\" has given no registers",
                    space->page->name);
    for (int i = 0; i < SPACE_REGISTERS; i++)
        registers[i] = space->exchange->registers[i];
    return 0;
}
