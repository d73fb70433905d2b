/* Making a loaded guest fit to replace a live one.
 *
 * Other spaces and the owner hold pointers into some of the live guest's blocks, so those must stay
 * where they are. A kernel's memory blocks must simply be the same ones. Banks are known by name,
 * since an emulator may have made them in another order, or in another process. */
#include "guest/saved.h"

#include <string.h>

enum {
    NO_SLOT = GUEST_MAX_BLOCKS
};

const char *guest_misfit_text(enum guest_misfit misfit)
{
    static const char *const texts[] = {
        [GUEST_FITS] = "",
        [GUEST_OTHER_PROFILE] = "it is of another profile or budget",
        [GUEST_LACKS_FOREIGN] =
            "it has a block of another space, which this space does not have now",
        [GUEST_LACKS_EXPORT] = "another space is using a block that it does not have",
        [GUEST_OTHER_BANKS] = "its banks are not those that the emulator has open",
        [GUEST_NEEDS_POOL] = "the space has reserved no room for banks of its own",
        [GUEST_NO_ROOM] = "its banks and those in use are more than the space can hold",
    };

    return texts[misfit];
}

static bool blocks_are_same(const struct guest_block *a, const struct guest_block *b)
{
    return a->handle == b->handle && a->count == b->count && a->backing == b->backing &&
           a->origin == b->origin && a->origin_handle == b->origin_handle && a->place == b->place;
}

static enum guest_misfit blocks_succeed(struct guest *loaded, const struct guest *present)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        struct guest_block *then = &loaded->blocks[slot];
        const struct guest_block *now = &present->blocks[slot];

        if (then->place == GUEST_BLOCK_FOREIGN && !blocks_are_same(then, now))
            return GUEST_LACKS_FOREIGN;
        if (now->exported && !blocks_are_same(then, now))
            return GUEST_LACKS_EXPORT;
        then->exported = now->exported;
    }
    return GUEST_FITS;
}

/* The loaded guest's banks are taken out of it, and put back one by one. */
struct rehoming {
    struct guest *guest;
    const struct guest_succession *succession;
    struct guest_block saved[GUEST_MAX_BLOCKS];
    uint8_t slots[GUEST_MAX_BLOCKS]; /* where each of those has gone, or NO_SLOT */
    bool has_extra_bank;             /* the owner has one open that was not saved */
};

/* The slot of the saved bank that a live one stands for, or NO_SLOT. A closed bank may share its
 * name with others, so the handle decides first, and then whether it is open. */
static uint32_t saved_bank_find(const struct rehoming *rehoming, const struct guest_block *now)
{
    uint32_t found = NO_SLOT;

    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *then = &rehoming->saved[slot];

        if (!then->handle || rehoming->slots[slot] != NO_SLOT || strcmp(then->name, now->name) != 0)
            continue;
        if (then->handle == now->handle)
            return slot;
        if (found == NO_SLOT || then->open)
            found = slot;
    }
    return found;
}

/* Keeps a live bank if someone holds it, or if it is another space's and was saved. */
static enum guest_misfit live_bank_keep(struct rehoming *rehoming, const struct guest_block *now)
{
    bool is_owners = rehoming->succession->is_owned && now->open;
    uint32_t slot = guest_block_slot(now->handle);

    if (!is_owners && !now->exported && now->place != GUEST_BLOCK_FOREIGN)
        return GUEST_FITS;

    uint32_t saved = saved_bank_find(rehoming, now);
    const struct guest_block *then = saved == NO_SLOT ? NULL : &rehoming->saved[saved];
    if (then && then->mirror == now->mirror && guest_block_size(then) == guest_block_size(now)) {
        rehoming->guest->blocks[slot] = *now;
        rehoming->guest->blocks[slot].open = then->open || is_owners;
        rehoming->slots[saved] = (uint8_t)slot;
        return GUEST_FITS;
    }
    if (!is_owners)
        return now->exported ? GUEST_LACKS_EXPORT : GUEST_FITS;
    rehoming->guest->blocks[slot] = *now;
    rehoming->has_extra_bank = true;
    return then || now->mirror ? GUEST_OTHER_BANKS : GUEST_FITS;
}

/* Puts back a saved bank that no live one stands for: where it was if it can be, or else, if
 * `may_move`, anywhere. */
static enum guest_misfit saved_bank_revive(struct rehoming *rehoming, uint32_t saved, bool may_move)
{
    struct guest *guest = rehoming->guest;
    struct guest_block bank = rehoming->saved[saved];
    bool is_foreign = bank.place == GUEST_BLOCK_FOREIGN;
    bool stays = !is_foreign && guest_pool_is_free(guest, (uint32_t)bank.backing, bank.count);
    uint32_t slot = saved;

