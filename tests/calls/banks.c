/* The rows of mirrored banks, of access by bank, and of the frame point that does not block. */
#include "tests/calls/sweep.h"

static unsigned char ram[100];

static heapd_space *a_machine(void)
{
    return space_create(the_client(), "machine", HEAPD_PROFILE_CUSTOM, 0);
}

static heapd_bank a_mirror(heapd_space *space)
{
    heapd_bank bank;

    OK(heapd_bank_mirror(space, "ram", ram, sizeof(ram), 0, &bank));
    return bank;
}

ROW(heapd_bank_mirror)
{
    heapd_space *space = a_machine();
    heapd_bank bank;

    TRY(heapd_bank_mirror(NEEDED(space), NEEDED("ram"), ram, sizeof(ram), 0, NEEDED(&bank)));
}

ROW(heapd_bank_move)
{
    heapd_space *space = a_machine();
    heapd_bank bank = a_mirror(space);

    TRY(heapd_bank_move(NEEDED(space), bank.handle, ram));
}

ROW(heapd_space_banks)
{
    heapd_space *space = a_machine();
    heapd_bank_info *banks = NULL;
    size_t count;

    TRY(heapd_space_banks(NEEDED(space), NEEDED(&banks), NEEDED(&count)));
    free(banks);
}

ROW(heapd_bank_read)
{
    heapd_space *space = a_machine();
    heapd_bank bank = a_mirror(space);
    uint32_t word;

    TRY(heapd_bank_read(NEEDED(space), bank.handle, 0, NEEDED(&word), sizeof(word)));
}

ROW(heapd_bank_write)
{
    heapd_space *space = a_machine();
    heapd_bank bank = a_mirror(space);

    TRY(heapd_bank_write(NEEDED(space), bank.handle, 0, NEEDED("data"), 4));
}

ROW(heapd_find_touched)
{
    heapd_space *space = a_machine();
    heapd_bank bank = a_mirror(space);
    uint64_t skipped;
    uint64_t length;

    TRY(heapd_find_touched(NEEDED(space), NEEDED(bank.host), bank.size, NEEDED(&skipped),
                           NEEDED(&length)));
}

ROW(heapd_readable_table)
{
    heapd_space *space = a_machine();
    uint8_t **table;

    TRY(heapd_readable_table(NEEDED(space), NEEDED(&table)));
}

ROW(heapd_frame_poll)
{
    heapd_space *space = a_machine();
    bool hold;

    TRY(heapd_frame_poll(NEEDED(space), 0, NEEDED(&hold)));
}

ROW(heapd_take_writes)
{
    heapd_space *space = a_machine();

    OK(heapd_bank_write(space, a_mirror(space).handle, 0, "data", 4));
    TRY(heapd_take_writes(NEEDED(space)));
}

ROW(heapd_announce)
{
    heapd_space *space = a_machine();

    TRY(heapd_announce(NEEDED(space), HEAPD_EVENT_RESET));
}

static int unless_unsupported(int error)
{
    return error == HEAPD_E_UNSUPPORTED ? 0 : error;
}

ROW(heapd_track_writes)
{
    heapd_space *space = a_machine();

    TRY(unless_unsupported(heapd_track_writes(NEEDED(space))));
}

ROW(heapd_checkpoint_identity)
{
    heapd_checkpoint *checkpoint;

    OK(heapd_checkpoint_save(a_machine(), NULL, FOR_EVER, &checkpoint));
    TRY_LOCAL(heapd_checkpoint_identity(NEEDED(checkpoint)) ? 0 : heapd_last_error());
    heapd_checkpoint_free(checkpoint);
}
