/* A guest as the bytes of a checkpoint, and how a saved one takes the place of a live one.
 * docs/checkpoints.md gives the layout of the bytes. */
#pragma once

#include "guest/guest.h"

/* ---- saved.c ---- */

/* The size of what guest_save writes. */
size_t guest_saved_size(const struct guest *guest);
void guest_save(const struct guest *guest, void *bytes);

/* Believes nothing in the bytes. Returns what is wrong with them, or NULL. */
const char *guest_load(struct guest *guest, const void *bytes, size_t size);

/* Whether a checkpoint with these bytes also holds the contents of other spaces' banks. The first
 * version did not. */
bool guest_saved_is_whole(const void *bytes);

/* Pages that a checkpoint holds. Their numbers do not depend on where a space has its pool. */
struct guest_stretch {
    uint32_t number, count;
    int32_t backing;
    uint8_t tag; /* the slot of the bank that they are, plus one; else 0 */
};

/* Lists them in the order of their numbers, and returns how many there are, which is at most one
 * for each fragment and block. Of a mirrored bank it is the copy, unless that is constant. */
size_t guest_contents(const struct guest *guest, bool is_whole, struct guest_stretch *stretches);

/* ---- succession.c ---- */

/* Why a loaded guest cannot replace the present one. */
enum guest_misfit {
    GUEST_FITS,
    GUEST_OTHER_PROFILE,
    GUEST_LACKS_FOREIGN, /* it has a block of another space, and the present one has not */
    GUEST_LACKS_EXPORT,  /* another space uses a block that it does not have */
    GUEST_OTHER_BANKS,   /* than those that the owner has open */
    GUEST_NEEDS_POOL,
    GUEST_NO_ROOM,
};

struct guest_succession {
    /* The caller sets these. */
    bool is_owned; /* so the banks that are open now must stay as they are */
    bool is_whole; /* as guest_saved_is_whole */

    int32_t
        backing[GUEST_MAX_BLOCKS]; /* where each block is now, by the slot that it was loaded in */
    bool has_moved;                /* any of them */
};

/* Makes a loaded guest fit to replace `present`. Banks that are in use keep their handles and their
 * places, so the loaded ones of the same names move there. */
enum guest_misfit guest_succeed(struct guest *loaded, const struct guest *present,
                                struct guest_succession *succession);
/* A phrase that follows "the checkpoint does not fit:". */
const char *guest_misfit_text(enum guest_misfit misfit);
