#include "daemon/model/lease/large_runs.h"

#include "daemon/model/lease/slot.h"

enum {
    OLD_ADOPTED = 4 /* the bit that makes the old library ask the daemon about a slot */
};

/* The client changes these words only by a swap, so the daemon can take any of them. */
static void slot_migrate(struct lease *lease, const struct kept_run *run, struct block *piece)
{
    struct heap *heap = lease_heap(lease);
    _Atomic uint64_t *place = &lease->page->words[run->first_word + piece_first_slot(piece)];
    struct slot slot =
        slot_decode(atomic_fetch_or(place, OLD_ADOPTED), block_offset(piece), run->slot_size);
    uint32_t generation = slot.flags ? word_generation(slot.word) : heap_next_generation(heap);

    piece = piece_cut(heap, piece, slot.offset, slot.size);
    /* An earlier try may have marked the word already, so only this bit tells. */
    if (slot.word & WORD_LIVE || lease->is_lost)
        piece_adopt(heap, piece, generation, slot.requested, slot.flags);
    else
        heap_free(heap, piece);
}

void large_runs_migrate(void)
{
    struct run *run;

    table_for_each (run, &runs) {
        const struct kept_run *kept = run->kept;
        const struct attachment *attachment = table_find(&attachments, kept->attachment);
        struct block *piece;

        if (kept->slot_size <= SIZE_CLASS_MAX)
            continue;
        while (kept->active && (piece = run_first_piece(&attachment->hosted->heap, kept->chunk)))
            slot_migrate(attachment->lease, kept, piece);
        table_remove(&runs, run);
        state_commit();
    }
}
