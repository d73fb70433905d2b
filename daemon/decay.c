/* Decay. What has lain unused from one tick to the next goes back: parked slots to their heap,
 * cached blocks to their bins, and free pages to the kernel. */
#include "daemon/reclaim.h"

#include "daemon/lease.h"
#include "daemon/request.h"

#include <uv.h>

/* One tick to see how things stand, one to see that they have not changed, and one for a client
 * that was in the middle of a free. */
enum {
    DECAY_TICKS = 3
};

static uv_timer_t timer;

static void on_tick(uv_timer_t *handle);

static void tick_schedule(void)
{
    uv_timer_start(&timer, on_tick, max_u64(state.header->config.decay_ms, 1), 0);
}

static bool lease_decay(struct lease *lease)
{
    if (!lease->runs_to_decay)
        return true;
    if (!lease_recall_cold(lease))
        return false;
    if (!lease->active_count)
        kept_file_discard(&lease->file, sizeof(struct lease_page),
                          lease->used_words * sizeof(uint64_t));
    return true;
}

/* A block's record is paid for with the block. Those left over are the heap's owner's to pay for,
 * beyond the few that the heap's own cost covers. */
static void region_shed_records(struct region *region)
{
    struct heap_range unused[2];

    if (heap_compact(&region->heap)) {
        state_commit();
        heap_unused_storage(&region->heap, unused);
        for (size_t i = 0; i < 2; i++)
            kept_file_discard(&region->records, unused[i].from, unused[i].to - unused[i].from);
    }

    uint64_t cost = room_under((uint64_t)region->heap.spare_count * COST_BLOCK, COST_HEAP);
    user_spend(region->user, cost - region->spare_cost);
    region->spare_cost = cost;
}

static bool region_decay(struct chore *chore)
{
    struct region *region = CONTAINER_OF(chore, struct region, decay);
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &region->attachments, of_region)
        if (attachment->lease && !lease_decay(attachment->lease))
            return false;
    if (!heap_discard_free(&region->heap, false))
        return false;
    region_shed_records(region);
    return true;
}

static void lease_tick(struct lease *lease)
{
    if (!lease->decays_due)
        return;
    lease->decays_due--;
    lease->runs_to_decay = lease->active_count;
    atomic_store(&lease->page->awake, false);
    lease_drain(lease);
    decay_schedule(lease->attachment->region);
}

static void on_tick(uv_timer_t *handle)
{
    struct region *region;
    struct lease *lease;

    (void)handle;
    LIST_FOREACH (lease, &leases, link)
        lease_tick(lease);
    table_for_each (region, &regions) {
        if (!region->decays_due)
            continue;
        heap_drain_buckets(&region->heap, false);
        state_commit();
        chore_queue(&region->decay, region_decay);
        if (--region->decays_due)
            tick_schedule();
    }
}

void decay_init(void)
{
    uv_timer_init(uv_default_loop(), &timer);
}

void decay_configure(void)
{
    if (uv_timer_get_due_in(&timer) > state.header->config.decay_ms)
        tick_schedule();
}

void decay_schedule(struct region *region)
{
    if (!region->decays_due && !uv_is_active((uv_handle_t *)&timer))
        tick_schedule();
    region->decays_due = DECAY_TICKS;
}

void decay_schedule_lease(struct lease *lease)
{
    lease->decays_due = DECAY_TICKS;
    decay_schedule(lease->attachment->region);
}

/* Each lease is recalled once in a trim, so that busy clients cannot keep it from finishing. */
static bool region_trim(struct region *region)
{
    const struct attachment *attachment;

    leases_drain_region(region);
    slice_begin();
    LIST_FOREACH (attachment, &region->attachments, of_region) {
        struct lease *lease = attachment->lease;

        if (!lease || lease->trims > region->trims)
            continue;
        if (slice_is_over())
            return false;
        lease_recall(lease, UINT64_MAX);
        lease->trims = region->trims + 1;
    }
    heap_drain_buckets(&region->heap, true);
    /* Pages may be discarded only once their blocks are free for good. */
    state_commit();
    if (!heap_discard_free(&region->heap, true))
        return false;
    region->trims++;
    return true;
}

bool handle_trim(struct request *request, const Heapd__Handle *handle)
{
    const struct attachment *attachment = attachment_find(request, handle->heap, ACCESS_WRITE);
    Heapd__Swept swept = HEAPD__SWEPT__INIT;

    if (!attachment)
        return false;
    swept.more = !region_trim(attachment->region);
    return request_answer(request, HEAPD__REPLY__BODY_SWEPT, &swept.base);
}
