#include "daemon/model/lease/free_queue.h"

#include "daemon/model/block.h"
#include "daemon/model/lease/slot.h"

/* The usual case needs no record: the slot stays in its run, to be granted again. */
static bool slot_hand_back(struct hosted_heap *hosted, uint64_t ref)
{
    struct slot slot = slot_read_shared(hosted, ref);

    if (!slot.live || word_state(slot.word) != WORD_SHARED ||
        slot.run->kept->slot_size > SIZE_CLASS_MAX || heap_find(&hosted->heap, ref) ||
        !atomic_compare_exchange_strong(&slot.run->words[slot.index], &slot.word,
                                        slot.word & ~(uint64_t)WORD_STATE_MASK))
        return false;
    run_note_room(hosted, ref_offset(ref));
    lease_note_use(slot.run->lease);
    return true;
}

static void queue_serve(struct lease *lease, uint64_t ref)
{
    struct attachment *attachment = lease->attachment;
    struct kept_client *kept = attachment->client->kept;
    bool replayed = lease->replayed > 0;

    lease->replayed -= replayed;
    if (slot_hand_back(attachment->hosted, ref) ||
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

void leases_drain_heap(struct hosted_heap *hosted)
{
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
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
            lease_note_use(attachment->lease);
}
