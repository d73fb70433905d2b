/* Making, restoring and ending leases, and keeping track of their runs and zones. */
#include "daemon/model/lease/lease.h"

#include <stdlib.h>

/* Sums of these must stay exact in JSON, whatever a client writes. */
#define MAX_THREAD_ALLOCS (UINT64_C(1) << 42)

enum {
    MIN_WORDS = 1 << 17,
    ZONE_WORD_BYTES = ZONE_GRAINS * sizeof(uint64_t),
};

struct lease_list leases;
struct table runs = TABLE_INIT(TABLE_RUNS, struct kept_run, struct run);

/* It counts as visited, so that a busy client cannot keep a round from ending. */
static void plot_list(struct lease *lease, struct plot *plot)
{
    if (plot->is_listed)
        return;
    plot->is_listed = true;
    for (unsigned round = 0; round < ROUNDS_OF_LEASE; round++) {
        plot->visits[round] = effort_stamp();
        TAILQ_INSERT_TAIL(&lease->plots[round], plot, links[round]);
    }
}

void plot_unlist(struct lease *lease, struct plot *plot)
{
    plot->is_listed = false;
    for (unsigned round = 0; round < ROUNDS_OF_LEASE; round++)
        TAILQ_REMOVE(&lease->plots[round], plot, links[round]);
}

static uint64_t zone_count(const struct lease *lease)
{
    return lease_grain_bytes(lease->attachment->hosted->heap.header->reserved) / ZONE_WORD_BYTES;
}

bool zones_prepare(struct lease *lease)
{
    if (!lease->zones)
        lease->zones = sparse_new(zone_count(lease) * sizeof(*lease->zones));
    return lease->zones;
}

void zones_list(struct lease *lease, uint32_t first, uint32_t count)
{
    for (uint32_t zone = first / ZONE_GRAINS; zone <= (first + count - 1) / ZONE_GRAINS; zone++)
        plot_list(lease, &lease->zones[zone]);
}

/* One more than its slots: the client may look up an address in the chunk's unused end. */
static uint32_t run_word_count(uint32_t slot_size)
{
    return run_capacity(slot_size) + 1;
}

static uint64_t run_cost(uint32_t slot_size)
{
    return sizeof(struct kept_run) + sizeof(struct run) +
           run_word_count(slot_size) * sizeof(uint64_t);
}

static uint32_t *run_chunk_entry(const struct run *run)
{
    return &run->lease->attachment->hosted->runs_by_chunk[run->kept->chunk];
}

struct run *run_at(const struct hosted_heap *hosted, uint64_t offset)
{
    bool is_inside = offset + HEAP_HEADER < hosted->heap.header->reserved;
    uint32_t index = is_inside ? hosted->runs_by_chunk[chunk_of(offset)] : 0;

    return index ? (struct run *)runs.live + index : NULL;
}

static void run_has_room(struct run *run)
{
    if (run->has_room)
        return;
    run->has_room = true;
    LIST_INSERT_HEAD(&run->lease->with_room[size_class_of(run->kept->slot_size)], run, link);
}

void run_note_room(const struct hosted_heap *hosted, uint64_t offset)
{
    struct run *run = run_at(hosted, offset);

    if (run)
        run_has_room(run);
}

void run_forget_room(struct run *run)
{
    if (run->has_room)
        LIST_REMOVE(run, link);
    run->has_room = false;
}

static void run_keep_spare(struct run *run)
{
    LIST_INSERT_HEAD(&run->lease->spares[size_class_of(run->kept->slot_size)], run, link);
}

static void run_link(struct run *run, struct lease *lease)
{
    const struct kept_run *kept = run->kept;

    run->lease = lease;
    run->words = lease->page->words + kept->first_word;
    run->plot.run = run;
    lease->run_count = (uint32_t)max_u64(lease->run_count, kept->number + 1);
    lease->used_words =
        (uint32_t)max_u64(lease->used_words, kept->first_word + run_word_count(kept->slot_size));
    user_add(lease->attachment->client->user, USER_RUNS, &run->charges, run_cost(kept->slot_size));
    run_keep_spare(run);
}

static void run_enlist(struct run *run)
{
    LIST_REMOVE(run, link);
    plot_list(run->lease, &run->plot);
    *run_chunk_entry(run) = table_index(&runs, run);
    run_has_room(run);
    for (uint32_t i = 0; run->lease->is_lost && i < run_capacity(run->kept->slot_size); i++)
        run->words[i] = WORD_LIVE;
}

