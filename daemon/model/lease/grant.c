#include "daemon/model/lease/grant.h"

#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/slot.h"
#include "daemon/model/quota.h"

/* A grant takes at most this part of the quota that is left, so that other sizes get some too. */
enum {
    ROOM_SHARE = 8,
    SPARE_SHARE = 2, /* the same for a span, which serves any large size */
    /* Holes are searched for when they are this part of a heap. A run is started among them if they
     * are the same part of its chunk. */
    HOLE_SHARE = 8,
    CHUNKS_SEARCHED = 64,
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
        struct run *next = LIST_NEXT(run, link);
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

/* The blocks of a run that has ended, such as those that a client left in a common heap, turn into
 * holes as they are freed. Without this, only requests could use them again. */
static void grant_among_blocks(struct grant *grant)
{
    struct lease *lease = grant->lease;
    const struct hosted_heap *hosted = lease->attachment->hosted;
    uint32_t chunks = (uint32_t)(grant->heap->header->committed / HEAP_CHUNK) - 1;

    for (uint32_t left = (uint32_t)min_u64(chunks, CHUNKS_SEARCHED);
         left > 0 && grant_is_short(grant) && grant->affordable > 0; left--) {
        uint32_t chunk = lease->searched_chunk = lease->searched_chunk % chunks + 1;
        struct run *run = hosted->runs_by_chunk[chunk] ? NULL : run_new(lease, grant->slot_size);
        const struct block *piece =
            run ? run_place_in(grant->heap, chunk, attachment_id(lease->attachment),
                               grant->slot_size, run_capacity(grant->slot_size) / HOLE_SHARE)
                : NULL;

        if (!piece)
            continue;
        run_activate(run, chunk);
        run_clear_words(run, piece_first_slot(piece), 1);

        uint32_t slots =
            1 + run_claim(grant->heap, piece, (uint32_t)min_u64(grant->affordable - 1, HEAP_CHUNK),
                          run_clear_words, run);
        grant_add(grant, run, slots, slots);
    }
}

static void grant_new_runs(struct grant *grant)
{
    while (grant_is_short(grant) && grant->affordable > 0) {
        struct run *run = run_new(grant->lease, grant->slot_size);
        const struct block *piece =
            run ? run_place(grant->heap, attachment_id(grant->lease->attachment), grant->slot_size,
                            (uint32_t)min_u64(grant->wanted, grant->affordable))
                : NULL;

        if (!piece)
            return;
        run_activate(run, piece_chunk(piece));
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

static void grant_make_room(struct lease *lease, uint64_t bytes)
{
    leases_drain_frees(lease->attachment->hosted);
    lease->is_asking = true;
    quota_make_room(lease->attachment->client, bytes);
    lease->is_asking = false;
    /* That may have freed slots. Their words are about to be cleared, which cannot be undone. */
    state_commit();
}

static void grant_finish(struct lease *lease, Heapd__Grant *answer)
{
    lease_note_use(lease);
    answer->room = quota_room(lease->attachment->client);
}

bool lease_grant_runs(struct lease *lease, uint32_t slot_size, uint32_t count, Heapd__Grant *answer)
{
    static struct grant grant;

    grant_make_room(lease, slot_size);
    grant = (struct grant){.lease = lease,
                           .heap = lease_heap(lease),
                           .slot_size = slot_size,
                           .wanted = count,
                           .affordable = slots_affordable(lease->attachment->client, slot_size)};
    grant_refill(&grant);

    bool has_holes = grant.heap->free_bytes - grant.heap->free_page_bytes >
                     grant.heap->header->committed / HOLE_SHARE;
    if (has_holes)
        grant_among_blocks(&grant);
    grant_new_runs(&grant);
    if (!grant.count && !has_holes)
        grant_among_blocks(&grant);
    if (!grant.count && effort_is_paused())
        return false;
    grant.generation = heap_next_generation(grant.heap);
    after_commit(grant_park, &grant);
    grant_describe(&grant, answer);
    grant_finish(lease, answer);
    return true;
}

static void span_park(void *word)
{
    _Atomic uint64_t *place = word;

    atomic_store(place, word_with_state(atomic_load(place), WORD_PARKED));
}

/* Until the commit its word is vacant, so that a later recall finds it if the daemon dies first. */
static void span_offer(struct lease *lease, uint32_t first, uint32_t count, Heapd__Grant *answer)
{
    answer->generation = heap_next_generation(lease_heap(lease));
    answer->first_grain = first;
    answer->grains = count;
    zones_list(lease, first, count);
    for (uint32_t grain = first + 1; grain < first + count; grain++)
        atomic_store_explicit(&lease->grains[grain], 0, memory_order_relaxed);
    atomic_store(&lease->grains[first], word_make(answer->generation, count, WORD_VACANT));
    after_commit(span_park, (void *)&lease->grains[first]);
}

/* How many grains may be granted beyond those that are needed. */
static uint32_t grains_to_spare(const struct lease *lease, const struct span_order *order)
{
    const struct heap *heap = lease_heap(lease);
    uint64_t unused = heap->header->reserved - heap->header->committed + heap->free_bytes;
    uint64_t room = min_u64(quota_room(lease->attachment->client), unused) / HEAP_GRAIN;

    return (uint32_t)min_u64(order->spare, room_under(room, order->grains) / SPARE_SHARE);
}

bool lease_grant_span(struct lease *lease, const struct span_order *order, Heapd__Grant *answer)
{
    struct heap *heap = lease_heap(lease);
    owner_id owner = attachment_id(lease->attachment);
    uint64_t bytes = (uint64_t)order->grains * HEAP_GRAIN;
    uint32_t first = order->first;
    uint32_t count = 0;

    if (!zones_prepare(lease))
        return false;
    grant_make_room(lease, bytes);
    if (quota_room(lease->attachment->client) >= bytes) {
        uint32_t spare = grains_to_spare(lease, order);

        if (first)
            count = span_claim(heap, owner, first, order->grains, order->grains + spare);
        else if ((first = span_place(heap, owner, order->grains, order->alignment)))
            count = order->grains + span_claim(heap, owner, first + order->grains, 1, spare);
    }
    if (count)
        span_offer(lease, first, count, answer);
    grant_finish(lease, answer);
    return count || !effort_is_paused();
}
