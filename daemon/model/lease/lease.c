/* Making, restoring and ending leases, and keeping track of their runs. */
#include "daemon/model/lease/lease.h"

#include <stdlib.h>

/* Sums of these must stay exact in JSON, whatever a client writes. */
#define MAX_THREAD_ALLOCS (UINT64_C(1) << 42)

enum {
    MIN_WORDS = 1 << 17
};

struct lease_list leases;

static struct table runs = TABLE_INIT(TABLE_RUNS, struct kept_run, struct run);

static unsigned run_kind(uint32_t slot_size)
{
    return slot_size <= SIZE_CLASS_MAX ? size_class_of(slot_size) : SIZE_CLASSES;
}

/* One more than its slots: the client may look up an address in the chunk's unused end. */
static uint32_t run_word_count(uint32_t slot_size)
{
    return slot_size <= SIZE_CLASS_MAX ? run_capacity(slot_size) + 1 : LEASE_MIN_RUN_WORDS;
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
    uint32_t index =
        offset + HEAP_HEADER < hosted->contents.size ? hosted->runs_by_chunk[chunk_of(offset)] : 0;

    return index ? (struct run *)runs.live + index : NULL;
}

static void run_has_room(struct run *run)
{
    if (run->has_room || run->kept->slot_size > SIZE_CLASS_MAX)
        return;
    run->has_room = true;
    LIST_INSERT_HEAD(&run->lease->with_room[run_kind(run->kept->slot_size)], run, room_link);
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
        LIST_REMOVE(run, room_link);
    run->has_room = false;
}

static struct run_list *run_spares(const struct run *run)
{
    return &run->lease->spares[run_kind(run->kept->slot_size)];
}

static void run_link(struct run *run, struct lease *lease)
{
    const struct kept_run *kept = run->kept;

    run->lease = lease;
    run->words = lease->page->words + kept->first_word;
    lease->run_count = (uint32_t)max_u64(lease->run_count, kept->number + 1);
    lease->used_words =
        (uint32_t)max_u64(lease->used_words, kept->first_word + run_word_count(kept->slot_size));
    user_spend(lease->attachment->client->user, &run->charges, run_cost(kept->slot_size));
    TAILQ_INSERT_HEAD(run_spares(run), run, link);
}

static void run_enlist(struct run *run)
{
    TAILQ_REMOVE(run_spares(run), run, link);
    TAILQ_INSERT_TAIL(&run->lease->active, run, link);
    run->lease->active_count++;
    *run_chunk_entry(run) = table_index(&runs, run);
    run_has_room(run);
}

struct run *run_new(struct lease *lease, uint32_t slot_size)
{
    struct run *run = TAILQ_FIRST(&lease->spares[run_kind(slot_size)]);

    if (run || lease->word_count - lease->used_words < run_word_count(slot_size))
        return run;
    run = table_add(&runs);
    if (!run)
        return NULL;
    run->kept->attachment = attachment_id(lease->attachment);
    run->kept->number = lease->run_count;
    run->kept->first_word = lease->used_words;
    run->kept->slot_size = slot_size;
    run_link(run, lease);
    return run;
}

void run_activate(struct run *run, uint32_t chunk, uint32_t slot_size)
{
    journal_save(&state.journal, run->kept, sizeof(*run->kept));
    run->kept->slot_size = slot_size;
    run->kept->chunk = chunk;
    run->kept->active = true;
    run_enlist(run);
}

void run_settle(struct run *run)
{
    if (run_first_piece(&run->lease->attachment->hosted->heap, run->kept->chunk)) {
        run_has_room(run);
        return;
    }
    STATE_SET(run->kept->active, false);
    *run_chunk_entry(run) = 0;
    run_forget_room(run);
    TAILQ_REMOVE(&run->lease->active, run, link);
    run->lease->active_count--;
    TAILQ_INSERT_HEAD(run_spares(run), run, link);
}

static void lease_link(struct lease *lease, struct attachment *attachment)
{
    lease->attachment = attachment;
    lease->page = (struct lease_page *)lease->file.base;
    lease->word_count =
        (uint32_t)((lease->file.size - sizeof(struct lease_page)) / sizeof(uint64_t));
    lease->used_words = 1;
    TAILQ_INIT(&lease->active);
    for (unsigned kind = 0; kind < RUN_KINDS; kind++)
        TAILQ_INIT(&lease->spares[kind]);
    attachment->lease = lease;
    LIST_INSERT_HEAD(&leases, lease, link);
    user_add(attachment->client->user, USER_LEASES, &lease->charges, COST_CONNECTION);
}

/* There are words for the quota in the smallest blocks many times over, since each kind of run
 * keeps its own. They cost nothing until they are used. */
bool lease_new(struct attachment *attachment)
{
    const struct user *user = attachment->client->user;
    uint64_t words = min_u64(attachment->client->quota, attachment->hosted->contents.size) / 4;
    uint64_t size = sizeof(struct lease_page) +
                    min_u64(max_u64(words, MIN_WORDS), LEASE_MAX_WORDS) * sizeof(uint64_t);

    if (!user_may_add(user, USER_LEASES))
        return false;

    struct lease *lease = calloc(1, sizeof(*lease));
    if (!lease)
        return refuse_errno("make a lease");
    if (!kept_file_create(&lease->file, "lease", table_key(&attachments, attachment), size)) {
        free(lease);
        return false;
    }
    STATE_SET(attachment->kept->has_lease, true);
    lease_link(lease, attachment);
    return true;
}

void lease_note_use(struct lease *lease)
{
    lease->decays_due = DECAY_TICKS;
    hosted_heap_note_use(lease->attachment->hosted);
}

static bool lease_restore(struct attachment *attachment)
{
    struct lease *lease = calloc(1, sizeof(*lease));

    if (!lease)
        return refuse_errno("restore a lease");
    if (!kept_file_claim(&lease->file, "lease", table_key(&attachments, attachment))) {
        free(lease);
        return false;
    }
    lease_link(lease, attachment);
    lease->queue_head = atomic_load(&lease->page->queue_head);
    lease->replayed =
        (uint32_t)min_u64(atomic_load(&lease->page->queue_tail) - lease->queue_head, LEASE_QUEUE);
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
        attachment = table_find(&attachments, run->kept->attachment);
        run_link(run, attachment->lease);
        if (run->kept->active)
            run_enlist(run);
    }
    return true;
}

uint64_t lease_count_allocs(const struct lease *lease)
{
    uint64_t threads = min_u64(atomic_load(&lease->page->thread_count), LEASE_THREADS);
    uint64_t allocs = 0;

    for (uint64_t i = 0; i < threads; i++)
        allocs += lease->page->threads[i].allocs % MAX_THREAD_ALLOCS;
    return allocs;
}

static void lease_free(void *subject)
{
    struct lease *lease = subject;

    CHARGES_END(lease->charges);
    kept_file_destroy(&lease->file);
    free(lease);
}

void lease_remove(struct lease *lease)
{
    struct attachment *attachment = lease->attachment;
    struct kept_heap *heap = attachment->hosted->kept;
    struct run *run;

    for (unsigned kind = 0; kind < RUN_KINDS; kind++)
        TAILQ_FOREACH (run, &lease->spares[kind], link)
            table_remove(&runs, run);
    STATE_SET(heap->leased_allocs, heap->leased_allocs + lease_count_allocs(lease));
    STATE_SET(attachment->kept->has_lease, false);
    attachment->lease = NULL;
    LIST_REMOVE(lease, link);
    after_commit(lease_free, lease);
}