struct run *run_new(struct lease *lease, uint32_t slot_size)
{
    struct run *run = LIST_FIRST(&lease->spares[size_class_of(slot_size)]);

    if (run || lease->word_count - lease->used_words < run_word_count(slot_size))
        return run;
    run = user_may_add(lease->attachment->client->user, USER_RUNS) ? table_add(&runs) : NULL;
    if (!run)
        return NULL;
    run->kept->attachment = attachment_id(lease->attachment);
    run->kept->number = lease->run_count;
    run->kept->first_word = lease->used_words;
    run->kept->slot_size = slot_size;
    run_link(run, lease);
    return run;
}

void run_activate(struct run *run, uint32_t chunk)
{
    journal_save(&state.journal, run->kept, sizeof(*run->kept));
    run->kept->chunk = chunk;
    run->kept->active = true;
    run_enlist(run);
}

void run_settle(struct run *run)
{
    if (run_first_piece(lease_heap(run->lease), run->kept->chunk)) {
        run_has_room(run);
        return;
    }
    STATE_SET(run->kept->active, false);
    *run_chunk_entry(run) = 0;
    run_forget_room(run);
    plot_unlist(run->lease, &run->plot);
    run_keep_spare(run);
}

static void lease_link(struct lease *lease, struct attachment *attachment)
{
    uint64_t words_end = lease->file.size;

    if (attachment->kept->has_lease == LEASE_WITH_GRAINS) {
        words_end -= lease_grain_bytes(attachment->hosted->heap.header->reserved);
        lease->grains = (_Atomic uint64_t *)(lease->file.base + words_end);
    }
    lease->attachment = attachment;
    lease->page = (struct lease_page *)lease->file.base;
    lease->word_count = (uint32_t)min_u64(
        (words_end - sizeof(struct lease_page)) / sizeof(uint64_t), LEASE_MAX_WORDS);
    lease->used_words = 1;
    for (unsigned round = 0; round < ROUNDS_OF_LEASE; round++)
        TAILQ_INIT(&lease->plots[round]);
    attachment->lease = lease;
    LIST_INSERT_HEAD(&leases, lease, link);
    LIST_INSERT_HEAD(&attachment->client->leases, lease, of_client);
    user_add(attachment->client->user, USER_LEASES, &lease->charges, COST_CONNECTION);
}

/* There are words for the quota in the smallest blocks many times over, since each class of run
 * keeps its own. They cost nothing until they are used. */
static uint64_t lease_file_size(const struct attachment *attachment, uint64_t quota)
{
    uint64_t reserved = attachment->hosted->heap.header->reserved;
    uint64_t words = min_u64(quota, reserved) / 4;
    uint64_t word_bytes = min_u64(max_u64(words, MIN_WORDS), LEASE_MAX_WORDS) * sizeof(uint64_t);

    return round_up(sizeof(struct lease_page) + word_bytes, HEAP_CHUNK) +
           lease_grain_bytes(reserved);
}

bool lease_new(struct attachment *attachment)
{
    if (!user_may_add(attachment->client->user, USER_LEASES))
        return false;

    struct lease *lease = calloc(1, sizeof(*lease));
    if (!lease)
        return refuse_errno("make a lease");
    if (!kept_file_create(&lease->file, "lease", table_key(&attachments, attachment),
                          lease_file_size(attachment, attachment->client->quota))) {
        free(lease);
        return false;
    }
    STATE_SET(attachment->kept->has_lease, LEASE_WITH_GRAINS);
    lease_link(lease, attachment);
    return true;
}

void lease_note_use(struct lease *lease)
{
    lease->decays_due = DECAY_TICKS;
    hosted_heap_note_use(lease->attachment->hosted);
}

uint64_t lease_count_threads(const struct lease *lease)
{
    return min_u64(atomic_load(&lease->page->thread_count), LEASE_THREADS);
}

void lease_stop(struct lease *lease)
{
    atomic_store(&lease->page->stopped, true);
    atomic_store(&lease->page->awake, false);
    for (uint64_t i = 0, threads = lease_count_threads(lease); i < threads; i++)
        lease->page->threads[i].allowance = 0;
}

