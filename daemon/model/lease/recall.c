#include "daemon/model/lease/recall.h"

#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/slot.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    RECALL_GROUP = 16, /* one barrier serves this many runs */
    /* Adopting a slot costs its client a request later, so decay does it only for this much. */
    DECAY_WASTE = 4 << 10,
};

/* One slice of a round. */
struct recall {
    struct lease *lease;
    struct heap *heap;
    bool may_commit;
    uint64_t bytes;
    uint64_t checksum; /* of the words that it has added up in this plot */
    uint32_t count;
    struct run *runs[RECALL_GROUP]; /* that wait for the barrier */
};

typedef void plot_visitor(struct recall *recall, struct plot *plot);
/* Returns the block that now covers the slot, if it has cut the slot out of its piece. */
typedef struct block *slot_visitor(struct recall *recall, const struct slot *slot,
                                   struct block *piece);

/* The lease's first piece or span in a plot, from `block` on. */
static struct block *plot_piece_from(const struct lease *lease, const struct plot *plot,
                                     struct block *block)
{
    uint64_t end = plot->run ? chunk_first_offset(plot->run->kept->chunk + 1ULL)
                             : grain_offset(zone_first_grain(lease, plot) + ZONE_GRAINS);

    for (; block && block_offset(block) < end; block = heap_block(lease_heap(lease), block->after))
        if (block->state == BLOCK_RUN && block->owner == attachment_id(lease->attachment) &&
            block_is_span(block) == !plot->run)
            return block;
    return NULL;
}

static uint64_t plot_offset(const struct lease *lease, const struct plot *plot)
{
    return plot->run ? chunk_first_offset(plot->run->kept->chunk)
                     : grain_offset(max_u64(zone_first_grain(lease, plot), 1));
}

static struct block *plot_first_piece(const struct lease *lease, const struct plot *plot)
{
    return plot_piece_from(lease, plot, heap_covering(lease_heap(lease), plot_offset(lease, plot)));
}

/* Visits the slots that start in a plot, in address order. */
static void plot_walk(struct recall *recall, const struct plot *plot, slot_visitor *visit)
{
    uint64_t offset = plot_offset(recall->lease, plot);
    uint64_t end =
        plot->run ? UINT64_MAX : grain_offset(zone_first_grain(recall->lease, plot) + ZONE_GRAINS);

    for (struct block *piece = plot_first_piece(recall->lease, plot); piece && offset < end;) {
        struct slot slot = slot_at(recall->lease, piece, max_u64(offset, block_offset(piece)));
        struct block *cut = slot.size ? visit(recall, &slot, piece) : NULL;

        offset = slot.offset + (slot.size ? slot.size : HEAP_GRAIN);
        if (cut || offset == block_end(piece))
            piece = plot_piece_from(recall->lease, plot,
                                    heap_block(recall->heap, (cut ? cut : piece)->after));
    }
}

/* A span's slots are taken by a swap, so no barrier is needed. */
static struct block *span_slot_release(struct recall *recall, const struct slot *slot,
                                       struct block *span)
{
    if (!word_vacate(slot->place, slot->word))
        return NULL;

    struct block *cut = piece_cut(recall->heap, span, slot->offset, slot->size);
    struct block *before = heap_block(recall->heap, cut->before);
    heap_free(recall->heap, cut);
    recall->bytes += slot->size;
    hosted_heap_note_use(recall->lease->attachment->hosted);
    return cut->state == BLOCK_SPARE ? before : cut;
}

/* The first half of a run's recall. */
static void run_mark(struct recall *recall, struct run *run)
{
    uint64_t vacant = 0;

    run_for_each_piece (piece, recall->heap, run->kept->chunk)
        for (uint32_t i = piece_first_slot(piece), end = piece_end_slot(piece); i < end; i++)
            vacant += word_vacate(&run->words[i],
                                  atomic_load_explicit(&run->words[i], memory_order_relaxed));
    if (vacant)
        recall->runs[recall->count++] = run;
    recall->bytes += vacant * run->kept->slot_size;
}

