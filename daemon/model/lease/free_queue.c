#include "daemon/model/lease/free_queue.h"

#include "daemon/model/block.h"
#include "daemon/model/hooks.h"
#include "daemon/model/lease/slot.h"

/* No block can be at this offset. */
#define NOTHING_TO_FREE ((uint64_t)UINT32_MAX)

enum {
    FREES_BETWEEN_PAUSES = 32
};

/* The usual case needs no record: the slot stays in its run, to be granted again. */
static bool slot_hand_back(struct hosted_heap *hosted, uint64_t ref, uint32_t expected_state)
{
    struct slot slot = slot_read_shared(hosted, ref_offset(ref));

    if (!slot.live || word_state(slot.word) != expected_state ||
        word_generation(slot.word) != ref_generation(ref) || heap_find(&hosted->heap, ref) ||
        !atomic_compare_exchange_strong(slot.place, &slot.word,
                                        word_with_state(slot.word, WORD_VACANT)))
        return false;
    run_note_room(hosted, slot.offset);
    lease_note_use(slot.lease);
    return true;
}

bool slot_free_queued(struct hosted_heap *hosted, uint64_t ref)
{
    return slot_hand_back(hosted, ref, WORD_QUEUED);
}

static void queue_report(struct client *client, uint64_t ref)
{
    client_log(client, LOG_WARNING, "a queued free was refused: %s", refusal.message);
    if (!client->kept->deferred_error) {
        STATE_SET(client->kept->deferred_error, refusal.error);
        STATE_SET(client->kept->deferred_ref, ref);
    }
}

/* The ref of whichever block is at an entry's offset. */
static uint64_t queue_resolve(struct attachment *attachment, uint64_t entry)
{
    struct slot slot = slot_read_shared(attachment->hosted, ref_offset(entry));

    if (slot.live && word_state(slot.word) == WORD_SHARED)
        return ref_make(slot.offset, word_generation(slot.word));

    const struct block *block =
        target_find(attachment, (struct target){.offset = ref_offset(entry), .by_offset = true});
    if (!block)
        queue_report(attachment->client, entry);
    return block ? block_ref(block) : NOTHING_TO_FREE;
}

static void queue_serve(struct lease *lease, _Atomic uint64_t *entry)
{
    struct attachment *attachment = lease->attachment;
    uint64_t ref = atomic_load_explicit(entry, memory_order_relaxed);
    bool replayed = lease->queue.replayed > 0;

    lease->queue.replayed -= replayed;
    /* If the next daemon serves the entry again, another block may be at that offset. */
    if (!ref_generation(ref) && ref != NOTHING_TO_FREE) {
        ref = queue_resolve(attachment, ref);
        atomic_store_explicit(entry, ref, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
    }
    if (ref != NOTHING_TO_FREE && !slot_hand_back(attachment->hosted, ref, WORD_SHARED) &&
        !target_free(attachment, (struct target){.ref = ref}) &&
        !(replayed && refusal.error == HEAPD__ERROR__STALE))
        queue_report(attachment->client, ref);
}

/* An effort reads the tail once, so that a busy client cannot keep it from ending. */
static void queue_set_goal(struct lease *lease)
{
    if (effort_has_covered(lease->queue.read_at))
        return;
    lease->queue.read_at = effort_stamp();
    /* Acquire, with the client's release: the entries before the tail are written. */
    lease->queue.goal = atomic_load_explicit(&lease->page->queue_tail, memory_order_acquire);
    if (lease->queue.goal - lease->queue.head > LEASE_QUEUE)
        lease->queue.head = lease->queue.goal; /* the client has scribbled on it */
}

bool lease_drain(struct lease *lease)
{
    struct lease_page *page = lease->page;
    bool may_commit = state_is_clean();

    queue_set_goal(lease);
    for (unsigned served = 0; lease->queue.head != lease->queue.goal; served++) {
        if (served % FREES_BETWEEN_PAUSES == 0 && effort_must_pause())
            break;
        queue_serve(lease, &page->queue[lease->queue.head++ % LEASE_QUEUE]);
        if (may_commit)
            state_commit();
    }
    /* Release, with the client's acquire: it may now write over these entries. */
    if (may_commit &&
        atomic_load_explicit(&page->queue_head, memory_order_relaxed) != lease->queue.head)
        atomic_store_explicit(&page->queue_head, lease->queue.head, memory_order_release);
    return lease->queue.head == lease->queue.goal;
}

bool leases_drain_own(struct client *client)
{
    struct lease *lease;

    LIST_FOREACH (lease, &client->leases, of_client)
        if (!lease_drain(lease))
            return false;
    return true;
}

bool leases_drain_frees(struct hosted_heap *hosted)
{
    const struct attachment *attachment;

    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (attachment->lease && !lease_drain(attachment->lease))
            return false;
    return true;
}

bool leases_drain_heap(struct hosted_heap *hosted)
{
    return leases_drain_frees(hosted) && hooks.collect_heap(hosted);
}

bool leases_drain_all(void)
{
    struct lease *lease;

    LIST_FOREACH (lease, &leases, link)
        if (!lease_drain(lease))
            return false;
    return hooks.collect_all();
}

/* Decay serves what does not fit the slice. */
void leases_wake(struct client *client)
{
    struct lease *lease;

    effort_begin(&(uint64_t){0});
    leases_drain_own(client);
    LIST_FOREACH (lease, &client->leases, of_client)
        lease_note_use(lease);
    hooks.wake_queues(client);
}
