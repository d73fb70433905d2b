#include "daemon/model/space/backing.h"

#include <errno.h>
#include <unistd.h>

enum {
    SLICE_SIZE = 16 << 20
};

/* Goes through ranges in ascending order. */
struct discard {
    const struct space *space;
    uint64_t reached; /* the offset in the heap below which all is done */
    uint64_t spent;
    bool is_cut_short;
};

static void bytes_discard(struct discard *discard, uint64_t offset, uint64_t end)
{
    const struct kept_file *contents = &discard->space->hosted->contents;

    for (offset = max_u64(offset, discard->reached); offset < end && !discard->is_cut_short;) {
        off_t data = lseek(contents->descriptor, (off_t)offset, SEEK_DATA);

        if (data < 0 ? errno == ENXIO : (uint64_t)data >= end)
            return;
        offset = data < 0 ? offset : (uint64_t)data;

        uint64_t size = min_u64(end - offset, SLICE_SIZE - discard->spent);
        kept_file_discard(contents, offset, size);
        discard->is_cut_short = size == 0;
        discard->spent += size;
        discard->reached = offset += size;
    }
}

static void pages_discard(void *context, uint32_t first, uint32_t count)
{
    struct discard *discard = context;
    uint64_t offset = discard->space->page->extent_offset + guest_bytes(first);

    bytes_discard(discard, offset, offset + guest_bytes(count));
}

static void pages_digest(void *context, uint32_t first, uint32_t count)
{
    uint64_t *digest = context;

    *digest = (*digest ^ ((uint64_t)first << 32 | count)) * UINT64_C(0x100000001b3);
}

static void gained_visit(struct space *space, guest_range_fn *visit, void *context)
{
    const struct guest *draft = guest_idle(&space->page->guest);

    guest_backing_beyond(draft, space_guest(space), draft->map.unchanged, visit, context);
}

/* Tells a draft that comes again from any other. */
static uint64_t draft_digest(struct space *space)
{
    uint64_t digest = space->page->guest.accepted;

    gained_visit(space, pages_digest, &digest);
    return digest;
}

bool backing_clear_gained(struct space *space)
{
    struct discard discard = {.space = space};

    if (space->clearing.reached && space->clearing.draft == draft_digest(space))
        discard.reached = space->clearing.reached;
    gained_visit(space, pages_discard, &discard);
    space->clearing.reached = discard.is_cut_short ? discard.reached : 0;
    if (discard.is_cut_short)
        space->clearing.draft = draft_digest(space);
    return !discard.is_cut_short;
}

void backing_discard_lost(struct space *space)
{
    const struct guest *guest = space_guest(space);
    struct discard discard = {.space = space};

    guest_backing_beyond(guest_idle(&space->page->guest), guest, guest->map.unchanged,
                         pages_discard, &discard);
    if (discard.is_cut_short)
        backing_note_litter(space);
}

void backing_note_litter(struct space *space)
{
    space->litter.is_due = true;
    space->litter.reached = 0;
    space_settle(space);
}

bool backing_discard_litter(struct space *space)
{
    struct discard discard = {.space = space, .reached = space->litter.reached};

    if (space->litter.is_due)
        guest_backing_beyond(NULL, space_guest(space), (struct guest_margins){0}, pages_discard,
                             &discard);
    space->litter.is_due = discard.is_cut_short;
    space->litter.reached = discard.reached;
    return !discard.is_cut_short;
}

bool backing_discard(const struct space *space, uint64_t offset, uint64_t size)
{
    struct discard discard = {.space = space};

    bytes_discard(&discard, offset, offset + size);
    return !discard.is_cut_short;
}
