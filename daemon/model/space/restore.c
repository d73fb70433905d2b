#include "daemon/model/space/restore.h"

#include "daemon/model/space/job.h"

/* So many staged pages stay resident, to make the next rewind quick. */
enum {
    WARM_STAGED_PAGES = 4096
};

static void staged_pages_discard(void *subject)
{
    struct space *space = subject;
    const unsigned char *staged = *space_exchange(space->page, space->memory)->staged_pages;

    space_discard(space, (uint32_t)((staged - space->memory) / GUEST_PAGE_SIZE),
                  space->page->staged.page_count);
}

void space_restore_done(struct space *space)
{
    struct space_file *page = space->page;

    SPACE_SET(space, page->staged.copier, 0);
    SPACE_SET(space, page->restores, page->restores + 1);
    jobs_for_each (job, space)
        if (job->stage == JOB_STAGED)
            job_finish(space, job, JOB_HOLDING, HEAPD__ERROR__OK);
    if (page->staged.page_count > WARM_STAGED_PAGES)
        after_commit(staged_pages_discard, space);
    space->has_event = true;
    space_settle(space);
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
    if (!restore_draft(space, staged.state_size) || !space_accept(space))
        return false;
    SPACE_SET(space, page->guest.counters.exec_generation, exec_generation + 1);
    staged.copier = copier ? attachment_id(copier) : 0;
    SPACE_SET(space, page->staged, staged);
    return true;
}

bool restore_by_owner(struct space *space, struct space_staged staged)
{
    if (space_is_halted(space))
        return space_refuse_halted(space);
    if (!space_restore_map(space, staged, NULL))
        return false;
    SPACE_SET(space, space->page->restores, space->page->restores + 1);
    space->has_event = true;
    return true;
}

bool restore_by_tool(struct space *space, const struct attachment *tool, uint32_t ticket,
                     struct space_staged staged)
{
    struct space_job *job = job_find(space, tool->client, ticket);

    if (!job)
        return false;
    if (job->error == HEAPD__ERROR__TIMEOUT)
        return refuse(HEAPD__ERROR__TIMEOUT,
                      "staging took too long, so the emulator ran on; pause it first");
    if (!job_is_halt(job) || job->stage != JOB_HOLDING || space->page->staged.copier)
        return refuse(HEAPD__ERROR__INVALID, "job %u is not a freeze that is ready for a restore",
                      ticket);
    if (!space_owner(space))
        return space_restore_map(space, staged, tool);
    SPACE_SET(space, space->page->staged, staged);
    job_finish(space, job, JOB_STAGED, HEAPD__ERROR__OK);
    return true;
}
