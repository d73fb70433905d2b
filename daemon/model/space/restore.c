#include "daemon/model/space/restore.h"

#include "daemon/model/space/area.h"
#include "daemon/model/space/backing.h"
#include "daemon/model/space/memory.h"
#include "guest/saved.h"

enum {
    COPY_SLICE_PAGES = 1024,
    MAX_OBJECTION = 200
};

static struct space_job *staged_job(const struct space *space)
{
    jobs_for_each (job, space)
        if (job->stage == JOB_STAGED)
            return job;
    return NULL;
}

static struct space_staging staging_of(const struct space *space, const struct space_job *job)
{
    const struct space_staged *staged = &space->page->staged;

    return space_staging(space->page, space->hosted->contents.base, job ? job->area : 0,
                         staged->blob_size, staged->page_count);
}

static bool restore_draft(struct space *space, uint64_t sequence, const void *state, size_t size)
{
    static struct guest loaded;
    struct guest_succession succession = {.is_owned = space_owner(space)};

    if (sequence != space->page->guest.accepted)
        return refuse(HEAPD__ERROR__BUSY, "the map of space \"%s\" changed meanwhile; try again",
                      space->page->name);

    const char *fault = guest_load(&loaded, state, size);
    if (fault)
        return refuse(HEAPD__ERROR__FORMAT, "the checkpoint's map is damaged: %s", fault);

    /* The staged pages are numbered already, so it is too late for a bank to move. */
    enum guest_misfit misfit = guest_succeed(&loaded, space_guest(space), &succession);
    if (!misfit && succession.has_moved)
        misfit = GUEST_OTHER_BANKS;
    if (misfit)
        return refuse(misfit == GUEST_OTHER_BANKS ? HEAPD__ERROR__MISMATCH : HEAPD__ERROR__INVALID,
                      "the checkpoint does not fit space \"%s\": %s", space->page->name,
                      guest_misfit_text(misfit));
    guest_copy(space_draft(space), &loaded);
    return true;
}

static bool restore_accept(struct space *space)
{
    struct guest_counters *counters = &space->page->guest.counters;
    uint64_t exec_generation = counters->exec_generation;

    if (!space_accept(space))
        return false;
    SPACE_SET(space, counters->exec_generation, exec_generation + 1);
    return true;
}

static void restore_count(struct space *space)
{
    SPACE_SET(space, space->page->restores, space->page->restores + 1);
    space->has_event = true;
    space_settle(space);
}

bool restore_map_for_owner(struct space *space, const Heapd__Restore *restore, bool *is_early)
{
    ProtobufCBinaryData bytes = restore->state;

    if (!bytes.len && !space_is_compact(space) && restore->state_size <= SPACE_MAX_STATE_SIZE)
        bytes = (ProtobufCBinaryData){restore->state_size, space->exchange->staged_state};
    if (space_is_halted(space))
        return space_refuse_halted(space);
    if (!restore_draft(space, restore->sequence, bytes.data, bytes.len))
        return false;
    *is_early = !backing_clear_gained(space);
    if (*is_early || !restore_accept(space))
        return false;
    restore_count(space);
    return true;
}

struct space_job *restore_find_halt(const struct space *space, const struct client *client,
                                    uint32_t ticket)
{
    struct space_job *job = job_find(space, client, ticket);

    if (!job)
        return NULL;
    if (job->error == HEAPD__ERROR__TIMEOUT)
        refuse(HEAPD__ERROR__TIMEOUT,
               "staging took too long, so the emulator ran on; pause it first");
    else if (!job_is_halt(job) || job->kind == HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB ||
             job->stage != JOB_HOLDING || space->page->staged.copier)
        refuse(HEAPD__ERROR__INVALID, "job %u is not a halt that is ready for a restore", ticket);
    else
        return job;
    return NULL;
}

bool restore_submit(struct space *space, struct space_job *job, struct space_staged staged)
{
    if (staged.state_size > SPACE_MAX_STATE_SIZE)
        return refuse(HEAPD__ERROR__LIMIT, "the state is larger than any can be");
    if (!area_admit_staged(space, job, staged.blob_size, staged.page_count))
        return false;
    SPACE_SET(space, space->page->staged, staged);
    /* With no owner to wait for, what does not fit is refused at once. */
    if (!space_owner(space) &&
        !restore_draft(space, staged.sequence, staging_of(space, job).state, staged.state_size))
        return false;
    job_finish(space, job, JOB_STAGED, HEAPD__ERROR__OK);
    space_settle(space);
    return true;
}

