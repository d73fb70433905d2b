#include "daemon/model/lease/recall.h"

#include "daemon/model/lease/slot.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One barrier serves this many runs. */
enum {
    RECALL_GROUP = 128
};

struct recall {
    struct lease *lease;
    struct heap *heap;
    bool may_commit;
    uint64_t bytes;
    uint32_t count;
    struct run *runs[RECALL_GROUP];
};

static struct recall recall_begin(struct lease *lease)
{
    return (struct recall){
        .lease = lease, .heap = &lease->attachment->hosted->heap, .may_commit = state_is_clean()};
}

/* Runs go round the lease's list, so each recall carries on where the last one stopped. */
static struct run *lease_rotate(struct lease *lease)
{
    struct run *run = TAILQ_FIRST(&lease->active);

    TAILQ_REMOVE(&lease->active, run, link);
    TAILQ_INSERT_TAIL(&lease->active, run, link);
    return run;
}

static bool word_vacate(_Atomic uint64_t *place)
{
    uint64_t word = atomic_load_explicit(place, memory_order_relaxed);

    return word_state(word) == WORD_VACANT ||
           (word_state(word) == WORD_PARKED &&
            atomic_compare_exchange_strong(place, &word, word & ~(uint64_t)WORD_STATE_MASK));
}

/* The first half of a recall. */
static void recall_mark(struct recall *recall, struct run *run)
{
    uint64_t vacant = 0;

    run_for_each_piece (piece, recall->heap, run->kept->chunk)
        for (uint32_t i = piece_first_slot(piece), end = piece_end_slot(piece); i < end; i++)
            vacant += word_vacate(&run->words[i]);
    if (vacant)
        recall->runs[recall->count++] = run;
    recall->bytes += vacant * run->kept->slot_size;
}

/* Works from the end, since a cut leaves what lies before it in the same piece. */
static void piece_release_slots(struct heap *heap, struct block *piece, const struct run *run,
                                const struct takers *takers)
{
    uint32_t first = piece_first_slot(piece);

    for (uint32_t end = first + piece_slots(piece); end > first;) {
        uint32_t start = end;

        while (start > first && slot_is_spare(run, takers, start - 1))
            start--;
        if (start < end)
            heap_free(heap, run_cut(heap, piece, start, end - start));
        end = start > first ? start - 1 : first;
    }
}

/* Frees the run's spare slots; or `everything`, which needs no takers. */
static void run_release_slots(struct run *run, const struct takers *takers, bool everything)
{
    struct hosted_heap *hosted = run->lease->attachment->hosted;

    for (struct block *piece = run_first_piece(&hosted->heap, run->kept->chunk), *next; piece;
         piece = next) {
        next = run_next_piece(&hosted->heap, piece);
        if (everything)
            heap_free(&hosted->heap, piece);
        else
            piece_release_slots(&hosted->heap, piece, run, takers);
    }
    run_settle(run);
    hosted_heap_note_use(hosted);
}

/* A client's only thread needs no barrier while it waits for the answer. A new thread is counted,
 * with a fence, before it takes anything. */
static bool lease_barrier(const struct lease *lease)
{
    return (lease->is_asking && atomic_load(&lease->page->thread_count) == 1) ||
           syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0;
}

/* The second half. Without the barrier the slots stay vacant, for a later recall. */
static void recall_collect(struct recall *recall)
{
    struct takers takers;

    if (recall->count && lease_barrier(recall->lease)) {
        takers_read(&takers, recall->lease);
        for (uint32_t i = 0; i < recall->count && !state_journal_is_filling(); i++) {
            run_release_slots(recall->runs[i], &takers, false);
            if (recall->may_commit)
                state_commit();
        }
    }
    recall->count = 0;
}

void lease_recall(struct lease *lease, uint64_t bytes)
{
    struct recall recall = recall_begin(lease);

    for (uint32_t left = lease->active_count; left > 0 && recall.bytes < bytes; left--) {
        recall_mark(&recall, lease_rotate(lease));
        if (recall.count == RECALL_GROUP)
            recall_collect(&recall);
    }
    recall_collect(&recall);
}

