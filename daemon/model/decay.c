#include "daemon/model/decay.h"

#include "daemon/model/hooks.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/recall.h"

#include <uv.h>

static uv_timer_t timer;

static void on_tick(uv_timer_t *handle);

static void tick_schedule(void)
{
    uv_timer_start(&timer, on_tick, max_u64(settings->decay_ms, 1), 0);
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
static void hosted_heap_shed_records(struct hosted_heap *hosted)
{
    struct heap_range unused[2];

    if (heap_compact(&hosted->heap)) {
        state_commit();
        heap_unused_storage(&hosted->heap, unused);
        for (size_t i = 0; i < 2; i++)
            kept_file_discard(&hosted->records, unused[i].from, unused[i].to - unused[i].from);
    }

    user_spend(hosted->user, &hosted->charges.spare_records,
               room_under((uint64_t)hosted->heap.spare_count * COST_BLOCK, COST_HEAP));
}

static bool hosted_heap_decay(struct chore *chore)
{
    struct hosted_heap *hosted = CONTAINER_OF(chore, struct hosted_heap, decay);
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (attachment->lease && !lease_decay(attachment->lease))
            return false;
    if (!heap_discard_free(&hosted->heap, false))
        return false;
    hosted_heap_shed_records(hosted);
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
    hosted_heap_note_use(lease->attachment->hosted);
}

static void on_tick(uv_timer_t *handle)
{
    struct hosted_heap *hosted;
    struct lease *lease;

    (void)handle;
    LIST_FOREACH (lease, &leases, link)
        lease_tick(lease);
    table_for_each (hosted, &hosted_heaps) {
        if (!hosted->decays_due)
            continue;
        heap_drain_buckets(&hosted->heap, false);
        state_commit();
        chore_queue(&hosted->decay, hosted_heap_decay);
        if (--hosted->decays_due)
            tick_schedule();
    }
}

static void decay_start(void)
{
    if (!uv_is_active((uv_handle_t *)&timer))
        tick_schedule();
}

void decay_init(void)
{
    uv_timer_init(uv_default_loop(), &timer);
    hooks.start_decay = decay_start;
}

void decay_configure(void)
{
    if (uv_timer_get_due_in(&timer) > settings->decay_ms)
        tick_schedule();
}

/* Each lease is recalled once in a trim, so that busy clients cannot keep it from finishing. */
bool hosted_heap_trim(struct hosted_heap *hosted)
{
    const struct attachment *attachment;

    leases_drain_heap(hosted);
    slice_begin();
    LIST_FOREACH (attachment, &hosted->attachments, of_heap) {
        struct lease *lease = attachment->lease;

        if (!lease || lease->trims > hosted->trims)
            continue;
        if (slice_is_over())
            return false;
        lease_recall(lease, UINT64_MAX);
        lease->trims = hosted->trims + 1;
    }
    heap_drain_buckets(&hosted->heap, true);
    /* Pages may be discarded only once their blocks are free for good. */
    state_commit();
    if (!heap_discard_free(&hosted->heap, true))
        return false;
    hosted->trims++;
    return true;
}