/* Gives the pending refusal to the job's tool. */
static void restore_fail(struct space *space, struct space_job *job)
{
    memcpy(space->page->access_lists[job - space->page->jobs].bytes, refusal.message,
           sizeof(refusal.message));
    job_finish(space, job, JOB_HOLDING, refusal.error);
}

static bool staged_draft(struct space *space, struct space_job *job)
{
    const struct space_staged *staged = &space->page->staged;
    bool fits =
        restore_draft(space, staged->sequence, staging_of(space, job).state, staged->state_size);

    if (!fits)
        restore_fail(space, job);
    return fits;
}

/* Returns false if the pages that the draft gains are still being cleared. */
static bool staged_accept(struct space *space, struct space_job *job, uint32_t copier)
{
    if (!backing_clear_gained(space))
        return false;
    if (restore_accept(space))
        SPACE_SET(space, space->page->staged.copier, copier);
    else
        restore_fail(space, job);
    space->copied = 0;
    return true;
}

static void restore_finish(struct space *space)
{
    struct space_job *job = staged_job(space);

    SPACE_SET(space, space->page->staged.copier, 0);
    if (job) {
        job_finish(space, job, job->attachment ? JOB_HOLDING : JOB_DONE, HEAPD__ERROR__OK);
        if (job->attachment)
            area_keep_warm(space, job);
    }
    space_announce_shared(space);
    restore_count(space);
    if (space->page->tenure.ended)
        space_end_guest(space);
    state_commit();
    space_charge(space);
}

static bool staged_copy_slice(struct space *space)
{
    struct space_staging staging = staging_of(space, staged_job(space));
    uint32_t count = space->page->staged.page_count;

    for (uint32_t end = MIN(count, space->copied + COPY_SLICE_PAGES); space->copied < end;)
        space_copy_staged(&staging, space->copied++, space_guest(space), space->memory);
    return space->copied == count;
}

bool restore_advance_by_daemon(struct space *space)
{
    const struct space_file *page = space->page;
    struct space_job *job = staged_job(space);

    if (job && !page->staged.copier && !space_owner(space) && !page->tenure.ended &&
        staged_draft(space, job) && !staged_accept(space, job, SPACE_DAEMON_COPIES))
        return false;
    state_commit();
    if (page->staged.copier != SPACE_DAEMON_COPIES)
        return true;
    if (staged_copy_slice(space))
        restore_finish(space);
    return false;
}

/* Names a restore to its owner. */
static uint64_t check_number(const struct space_job *job)
{
    const struct attachment *tool = table_find(&attachments, job->attachment);

    return (uint64_t)tool->kept->serial << 32 | job->ticket;
}

static void objection_refuse(const struct space *space, ProtobufCBinaryData objection)
{
    int length = (int)MIN(objection.len, MAX_OBJECTION);
    char text[MAX_OBJECTION + 1] = "";

    for (int i = 0; i < length; i++)
        text[i] = (char)(guest_text_is_printable((char *)&objection.data[i], 1) ? objection.data[i]
                                                                                : '?');
    refuse(HEAPD__ERROR__MISMATCH, SPACE_OBJECTION_FORMAT, space->page->name, text);
}

static void staged_offer(struct space *space, struct space_job *job, const Heapd__Frame *frame,
                         Heapd__Orders *orders)
{
    bool is_checked = frame->checked == check_number(job);

    if (!staged_draft(space, job))
        return;
    if (frame->checks_restores && !is_checked) {
        orders->check = check_number(job);
    } else if (is_checked && frame->objection.len) {
        objection_refuse(space, frame->objection);
        restore_fail(space, job);
    } else if (!staged_accept(space, job, space->kept->owner)) {
        space->has_news = true; /* so that the owner asks again at once */
    }
}

void restore_advance_by_owner(struct space *space, const Heapd__Frame *frame, Heapd__Orders *orders)
{
    const struct space_file *page = space->page;

    if (page->staged.copier && frame->restored == page->restores + 1)
        restore_finish(space);

    struct space_job *job = staged_job(space);
    if (job && !page->staged.copier)
        staged_offer(space, job, frame, orders);
    state_commit();
    if (page->staged.copier)
        orders->restore = page->restores + 1;
    if (orders->restore || orders->check) {
        orders->area = job ? job->area : 0;
        orders->page_count = page->staged.page_count;
        orders->blob_size = page->staged.blob_size;
    }
}