/* Cuts a large run's live slots down to their requests, if more than `spare` bytes come off. */
static void run_trim_live(struct heap *heap, struct run *run, uint64_t spare)
{
    if (run->kept->slot_size <= SIZE_CLASS_MAX)
        return;
    for (uint32_t i = 0; i < run_capacity(run->kept->slot_size) && run->kept->active; i++) {
        uint64_t offset = chunk_first_offset(run->kept->chunk) + (uint64_t)i * run->kept->slot_size;
        struct slot slot = slot_of(run, i);
        struct block *piece = NULL;

        if (!slot.live || size_for_request(slot.requested, false) + spare >= run->kept->slot_size ||
            heap_find_at(heap, offset, &piece) != HEAP_OK || piece->state != BLOCK_RUN)
            continue;

        struct block *block = slot_adopt(&slot, piece);
        if (block)
            run_trim_adopted(heap, block);
    }
}

static bool run_is_cold(const struct heap *heap, struct run *run)
{
    uint64_t before = run->checksum;
    uint64_t checksum = 1;

    run_for_each_piece (piece, heap, run->kept->chunk)
        for (uint32_t i = piece_first_slot(piece), end = piece_end_slot(piece); i < end; i++)
            checksum = checksum * 33 + atomic_load_explicit(&run->words[i], memory_order_relaxed);
    run->checksum = checksum;
    return checksum == before;
}

bool lease_recall_cold(struct lease *lease)
{
    struct recall recall = recall_begin(lease);

    lease->runs_to_decay = (uint32_t)min_u64(lease->runs_to_decay, lease->active_count);
    for (; lease->runs_to_decay > 0 && !slice_is_over(); lease->runs_to_decay--) {
        struct run *run = lease_rotate(lease);

        if (!run_is_cold(recall.heap, run))
            continue;
        run_trim_live(recall.heap, run, run->kept->slot_size / LEASE_WASTE_DIVISOR);
        state_commit();
        if (run->kept->active)
            recall_mark(&recall, run);
        if (recall.count == RECALL_GROUP)
            recall_collect(&recall);
    }
    recall_collect(&recall);
    return lease->runs_to_decay == 0;
}

void lease_trim_live(struct lease *lease)
{
    struct hosted_heap *hosted = lease->attachment->hosted;

    for (uint32_t left = lease->active_count; left > 0 && !state_journal_is_filling(); left--)
        run_trim_live(&hosted->heap, lease_rotate(lease), HEAP_MIN_BLOCK - 1);
    hosted_heap_note_use(hosted);
}

/* A word that keeps changing belongs to a client that is misbehaving, and loses its block. */
static void run_adopt_shared(struct run *run)
{
    struct heap *heap = &run->lease->attachment->hosted->heap;
    struct block *piece = run_first_piece(heap, run->kept->chunk);

    while (piece) {
        struct block *adopted = NULL;
        uint32_t end = piece_end_slot(piece);

        for (uint32_t i = piece_first_slot(piece); i < end && !adopted; i++) {
            if ((atomic_load_explicit(&run->words[i], memory_order_relaxed) & WORD_SHARED) !=
                WORD_SHARED)
                continue;

            struct slot slot = slot_of(run, i);
            adopted = slot.flags & BLOCK_SHARED ? slot_adopt(&slot, piece) : NULL;
        }
        piece = run_next_piece(heap, adopted ? adopted : piece);
    }
}

bool lease_end(struct lease *lease)
{
    struct run *run;

    while ((run = TAILQ_FIRST(&lease->active))) {
        if (slice_is_over())
            return false;
        run_adopt_shared(run);
        if (run->kept->active)
            run_release_slots(run, NULL, true);
        state_commit();
    }
    lease_remove(lease);
    return true;
}