/* Works from the end, since a cut leaves what lies before it in the same piece. */
static void piece_release_slots(struct heap *heap, struct block *piece, const struct run *run,
                                const struct takers *takers)
{
    uint64_t base = chunk_first_offset(run->kept->chunk);
    uint64_t size = run->kept->slot_size;
    uint32_t first = piece_first_slot(piece);

    for (uint32_t end = first + piece_slots(piece); end > first;) {
        uint32_t start = end;

        while (start > first && slot_is_spare(run, takers, start - 1))
            start--;
        if (start < end)
            heap_free(heap, piece_cut(heap, piece, base + start * size, (end - start) * size));
        end = start > first ? start - 1 : first;
    }
}

static void run_release_slots(struct run *run, const struct takers *takers)
{
    struct heap *heap = lease_heap(run->lease);

    for (struct block *piece = run_first_piece(heap, run->kept->chunk), *next; piece;
         piece = next) {
        next = run_next_piece(heap, piece);
        piece_release_slots(heap, piece, run, takers);
    }
    run_settle(run);
    hosted_heap_note_use(run->lease->attachment->hosted);
}

/* A client's only thread needs no barrier while it waits for the answer. A new thread is counted,
 * with a fence, before it takes anything. */
static bool lease_barrier(const struct lease *lease)
{
    return (lease->is_asking && lease_count_threads(lease) == 1) ||
           syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0;
}

static void recall_commit(const struct recall *recall)
{
    if (recall->may_commit)
        state_commit();
}

/* The second half. Without the barrier the slots stay vacant, for a later recall. */
static void recall_collect(struct recall *recall)
{
    struct takers takers;

    if (recall->count && lease_barrier(recall->lease)) {
        takers_read(&takers, recall->lease);
        for (uint32_t i = 0; i < recall->count; i++) {
            run_release_slots(recall->runs[i], &takers);
            recall_commit(recall);
        }
    }
    recall->count = 0;
}

/* Visits the plots that have waited longest, until `bytes` are back or the effort has seen all. */
static bool lease_go_round(struct lease *lease, enum round round, plot_visitor *visit,
                           uint64_t bytes)
{
    struct recall recall = {
        .lease = lease, .heap = lease_heap(lease), .may_commit = state_is_clean()};
    struct plot *plot;

    while (recall.bytes < bytes && (plot = TAILQ_FIRST(&lease->plots[round])) &&
           !effort_has_covered(plot->visits[round]) && !effort_must_pause()) {
        TAILQ_REMOVE(&lease->plots[round], plot, links[round]);
        TAILQ_INSERT_TAIL(&lease->plots[round], plot, links[round]);
        plot->visits[round] = effort_stamp();
        visit(&recall, plot);
        recall_commit(&recall);
        if (recall.count == RECALL_GROUP)
            recall_collect(&recall);
    }
    recall_collect(&recall);
    return !effort_is_paused();
}

static void plot_recall(struct recall *recall, struct plot *plot)
{
    if (plot->run) {
        run_mark(recall, plot->run);
        return;
    }
    plot_walk(recall, plot, span_slot_release);
    if (!plot_first_piece(recall->lease, plot))
        plot_unlist(recall->lease, plot);
}

bool lease_recall(struct lease *lease, uint64_t bytes)
{
    return lease_go_round(lease, ROUND_RECALL, plot_recall, bytes);
}

static void plot_recall_idle(struct recall *recall, struct plot *plot)
{
    if (plot->run && recall->lease->idle_classes >> size_class_of(plot->run->kept->slot_size) & 1)
        run_mark(recall, plot->run);
}

bool lease_recall_classes(struct lease *lease, uint64_t classes)
{
    lease->idle_classes = classes;
    return !classes || lease_go_round(lease, ROUND_IDLE, plot_recall_idle, UINT64_MAX);
}

/* A LIVE slot is freed by a plain store, so it may not be adopted unasked. */
static struct block *slot_trim(struct recall *recall, const struct slot *slot, struct block *piece)
{
    if (!slot->live || word_state(slot->word) == WORD_LIVE || !slot_waste(slot))
        return NULL;
    hosted_heap_note_use(recall->lease->attachment->hosted);
    return slot_adopt(slot, piece);
}

