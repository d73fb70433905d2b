#include "daemon/model/lease/grant.h"

#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/slot.h"
#include "daemon/model/quota.h"

/* A grant takes at most this part of the quota that is left, so that other sizes get some too. */
enum {
    ROOM_SHARE = 8,
    TIGHT_SHARE = 4,
    MAX_RUNS_TRIED = 4 * LEASE_MAX_RUNS_GRANTED
};

struct grant {
    struct lease *lease;
    struct heap *heap;
    uint32_t slot_size;
    uint64_t wanted;     /* slots */
    uint64_t affordable; /* slots that may be newly charged */
    uint32_t count, generation;
    struct run *runs[LEASE_MAX_RUNS_GRANTED];
};

static uint32_t run_count_vacant(const struct heap *heap, const struct run *run)
{
    uint32_t vacant = 0;

    run_for_each_piece (piece, heap, run->kept->chunk)
        for (uint32_t i = piece_first_slot(piece), end = piece_end_slot(piece); i < end; i++)
            vacant += slot_is_vacant(run, i);
    return vacant;
}

static void run_clear_words(void *context, uint32_t first, uint32_t count)
{
    const struct run *run = context;

    for (uint32_t i = first; i < first + count; i++)
        atomic_store_explicit(&run->words[i], 0, memory_order_relaxed);
}

static bool grant_is_short(const struct grant *grant)
{
    return grant->wanted > 0 && grant->count < LEASE_MAX_RUNS_GRANTED;
}

static void grant_add(struct grant *grant, struct run *run, uint32_t slots, uint32_t charged)
{
    grant->runs[grant->count++] = run;
    grant->wanted = room_under(grant->wanted, slots);
    grant->affordable -= charged;
}

static void grant_refill(struct grant *grant)
{
    struct run *run = LIST_FIRST(&grant->lease->with_room[size_class_of(grant->slot_size)]);

    for (int tries = 0; run && grant_is_short(grant) && tries < MAX_RUNS_TRIED; tries++) {
        struct run *next = LIST_NEXT(run, room_link);
        uint32_t claimed =
            run_claim(grant->heap, run_first_piece(grant->heap, run->kept->chunk),
                      (uint32_t)min_u64(grant->affordable, HEAP_CHUNK), run_clear_words, run);
        uint32_t vacant = run_count_vacant(grant->heap, run);

        if (vacant)
            grant_add(grant, run, vacant, claimed);
        /* With no quota left, it may have holes that were not claimed. */
        if (grant->affordable > 0)
            run_forget_room(run);
        run = next;
    }
}

/* Runs start on chunks, which wastes address space, most of all for large slots. A heap that is
 * short of it serves every request itself, and packs them tightly. */
static bool heap_can_spare_run(const struct heap *heap, uint32_t slot_size)
{
    uint64_t used = heap->header->committed - heap->free_bytes + round_up(slot_size, HEAP_CHUNK);

    return heap->header->reserved >= LEASE_MIN_RESERVE &&
           used <= heap->header->reserved / (slot_size <= SIZE_CLASS_MAX ? 2 : 4);
}

static void grant_new_runs(struct grant *grant)
{
    while (grant_is_short(grant) && grant->affordable > 0 &&
           heap_can_spare_run(grant->heap, grant->slot_size)) {
        struct run *run = run_new(grant->lease, grant->slot_size);
        const struct block *piece =
            run ? run_place(grant->heap, attachment_id(grant->lease->attachment), grant->slot_size,
                            (uint32_t)min_u64(grant->wanted, grant->affordable))
                : NULL;

        if (!piece)
            return;
        run_activate(run, piece_chunk(piece), grant->slot_size);
        run_clear_words(run, 0, piece_slots(piece));
        grant_add(grant, run, piece_slots(piece), piece_slots(piece));
    }
}

/* A recall leaves a slot vacant but leased if a thread was taking it, so those are passed over. */
static void grant_park(void *subject)
{
    const struct grant *grant = subject;
    struct takers takers;

    takers_read(&takers, grant->lease);
    for (uint32_t r = 0; r < grant->count; r++) {
        const struct run *run = grant->runs[r];

        run_for_each_piece (piece, grant->heap, run->kept->chunk)
            for (uint32_t i = piece_first_slot(piece), end = piece_end_slot(piece); i < end; i++)
                if (slot_is_spare(run, &takers, i))
                    atomic_store_explicit(&run->words[i],
                                          word_make(grant->generation, 0, WORD_PARKED),
                                          memory_order_relaxed);
    }
}

static uint32_t run_end(const struct heap *heap, const struct run *run)
{
    uint32_t end = 0;

    run_for_each_piece (piece, heap, run->kept->chunk)
        end = piece_end_slot(piece);
    return end;
}

static void grant_describe(const struct grant *grant, Heapd__Grant *answer)
{
    static uint32_t numbers[LEASE_MAX_RUNS_GRANTED], chunks[LEASE_MAX_RUNS_GRANTED];
    static uint32_t first_words[LEASE_MAX_RUNS_GRANTED], ends[LEASE_MAX_RUNS_GRANTED];

    for (uint32_t i = 0; i < grant->count; i++) {
        numbers[i] = grant->runs[i]->kept->number;
        chunks[i] = grant->runs[i]->kept->chunk;
        first_words[i] = grant->runs[i]->kept->first_word;
        ends[i] = run_end(grant->heap, grant->runs[i]);
    }
    answer->generation = grant->generation;
    answer->n_runs = answer->n_chunks = answer->n_first_words = answer->n_ends = grant->count;
    answer->runs = numbers;
    answer->chunks = chunks;
    answer->first_words = first_words;
    answer->ends = ends;
}

static uint64_t slots_affordable(const struct client *client, uint32_t slot_size)
{
    uint64_t room = quota_room(client);

    return room < slot_size ? 0 : max_u64(room / ROOM_SHARE / (slot_size + COST_BLOCK), 1);
}

void lease_grant(struct lease *lease, uint32_t slot_size, uint32_t count, Heapd__Grant *answer)
{
    static struct grant grant;
    struct client *client = lease->attachment->client;

    leases_drain_heap(lease->attachment->hosted);
    lease->is_asking = true;
    quota_make_room(client, slot_size);
    lease->is_asking = false;
    /* That may have retired a run. Its words are cleared for the next, which cannot be undone. */
    state_commit();

    grant = (struct grant){.lease = lease,
                           .heap = &lease->attachment->hosted->heap,
                           .slot_size = slot_size,
                           .wanted = count,
                           .affordable = slots_affordable(client, slot_size)};
    if (slot_size <= SIZE_CLASS_MAX)
        grant_refill(&grant);
    grant_new_runs(&grant);
    grant.generation = heap_next_generation(grant.heap);
    after_commit(grant_park, &grant);
    lease_note_use(lease);
    grant_describe(&grant, answer);
    answer->is_tight = quota_room(client) < client->quota / TIGHT_SHARE;
}
