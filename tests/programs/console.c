/* console CPU big|little running|idle: a made-up emulator that keeps its own memory, in the space
 * "c". Its work RAM is seen twice from address 0, its ROM is at 0x8000, and its save RAM is not
 * mapped. While it runs, it adds 1 to the first two bytes of its work RAM in each frame. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/fixture.h"
#include "util/arithmetic.h"

static uint8_t work_ram[0x600], save_ram[0x2000], rom[0x1000] = "title";

int main(int argc, char **argv)
{
    heapd_identity identity = {.system = "toy", .emulator = "console", .content = "crc32:1234"};
    heapd_space_options options = {
        .struct_size = sizeof options, .profile = HEAPD_PROFILE_CUSTOM, .identity = &identity};
    const uint32_t writable = HEAPD_PERM_READ | HEAPD_PERM_WRITE;
    heapd_bank banks[3];
    heapd_space *space;

    if (argc != 4)
        return 2;
    snprintf(identity.cpu, sizeof identity.cpu, "%s", argv[1]);
    identity.byte_order = strcmp(argv[2], "big") ? HEAPD_LITTLE_ENDIAN : HEAPD_BIG_ENDIAN;
    OK(heapd_space_create(client_new(), "c", &options, &space));
    OK(heapd_bank_mirror(space, "wram", work_ram, sizeof work_ram, 0, &banks[0]));
    OK(heapd_bank_mirror(space, "sram", save_ram, sizeof save_ram, 0, &banks[1]));
    OK(heapd_bank_mirror(space, "rom", rom, sizeof rom, HEAPD_BANK_CONSTANT, &banks[2]));
    const heapd_edit edits[] = {
        {HEAPD_EDIT_MAP, 0, sizeof work_ram, writable, banks[0].handle, 0, NULL},
        {HEAPD_EDIT_MAP, 0x800, sizeof work_ram, writable, banks[0].handle, 0, NULL},
        {HEAPD_EDIT_MAP, 0x8000, sizeof rom, HEAPD_PERM_READ, banks[2].handle, 0, NULL},
    };
    OK(heapd_remap(space, edits, COUNT_OF(edits)));
    OK(heapd_frame(space));
    puts("ready");
    fflush(stdout);
    for (const bool runs = !strcmp(argv[3], "running");; usleep(1000)) {
        work_ram[0] += runs;
        work_ram[1] += runs;
        if (runs)
            OK(heapd_frame(space));
    }
}