static void plot_trim(struct recall *recall, struct plot *plot)
{
    plot_walk(recall, plot, slot_trim);
}

bool lease_trim_live(struct lease *lease)
{
    return lease_go_round(lease, ROUND_TRIM, plot_trim, UINT64_MAX);
}

/* A busy client may keep nibbling at the front of a long parked slot, so that is never warm. */
static struct block *span_slot_review(struct recall *recall, const struct slot *slot,
                                      struct block *span)
{
    recall->checksum = recall->checksum * 33 + slot->word;
    return slot->size / HEAP_GRAIN >= ZONE_GRAINS ? span_slot_release(recall, slot, span) : NULL;
}

static bool plot_is_cold(struct recall *recall, struct plot *plot)
{
    const struct run *run = plot->run;
    uint64_t before = plot->checksum;

    recall->checksum = 1;
    if (run)
        for (uint32_t i = 0, end = run_capacity(run->kept->slot_size); i < end; i++)
            recall->checksum =
                recall->checksum * 33 + atomic_load_explicit(&run->words[i], memory_order_relaxed);
    else
        plot_walk(recall, plot, span_slot_review);
    plot->checksum = recall->checksum;
    return plot->checksum == before;
}

static struct block *slot_trim_cold(struct recall *recall, const struct slot *slot,
                                    struct block *piece)
{
    return slot_waste(slot) >= DECAY_WASTE ? slot_trim(recall, slot, piece) : NULL;
}

static void plot_decay(struct recall *recall, struct plot *plot)
{
    if (!plot_is_cold(recall, plot))
        return;
    if (plot->run && plot->run->kept->slot_size > DECAY_WASTE)
        plot_walk(recall, plot, slot_trim_cold);
    if (plot->is_listed)
        plot_recall(recall, plot);
}

bool lease_recall_cold(struct lease *lease)
{
    return lease_go_round(lease, ROUND_DECAY, plot_decay, UINT64_MAX);
}

bool leases_recall_heap(struct hosted_heap *hosted)
{
    const struct attachment *attachment;

    if (!leases_drain_heap(hosted))
        return false;
    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (attachment->lease &&
            !(lease_trim_live(attachment->lease) && lease_recall(attachment->lease, UINT64_MAX)))
            return false;
    return true;
}

/* Takes a piece or a span back up to its first shared slot, and adopts that. Returns the block from
 * which to go on. A word that keeps changing belongs to a client that is misbehaving, and loses its
 * block. */
static struct block *piece_end_front(struct lease *lease, struct block *piece)
{
    struct heap *heap = lease_heap(lease);
    uint64_t start = block_offset(piece);

    for (uint64_t offset = start; offset < block_end(piece);) {
        struct slot slot = slot_at(lease, piece, offset);
        struct block *adopted = slot.flags & BLOCK_SHARED ? slot_adopt(&slot, piece) : NULL;

        if (adopted && offset > start)
            heap_free(heap, piece);
        if (adopted)
            return adopted;
        /* A library that does not know of `stopped` must find nothing to take either. */
        if (slot.run)
            atomic_store(slot.place, WORD_VACANT);
        offset += slot.size ? slot.size : HEAP_GRAIN;
    }

    struct block *before = heap_block(heap, piece->before);
    heap_free(heap, piece);
    return piece->state == BLOCK_SPARE ? before : piece;
}

bool lease_end(struct lease *lease)
{
    struct plot *plot;

    effort_continue(&lease->end_effort);
    if (!lease_drain(lease))
        return false;
    while ((plot = TAILQ_FIRST(&lease->plots[ROUND_RECALL]))) {
        for (struct block *piece = plot_first_piece(lease, plot); piece;
             piece = plot_piece_from(lease, plot, piece_end_front(lease, piece))) {
            if (!plot->run)
                state_commit();
            if (!plot->run && slice_is_over())
                return false;
        }
        if (!plot->run)
            plot_unlist(lease, plot);
        else if (plot->is_listed)
            run_settle(plot->run);
        hosted_heap_note_use(lease->attachment->hosted);
        state_commit();
        if (slice_is_over())
            return false;
    }
    lease_remove(lease);
    return true;
}
