/* A second space of a heap gets a mirrored bank, a tool writes to it, and a checkpoint of it is
 * restored into a third. */
#include "tests/support/guest.h"
#include "tests/sweep/script.h"

enum {
    ADDRESS = 0xff80,
    VALUE = 42
};

static heapd_space *space, *tool, *third;
static heapd_checkpoint *checkpoint;
static heapd_bank bank;
static unsigned char ram[127];

static void begin(void)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, 0);

    memset(ram, 0, sizeof(ram));
    checkpoint = NULL;
    options.budget = 1 << 20;
    OK(heapd_space_create(client, "first", &options, &space));
    options.heap = "first";
    OK(heapd_space_create(client, "second", &options, &space));
    options.flags = HEAPD_SPACE_OWNERLESS;
    OK(heapd_space_create(client, "third", &options, &third));
    OK(heapd_space_attach(peer, "second", 0, &tool));
}

static void end(void)
{
    heapd_checkpoint_free(checkpoint);
}

static int mirror_ram(void)
{
    return heapd_bank_mirror(space, "ram", ram, sizeof(ram), 0, &bank);
}

static int map_ram(void)
{
    return heapd_remap(
        space, &(heapd_edit){HEAPD_EDIT_MAP, ADDRESS, sizeof(ram), 3, bank.handle, 0, NULL}, 1);
}

static int write_as_tool(void)
{
    return heapd_store8(tool, ADDRESS + 1, VALUE);
}

static int save_as_owner(void)
{
    int error = heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint);

    REQUIRE(error || ram[1] == VALUE);
    return error;
}

static int restore_elsewhere(void)
{
    return heapd_checkpoint_restore(third, checkpoint, FOR_EVER);
}

SCRIPT(.begin = begin, .end = end,
       STEPS(STEP(mirror_ram), STEP(map_ram), STEP(write_as_tool), STEP(save_as_owner),
             STEP(restore_elsewhere)))
