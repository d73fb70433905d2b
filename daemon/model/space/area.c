#include "daemon/model/space/area.h"

#include "daemon/model/allocation.h"
#include "daemon/model/quota.h"
#include "daemon/model/space/backing.h"
#include "util/size.h"

enum {
    MAX_WARM_PAGES = 4096
};

static bool job_has_exchange(const struct space_job *job)
{
    if (job->kind == HEAPD__JOB_KIND__JOB_FREEZE)
        return job->stage != JOB_WAITING;
    return job->kind == HEAPD__JOB_KIND__JOB_RESTORE && job->count && !job->area;
}

bool exchange_is_taken(const struct space *space)
{
    jobs_for_each (job, space)
        if (job_has_exchange(job))
            return true;
    return space->page->staged.copier != 0;
}

static bool exchange_can_hold(const struct space *space, uint32_t blob_size, uint32_t page_count)
{
    return !space_is_compact(space) && blob_size <= SPACE_EXCHANGE_BLOB_SIZE &&
           page_count <= guest_most_pages(guest_profile(space_guest(space)), space->page->budget);
}

static bool area_take(struct space *space, struct space_job *job, uint64_t size, bool needs_extent)
{
    if (!quota_admit_user(space->user, size))
        return false;

    const struct block *extent = needs_extent ? block_new_extent(space->hosted, size) : NULL;
    if (needs_extent && !extent)
        return false;
    journal_save(&space->journal, job, sizeof(*job));
    job->area = extent ? (uint32_t)(block_offset(extent) / GUEST_PAGE_SIZE) + 1 : 0;
    job->count = (uint32_t)guest_pages_for(size);
    space_charge(space);
    return true;
}

static bool blob_is_admissible(uint32_t size)
{
    return size <= SPACE_MAX_BLOB_SIZE ||
           refuse(HEAPD__ERROR__LIMIT, "the emulator's state has %s, and the limit is %s",
                  size_format(size).text, size_format(SPACE_MAX_BLOB_SIZE).text);
}

bool area_reserve(struct space *space, struct space_job *job, uint32_t blob_size,
                  uint32_t page_count)
{
    bool needs_extent =
        exchange_is_taken(space) || !exchange_can_hold(space, blob_size, page_count);

    if (job->kind != HEAPD__JOB_KIND__JOB_RESTORE || job->count)
        return refuse(HEAPD__ERROR__INVALID, "job %u is no restore, or has its area already",
                      job->ticket);
    if (!blob_is_admissible(blob_size))
        return false;
    if (needs_extent && space_has_old_owner(space))
        return refuse(
            HEAPD__ERROR__VERSION,
            "the emulator runs an older libheapd, which cannot take a restore this large, "
            "or any while another tool is stopped in one");
    return area_take(space, job, space_staging_size(blob_size, page_count), needs_extent);
}

bool area_admit_staged(struct space *space, struct space_job *job, uint32_t blob_size,
                       uint32_t page_count)
{
    uint64_t size = space_staging_size(blob_size, page_count);
    bool is_reserved = job->kind == HEAPD__JOB_KIND__JOB_RESTORE;

    if ((is_reserved && size > guest_bytes(job->count)) ||
        (!job_has_extent(job) && !exchange_can_hold(space, blob_size, page_count)))
        return refuse(HEAPD__ERROR__LIMIT, "more was staged than the staging area can hold");
    return is_reserved ? blob_is_admissible(blob_size) : area_take(space, job, size, false);
}

static struct space_job *blob_job_find(const struct space *space)
{
    jobs_for_each (job, space)
        if (job->kind == JOB_BLOB_AREA && job->attachment)
            return job;
    return NULL;
}

const struct space_job *area_reserve_for_blob(struct space *space, uint32_t size)
{
    struct space_job *old = blob_job_find(space);
    struct space_job *job =
        blob_is_admissible(size)
            ? job_new(space, space_owner(space), &(Heapd__SubmitJob){.kind = JOB_BLOB_AREA})
            : NULL;

    if (!job)
        return NULL;
    SPACE_SET(space, job->stage, JOB_DONE);
    if (!area_take(space, job, max_u64(size, 1), true)) {
        job_end(space, job);
        return NULL;
    }
    if (old)
        job_end(space, old);
    return job;
}

void area_describe_blob(const struct space *space, Heapd__JobStatus *status)
{
    const struct space_job *job = blob_job_find(space);
    uint32_t size = space_owner(space) ? space->exchange->blob_size : 0;

    status->blob_size = size;
    if (job && size > SPACE_EXCHANGE_BLOB_SIZE && size <= guest_bytes(job->count))
        status->blob_area = job->area;
}

uint64_t areas_cost(const struct space *space)
{
    uint64_t cost = (uint64_t)space->warm.blob_size + guest_bytes(space->warm.page_count);

    if (space->kept->owner)
        cost += min_u64(space->exchange->blob_size, SPACE_EXCHANGE_BLOB_SIZE);
    jobs_for_each (job, space)
        if (job_is_halt(job) || job->kind == JOB_BLOB_AREA)
            cost += guest_bytes(job->count);
    return cost;
}

void area_keep_warm(struct space *space, struct space_job *job)
{
    const struct space_staged *staged = &space->page->staged;

    if (job->kind != HEAPD__JOB_KIND__JOB_RESTORE || job->area ||
        staged->page_count > MAX_WARM_PAGES)
        return;
    space->warm.blob_size = MAX(space->warm.blob_size, staged->blob_size);
    space->warm.page_count = MAX(space->warm.page_count, staged->page_count);
    SPACE_SET(space, job->count, 0); /* the job need not empty it */
}

static uint64_t offset_of(const struct space *space, const void *byte)
{
    return (uint64_t)((const unsigned char *)byte - space->hosted->contents.base);
}

/* Empties the staging part, and the blob too if there is no owner. An owner with an older library
 * stages states without telling the daemon. */
static bool exchange_empty(struct space *space)
{
    const struct space_exchange *exchange = space->exchange;
    const struct block *extent = heap_covering(&space->hosted->heap, offset_of(space, exchange));
    const unsigned char *first = !space_owner(space)          ? exchange->blob
                                 : space_has_old_owner(space) ? exchange->staged_blob
                                                              : exchange->staged_state;
    uint64_t start = offset_of(space, first);

    if (!backing_discard(space, start, room_under(block_end(extent), start)))
        return false;
    memset(&space->warm, 0, sizeof(space->warm));
    return true;
}

static bool area_release(struct space *space, const struct space_job *job)
{
    if (job_has_exchange(job))
        return exchange_empty(space);
    return !job_has_extent(job) || space_free_extent(space, space_area_offset(job->area));
}

bool areas_release(struct space *space)
{
    bool is_halted = space_is_halted(space);

    jobs_for_each (job, space) {
        /* A tool may be reading the blob, and a restore outlives the tool that began it. */
        if (job->attachment || job->stage == JOB_STAGED ||
            (job->kind == JOB_BLOB_AREA && is_halted))
            continue;
        if (!area_release(space, job))
            return false;
        SPACE_SET(space, job->ticket, 0);
        state_commit();
        space_charge(space);
        return false;
    }
    if (!space->warm.is_unwanted || is_halted || exchange_is_taken(space))
        return true;

    bool is_empty = exchange_empty(space);
    space_charge(space);
    return is_empty;
}