    if (is_foreign && !rehoming->succession->is_whole)
        return GUEST_LACKS_FOREIGN;
    /* With banks on both sides that the other lacks, it is some other machine's. */
    if (bank.open && rehoming->succession->is_owned && (rehoming->has_extra_bank || bank.mirror))
        return GUEST_OTHER_BANKS;
    if (!may_move && (!stays || guest->blocks[slot].handle))
        return GUEST_FITS;
    if (guest_own_pool(guest).end == 0)
        return GUEST_NEEDS_POOL;
    for (uint32_t next = 0; slot < GUEST_MAX_BLOCKS && guest->blocks[slot].handle;)
        slot = next++;
    if (slot == GUEST_MAX_BLOCKS || !(stays || guest_pool_place(guest, &bank)))
        return GUEST_NO_ROOM;
    if (slot != saved)
        bank.handle = guest_handle_new(guest, slot);
    if (is_foreign)
        bank.origin = bank.origin_handle = 0;
    bank.place = GUEST_BLOCK_POOLED;
    bank.exported = false;
    guest->blocks[slot] = bank;
    rehoming->slots[saved] = (uint8_t)slot;
    return GUEST_FITS;
}

static void mappings_follow(const struct rehoming *rehoming)
{
    struct guest *guest = rehoming->guest;

    for (uint32_t i = 0; i < guest->map.count; i++) {
        struct guest_fragment *fragment = &guest->map.fragments[i];
        uint8_t slot = rehoming->slots[fragment->tag - 1];
        const struct guest_block *bank = &guest->blocks[slot];

        fragment->backing =
            bank->backing + (fragment->backing - rehoming->saved[fragment->tag - 1].backing);
        fragment->state = bank->place == GUEST_BLOCK_FOREIGN ? GUEST_SHARED : GUEST_PRIVATE;
        fragment->tag = slot + 1;
    }
    for (uint32_t i = 0; i < guest->sliver_count; i++)
        guest->slivers[i].tag = rehoming->slots[guest->slivers[i].tag - 1] + 1;
}

static enum guest_misfit banks_succeed(struct guest *loaded, const struct guest *present,
                                       struct guest_succession *succession)
{
    struct rehoming rehoming = {.guest = loaded, .succession = succession};
    enum guest_misfit misfit = GUEST_FITS;

    memcpy(rehoming.saved, loaded->blocks, sizeof(rehoming.saved));
    memset(rehoming.slots, NO_SLOT, sizeof(rehoming.slots));
    memset(loaded->blocks, 0, sizeof(loaded->blocks));
    loaded->has_pool_apart = present->has_pool_apart;
    loaded->pool_apart = present->pool_apart;
    loaded->blocks_made = MAX(loaded->blocks_made, present->blocks_made);

    for (uint32_t slot = 0; !misfit && slot < GUEST_MAX_BLOCKS; slot++)
        misfit = live_bank_keep(&rehoming, &present->blocks[slot]);
    /* Those that can stay go first, so that none of the others takes their place. */
    for (uint32_t turn = 0; !misfit && turn < 2 * GUEST_MAX_BLOCKS; turn++) {
        uint32_t slot = turn % GUEST_MAX_BLOCKS;

        if (rehoming.saved[slot].handle && rehoming.slots[slot] == NO_SLOT)
            misfit = saved_bank_revive(&rehoming, slot, turn >= GUEST_MAX_BLOCKS);
    }
    if (misfit)
        return misfit;
    mappings_follow(&rehoming);
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        if (!rehoming.saved[slot].handle)
            continue;
        succession->backing[slot] = loaded->blocks[rehoming.slots[slot]].backing;
        succession->has_moved |= succession->backing[slot] != rehoming.saved[slot].backing;
    }
    return GUEST_FITS;
}

enum guest_misfit guest_succeed(struct guest *loaded, const struct guest *present,
                                struct guest_succession *succession)
{
    if (loaded->profile != present->profile || loaded->budget != present->budget)
        return GUEST_OTHER_PROFILE;
    succession->has_moved = false;
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++)
        succession->backing[slot] = loaded->blocks[slot].backing;

    enum guest_misfit misfit = guest_profile(loaded)->kernel
                                   ? blocks_succeed(loaded, present)
                                   : banks_succeed(loaded, present, succession);
    return misfit || guest_finish(loaded) == GUEST_OK ? misfit : GUEST_NO_ROOM;
}
