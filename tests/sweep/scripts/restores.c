/* A checkpoint is restored by the owner, and then by a tool once there is no owner. */
#include "tests/support/guest.h"
#include "tests/sweep/script.h"

enum {
    EARLY = DATA + 16 * PAGE,
    LATE = DATA + 32 * PAGE
};

static heapd_space *space, *tool;
static heapd_checkpoint *early, *late;

static void begin(void)
{
    space = space_create(client, "game", HEAPD_PROFILE_OLD3DS, HEAPD_SPACE_KEEP);
    OK(heapd_space_attach(peer, "game", 0, &tool));
    OK(heapd_store32(space, alloc(space, EARLY, PAGE), 1));
    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &early));
    succeed(control(space, HEAPD_OP_FREE, EARLY, 0, PAGE, 0));
    OK(heapd_store32(space, alloc(space, LATE, 2 * PAGE), 2));
    OK(heapd_store32(space, DATA, 3));
    OK(heapd_checkpoint_save(space, early, FOR_EVER, &late));
}

static void end(void)
{
    heapd_checkpoint_free(early);
    heapd_checkpoint_free(late);
}

static int restore_as_owner(void)
{
    return heapd_checkpoint_restore(space, early, FOR_EVER);
}

static int leave_space(void)
{
    heapd_space_close(space);
    return 0;
}

static int restore_as_tool(void)
{
    return heapd_checkpoint_restore(tool, late, FOR_EVER);
}

SCRIPT(.begin = begin, .end = end,
       STEPS(STEP(restore_as_owner), STEP(leave_space), STEP(restore_as_tool)))
