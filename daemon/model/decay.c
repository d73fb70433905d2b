#include "daemon/model/decay.h"

#include "daemon/model/footprint.h"
#include "daemon/model/hooks.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/recall.h"
#include "daemon/model/queue/upkeep.h"
#include "daemon/model/space/space.h"

#include <uv.h>

static uv_timer_t timer;

static void on_tick(uv_timer_t *handle);

static void tick_schedule(void)
{
    uv_timer_start(&timer, on_tick, max_u64(settings->decay_ms, 1), 0);
}

static bool lease_decay(struct lease *lease)
{
    if (!lease->is_decaying)
        return true;
    if (!lease_drain(lease) || !lease_recall_cold(lease))
        return false;
    lease_discard_words(lease);
    lease->is_decaying = false;
    return true;
}

/* A block's record is paid for with the block. Those left over are charged with the heap, beyond
 * the few that its own cost covers. False if the slice ran out. */
static bool hosted_heap_shed_records(struct hosted_heap *hosted)
{
    uint32_t records_before = hosted->heap.header->records;
    struct heap_range unused[2];
    bool goes_on;

    do {
        /* Cutting records off is a change that a survey would not see coming. */
        goes_on = LIST_EMPTY(&hosted->surveys) && heap_compact(&hosted->heap);
        state_commit();
    } while (goes_on && !slice_is_over());
    heap_unused_storage(&hosted->heap, unused);
    for (size_t i = 0; i < 2 && (goes_on || records_before != hosted->heap.header->records); i++)
        kept_file_discard(&hosted->records, unused[i].from, unused[i].to - unused[i].from);
    user_spend(hosted->payer, &hosted->charges.spare_records,
               room_under((uint64_t)hosted->heap.spare_count * COST_BLOCK, COST_HEAP));
    return !goes_on;
}

static bool hosted_heap_decay(struct chore *chore)
{
    struct hosted_heap *hosted = CONTAINER_OF(chore, struct hosted_heap, decay);
    const struct attachment *attachment;

    effort_continue(&hosted->decay_effort);
    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (attachment->lease && !lease_decay(attachment->lease))
            return false;
    effort_end(&hosted->decay_effort);
    /* By the last tick nothing has been freed for a while, so nothing is worth keeping warm. */
    if (hosted->decays_due ? !heap_discard_free(&hosted->heap, false)
                           : !hosted_heap_discard_unused(hosted))
        return false;
    hosted_heap_weigh(hosted, hosted->payer);
    return hosted_heap_shed_records(hosted);
}

static void lease_tick(struct lease *lease)
{
    if (!lease->decays_due)
        return;
    lease->decays_due--;
    lease->is_decaying = true;
    atomic_store(&lease->page->awake, false);
    hosted_heap_note_use(lease->attachment->hosted);
}

/* What does not fit in the slice is left to each space's chore. */
static void spaces_discard_unused(const struct hosted_heap *hosted)
{
    struct space *space;

    LIST_FOREACH (space, &hosted->spaces, of_heap)
        space_discard_unused(space);
}

static void on_tick(uv_timer_t *handle)
{
    struct hosted_heap *hosted;
    struct lease *lease;

    (void)handle;
    slice_begin();
    LIST_FOREACH (lease, &leases, link)
        lease_tick(lease);
    table_for_each (hosted, &hosted_heaps) {
        if (!hosted->decays_due)
            continue;
        queues_decay(hosted);
        heap_drain_buckets(&hosted->heap, false);
        state_commit();
        chore_queue(&hosted->decay, hosted_heap_decay);
        if (--hosted->decays_due)
            tick_schedule();
        else
            spaces_discard_unused(hosted);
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

bool hosted_heap_trim(struct hosted_heap *hosted)
{
    const struct attachment *attachment;

    if (!leases_recall_heap(hosted))
        return false;
    if (!hosted->is_trimming) {
        heap_discard_restart(&hosted->heap);
        spaces_discard_unused(hosted);
    }
    hosted->is_trimming = !hosted_heap_discard_unused(hosted);
    if (hosted->is_trimming)
        return effort_pause();
    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (attachment->lease)
            lease_discard_words(attachment->lease);
    return true;
}

bool hosted_heap_scrub(struct hosted_heap *hosted, struct scrub *progress)
{
    const struct heap *heap = &hosted->heap;

    progress->has_trimmed = progress->has_trimmed || hosted_heap_trim(hosted);
    if (!progress->has_trimmed)
        return false;
    slice_begin();
    for (const struct block *block = heap_covering(heap, progress->offset); block;
         block = heap_block(heap, block->after)) {
        if (block->state == BLOCK_FREE || block->state == BLOCK_CACHED)
            kept_file_discard(&hosted->contents, block_offset(block), block_size(block));
        progress->offset = block_end(block);
        if (block->after && slice_is_over())
            return false;
    }
    return true;
}
