/* The banks of custom spaces, and the edits that map them. */
#include "tests/support/guest.h"
#include "tests/sweep/script.h"

enum {
    SIZE = 4 * PAGE,
    MIRROR = 0x80000000,
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE
};

static heapd_space *space, *other;
static heapd_bank ram, opened;

static void begin(void)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, 0);

    space = space_create(client, "cpu", HEAPD_PROFILE_CUSTOM, 0);
    options.heap = "cpu";
    OK(heapd_space_create(peer, "dsp", &options, &other));
}

static int create_bank(void)
{
    return heapd_bank_create(space, "ram", SIZE, &ram);
}

static int map_twice(void)
{
    const heapd_edit edits[] = {
        {.kind = HEAPD_EDIT_MAP, .size = SIZE, .permissions = READ_WRITE, .bank = ram.handle},
        {.kind = HEAPD_EDIT_MAP,
         .address = MIRROR,
         .size = SIZE,
         .permissions = READ_WRITE,
         .bank = ram.handle,
         .label = "mirror"},
        {.kind = HEAPD_EDIT_PROTECT, .size = PAGE, .permissions = HEAPD_PERM_READ},
    };

    return heapd_remap(space, edits, COUNT_OF(edits));
}

static int store(void)
{
    return heapd_store32(space, MIRROR, 7);
}

static int open_bank(void)
{
    return heapd_bank_open(other, "cpu", "ram", &opened);
}

static int map_opened(void)
{
    heapd_edit edit = {.kind = HEAPD_EDIT_MAP,
                       .size = PAGE,
                       .permissions = HEAPD_PERM_READ,
                       .bank = opened.handle};

    return heapd_remap(other, &edit, 1);
}

static int unmap_all(void)
{
    heapd_edit edit = {.kind = HEAPD_EDIT_UNMAP, .size = (uint64_t)MIRROR + SIZE};

    return heapd_remap(space, &edit, 1);
}

static int close_bank(void)
{
    return heapd_bank_close(space, ram.handle);
}

static int close_opened(void)
{
    return heapd_bank_close(other, opened.handle);
}

SCRIPT(.begin = begin,
       STEPS(STEP(create_bank), STEP(map_twice), STEP(store), STEP(open_bank), STEP(map_opened),
             STEP(unmap_all), STEP(close_bank), STEP(close_opened)))
