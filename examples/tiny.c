/* An emulator that keeps its own kernel and page table, on the `custom` profile. heapd supplies its
 * RAM and hears what is mapped where, so that tools see what the guest sees. When no daemon answers
 * it carries on with private memory.
 *
 *     tiny [FRAMES]
 */
#include <heapd.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RAM_SIZE = 0x10000,
    FRAME_US = 16667,
};

/* The machine: a guest address is a 16-bit segment and an offset in RAM. */
static uint32_t *ram;
static uint32_t *segments[0x10000];
static heapd_space *space; /* NULL without a daemon */
static heapd_bank bank;

/* Its program counts frames in RAM, and reads the count back through a mirror. */
static const struct instruction {
    enum {
        MAP,
        INCREMENT,
        PRINT,
        NEXT_FRAME_AT
    } opcode;
    uint32_t operand;
} program[] = {
    {MAP, 0x20000000},   {MAP, 0xa0000000},  {INCREMENT, 0x20000010},
    {PRINT, 0xa0000010}, {NEXT_FRAME_AT, 2},
};

static heapd_client *memory_init(void)
{
    heapd_space_options options = {
        .struct_size = sizeof options,
        .profile = HEAPD_PROFILE_CUSTOM,
        .flags = HEAPD_SPACE_UNIQUE,
    };
    heapd_client *client = NULL;
    static uint32_t private_ram[RAM_SIZE / sizeof *ram];

    if (heapd_connect(NULL, NULL, &client) == 0 &&
        heapd_space_create(client, "tiny", &options, &space) == 0 &&
        heapd_bank_create(space, "ram", RAM_SIZE, &bank) == 0) {
        ram = bank.host;
    } else {
        warnx("using private memory: %s", heapd_last_message());
        space = NULL;
        ram = private_ram;
    }
    return client;
}

static void kernel_map(uint32_t address)
{
    heapd_edit edit = {
        .kind = HEAPD_EDIT_MAP,
        .address = address,
        .size = RAM_SIZE,
        .permissions = HEAPD_PERM_READ | HEAPD_PERM_WRITE,
        .bank = bank.handle,
    };

    segments[address / RAM_SIZE] = ram;
    if (space && heapd_remap(space, &edit, 1) < 0)
        warnx("tools will not see 0x%08x: %s", address, heapd_last_message());
}

static uint32_t *word_at(uint32_t address)
{
    return &segments[address / RAM_SIZE][address % RAM_SIZE / sizeof *ram];
}

/* Returns where the next frame starts. */
static uint32_t run_frame(uint32_t pc)
{
    for (;; pc++) {
        uint32_t operand = program[pc].operand;

        switch (program[pc].opcode) {
        case MAP:
            kernel_map(operand);
            break;
        case INCREMENT:
            ++*word_at(operand);
            break;
        case PRINT:
            printf("count %u\n", *word_at(operand));
            break;
        case NEXT_FRAME_AT:
            return operand;
        }
    }
}

int main(int argc, char **argv)
{
    heapd_client *client = memory_init();
    uint32_t pc = 0;

    setlinebuf(stdout);
    for (uint64_t left = argc > 1 ? strtoull(argv[1], NULL, 0) : UINT64_MAX; left > 0; left--) {
        pc = run_frame(pc);
        if (space)
            heapd_frame(space);
        usleep(FRAME_US);
    }
    heapd_disconnect(client);
    return 0;
}
