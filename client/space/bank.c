/* The calls of the custom profile: banks, and edits of the map. */
#include "client/space/mirror.h"

#include <stdlib.h>

static_assert(HEAPD_BANK_MIRRORED == (int)GUEST_MIRRORED &&
                  HEAPD_BANK_CONSTANT == (int)GUEST_CONSTANT &&
                  HEAPD_IN_BANK(1) == 1 << SPACE_ACCESS_BANK_SHIFT,
              "heapd.h repeats these");

static int bank_call(heapd_space *space, Heapd__BankCall call)
{
    int error = space_drive(space, REQUEST(BANK_CALL), &call, &call.space, &(heapd_answer){0});

    if (!error)
        space_unprotect(space);
    return error;
}

static int bank_find(const heapd_space *space, const char *name, heapd_bank *bank)
{
    const struct guest_record *record = space->view.record;
    struct guest_block found;
    uint64_t sequence;

    do {
        sequence = guest_read_begin(record);

        const struct guest_block *block = guest_block_named(&record->copies[sequence & 1], name);
        found = block ? *block : (struct guest_block){0};
    } while (!guest_read_holds(record, sequence));
    if (!found.handle)
        return fail(HEAPD_E_NOT_FOUND, "space \"%s\" has no open bank of that name",
                    space->page->name);
    *bank = (heapd_bank){found.handle, guest_block_size(&found),
                         space->view.memory + guest_offset(found.backing)};
    return 0;
}

int heapd_bank_create(heapd_space *space, const char *name, uint64_t size, heapd_bank *bank)
{
    uint64_t pages = guest_pages_for(size);
    Heapd__BankCall call = {.name = bytes_of(name),
                            .action_case = HEAPD__BANK_CALL__ACTION_CREATE_SIZE,
                            .create_size = pages > GUEST_PAGES ? size : guest_bytes(pages)};

    if (!name || !bank)
        return fail_missing(name ? "the place for the bank" : "the name");

    int error = bank_call(space, call);
    return error ? error : bank_find(space, name, bank);
}

int heapd_bank_open(heapd_space *space, const char *other_space, const char *name, heapd_bank *bank)
{
    Heapd__BankCall call = {.name = bytes_of(name),
                            .action_case = HEAPD__BANK_CALL__ACTION_OPEN_FROM};

    if (!name || !bank)
        return fail_missing(name ? "the place for the bank" : "the name");

    int error = space_check(space, SPACE_TO_DRIVE);
    if (!error && other_space && !(error = space_find(space->client, other_space, &call.open_from)))
        error = bank_call(space, call);
    return error ? error : bank_find(space, name, bank);
}

int heapd_bank_mirror(heapd_space *space, const char *name, void *source, uint64_t size,
                      unsigned flags, heapd_bank *bank)
{
    Heapd__BankCall call = {.name = bytes_of(name),
                            .action_case = HEAPD__BANK_CALL__ACTION_CREATE_SIZE,
                            .create_size = size,
                            .mirrored = true,
                            .constant = (flags & HEAPD_BANK_CONSTANT) != 0};

    if (!name || !bank)
        return fail_missing(name ? "the place for the bank" : "the name");
    if (flags & ~(unsigned)(HEAPD_BANK_MIRRORED | HEAPD_BANK_CONSTANT))
        return fail(HEAPD_E_INVALID, "the only flag for a mirrored bank is HEAPD_BANK_CONSTANT");

    int error = space_check(space, SPACE_TO_OWN);
    if (error || (error = space_check_daemon(space)) || (error = bank_call(space, call)) ||
        (error = bank_find(space, name, bank)))
        return error;
    return heapd_bank_move(space, bank->handle, source);
}

int heapd_bank_move(heapd_space *space, uint32_t handle, void *source)
{
    struct guest_block bank;
    int error = space_check(space, SPACE_TO_OWN);

    if (error)
        return error;
    if (!guest_read_block(space->view.record, handle, &bank) || !bank.open || !bank.mirror)
        return fail(HEAPD_E_NOT_FOUND, "space \"%s\" has no open mirrored bank with this handle",
                    space->page->name);
    mirror_set_source(space, &bank, source);
    return 0;
}

int heapd_bank_close(heapd_space *space, uint32_t handle)
{
    /* Even if the daemon is gone, the caller may now free the source. */
    if (!space_check(space, SPACE_TO_READ) &&
        space->mirrors.slots[guest_block_slot(handle)].bank.handle == handle)
        mirror_forget(space, handle);
    return bank_call(space, (Heapd__BankCall){.action_case = HEAPD__BANK_CALL__ACTION_CLOSE_HANDLE,
                                              .close_handle = handle});
}

int heapd_space_banks(heapd_space *space, heapd_bank_info **banks, size_t *count)
{
    struct guest_block blocks[GUEST_MAX_BLOCKS];
    uint64_t sequence;
    int error = banks && count ? space_check(space, SPACE_TO_READ)
                               : fail_missing("the place for the banks");

    if (error)
        return error;

    heapd_bank_info *infos = calloc(GUEST_MAX_BLOCKS, sizeof(*infos));
    if (!infos)
        return fail_errno("list the banks");
    do {
        sequence = guest_read_begin(space->view.record);
        memcpy(blocks, space->view.record->copies[sequence & 1].blocks, sizeof(blocks));
    } while (!guest_read_holds(space->view.record, sequence));

    heapd_bank_info *info = infos;
    for (const struct guest_block *bank = blocks; bank < blocks + GUEST_MAX_BLOCKS; bank++) {
        uint64_t offset = space->page->extent_offset + (uint64_t)guest_offset(bank->backing);

        if (!bank->handle || space->page->profile != GUEST_CUSTOM)
            continue;
        *info = (heapd_bank_info){.handle = bank->handle,
                                  .flags = bank->mirror,
                                  .size = guest_block_size(bank),
                                  .offset = offset,
                                  .host = space->heap->base + offset};
        memcpy(info++->name, bank->name, sizeof(bank->name));
    }
    *banks = infos;
    *count = (size_t)(info - infos);
    return 0;
}

int heapd_remap(heapd_space *space, const heapd_edit *edits, size_t count)
{
    Heapd__Edit *list[GUEST_MAX_EDITS];
    Heapd__Remap remap = {.n_edits = count, .edits = list};

    if (count && !edits)
        return fail_missing("the edits");
    if (count > GUEST_MAX_EDITS)
        return fail(HEAPD_E_LIMIT, "%zu edits are above the limit of %d in one call", count,
                    GUEST_MAX_EDITS);

    Heapd__Edit *messages = calloc(count + 1, sizeof(*messages));
    if (!messages)
        return fail_errno("list the edits");
    for (size_t i = 0; i < count; i++) {
        Heapd__Edit *message = list[i] = &messages[i];

        heapd__edit__init(message);
        message->kind = (Heapd__EditKind)edits[i].kind;
        message->address = edits[i].address;
        message->size = edits[i].size;
        message->permissions = edits[i].permissions;
        message->bank = edits[i].bank;
        message->bank_offset = edits[i].bank_offset;
        message->label = bytes_of(edits[i].label);
    }

    int error = space_drive(space, REQUEST(REMAP), &remap, &remap.space, &(heapd_answer){0});
    free(messages);
    return error;
}
