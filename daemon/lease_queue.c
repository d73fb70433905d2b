/* The queue of frees that a client did not wait for. Its head moves only after they commit, and a
 * free that is served twice finds a stale ref, which is harmless. */
#include "daemon/lease.h"

#include "daemon/blocks.h"
#include "daemon/reclaim.h"

/* The usual case needs no record: the slot stays in its run, to be granted again. */
static bool slot_hand_back(struct region *region, uint64_t ref)
{
    struct slot slot = slot_read_shared(region, ref);

    if (!slot.live || word_state(slot.word) != WORD_SHARED ||
        slot.run->kept->slot_size > SIZE_CLASS_MAX || heap_find(&region->heap, ref) ||
        !atomic_compare_exchange_strong(&slot.run->words[slot.index], &slot.word,
                                        slot.word & ~(uint64_t)WORD_STATE_MASK))
        return false;
    run_note_room(region, ref_offset(ref));
    decay_schedule_lease(slot.run->lease);
    return true;
}

static void queue_serve(struct lease *lease, uint64_t ref)
{
    struct attachment *attachment = lease->attachment;
    struct kept_client *kept = attachment->client->kept;
    bool replayed = lease->replayed > 0;

    lease->replayed -= replayed;
    if (slot_hand_back(attachment->region, ref) ||
        target_free(attachment, (struct target){.ref = ref}) ||
        (replayed && refusal.error == HEAPD__ERROR__STALE))
        return;
    client_log(attachment->client, LOG_WARNING, "a queued free was refused: %s", refusal.message);
    if (!kept->deferred_error) {
        STATE_SET(kept->deferred_error, refusal.error);
        STATE_SET(kept->deferred_ref, ref);
    }
}

void lease_drain(struct lease *lease)
{
    struct lease_page *page = lease->page;
    /* Acquire, with the client's release: the entries before the tail are written. */
    uint32_t tail = atomic_load_explicit(&page->queue_tail, memory_order_acquire);
    bool may_commit = state_is_clean();

    if (tail - lease->queue_head > LEASE_QUEUE)
        lease->queue_head = tail; /* the client has scribbled on it */
    for (; lease->queue_head != tail; lease->queue_head++) {
        queue_serve(lease, atomic_load_explicit(&page->queue[lease->queue_head % LEASE_QUEUE],
                                                memory_order_relaxed));
        if (may_commit)
            state_commit();
    }
    /* Release, with the client's acquire: it may now write over these entries. */
    if (may_commit && atomic_load_explicit(&page->queue_head, memory_order_relaxed) != tail)
        atomic_store_explicit(&page->queue_head, tail, memory_order_release);
}

void leases_drain_own(struct client *client)
{
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->lease)
            lease_drain(attachment->lease);
}

void leases_drain_region(struct region *region)
{
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &region->attachments, of_region)
        if (attachment->lease)
            lease_drain(attachment->lease);
}

void leases_drain_all(void)
{
    struct lease *lease;

    LIST_FOREACH (lease, &leases, link)
        lease_drain(lease);
}

void leases_wake(struct client *client)
{
    const struct attachment *attachment;

    leases_drain_own(client);
    LIST_FOREACH (attachment, &client->attachments, of_client)
        if (attachment->lease)
            decay_schedule_lease(attachment->lease);
}