void lease_discard_words(const struct lease *lease)
{
    bool is_empty = TAILQ_EMPTY(&lease->plots[ROUND_RECALL]);
    uint64_t from =
        sizeof(struct lease_page) + (is_empty ? 0 : lease->used_words) * sizeof(uint64_t);

    if (lease->is_lost)
        return;
    for (uint64_t zone = 0, count = lease->zones ? zone_count(lease) : 0; zone < count; zone++) {
        uint64_t start = lease->file.size - (count - zone) * ZONE_WORD_BYTES;

        if (!lease->zones[zone].is_listed)
            continue;
        if (from < start)
            kept_file_discard(&lease->file, from, start - from);
        from = start + ZONE_WORD_BYTES;
    }
    if (from < lease->file.size)
        kept_file_discard(&lease->file, from, lease->file.size - from);
}

static bool lease_claim_file(struct lease *lease, struct attachment *attachment)
{
    if (kept_file_claim(&lease->file, "lease", table_key(&attachments, attachment)))
        return true;
    if (refusal.error != HEAPD__ERROR__NOT_FOUND)
        return false;
    client_log(attachment->client, LOG_CRIT,
               "the descriptor store lacks its lease of heap \"%s\"; it keeps what it was leased, "
               "but refs to those blocks are stale",
               attachment->hosted->kept->name);
    lease->is_lost = true;
    lease->file = (struct kept_file){.size = lease_file_size(attachment, UINT64_MAX)};
    lease->file.base = sparse_new(lease->file.size);
    return lease->file.base;
}

static bool lease_restore(struct attachment *attachment)
{
    struct lease *lease = calloc(1, sizeof(*lease));

    if (!lease)
        return refuse_errno("restore a lease");
    if (!lease_claim_file(lease, attachment)) {
        free(lease);
        return false;
    }
    lease_link(lease, attachment);
    lease->queue.head = atomic_load(&lease->page->queue_head);
    lease->queue.replayed =
        (uint32_t)min_u64(atomic_load(&lease->page->queue_tail) - lease->queue.head, LEASE_QUEUE);

    const struct heap *heap = lease_heap(lease);
    for (const struct block *block = heap_block(heap, attachment_owner(attachment)->first); block;
         block = heap_block(heap, block->next)) {
        if (!block_is_span(block))
            continue;
        if (!zones_prepare(lease))
            return false;
        zones_list(lease, grain_of(block_offset(block)),
                   (uint32_t)(block_size(block) / HEAP_GRAIN));
    }
    return true;
}

bool leases_restore(void)
{
    struct attachment *attachment;
    struct run *run;

    table_for_each (attachment, &attachments)
        if (attachment->kept->has_lease && !lease_restore(attachment))
            return false;
    if (!table_open(&runs))
        return false;
    table_for_each (run, &runs) {
        if (run->kept->slot_size > SIZE_CLASS_MAX)
            continue; /* it is for large_runs_migrate */
        attachment = table_find(&attachments, run->kept->attachment);
        run_link(run, attachment->lease);
        if (run->kept->active)
            run_enlist(run);
    }
    return true;
}

uint64_t lease_count_allocs(const struct lease *lease)
{
    uint64_t allocs = 0;

    for (uint64_t i = 0, threads = lease_count_threads(lease); i < threads; i++)
        allocs += lease->page->threads[i].allocs % MAX_THREAD_ALLOCS;
    return allocs;
}

static void lease_free(void *subject)
{
    struct lease *lease = subject;

    CHARGES_END(lease->charges);
    if (lease->is_lost)
        sparse_free(lease->file.base, lease->file.size);
    else
        kept_file_destroy(&lease->file);
    free(lease);
}

void lease_remove(struct lease *lease)
{
    struct attachment *attachment = lease->attachment;
    struct kept_heap *heap = attachment->hosted->kept;
    struct run *run;

    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
        LIST_FOREACH (run, &lease->spares[size_class], link)
            table_remove(&runs, run);
    sparse_free(lease->zones, zone_count(lease) * sizeof(*lease->zones));
    STATE_SET(heap->leased_allocs, heap->leased_allocs + lease_count_allocs(lease));
    STATE_SET(attachment->kept->has_lease, false);
    attachment->lease = NULL;
    LIST_REMOVE(lease, link);
    LIST_REMOVE(lease, of_client);
    after_commit(lease_free, lease);
}
