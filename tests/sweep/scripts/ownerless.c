/* A space with no owner is driven by a tool, adopted, left and destroyed. */
#include "tests/support/guest.h"
#include "tests/sweep/script.h"

static heapd_space *space, *tool;

static void begin(void)
{
    tool = space_create(peer, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
}

static int query_as_driver(void)
{
    heapd_region region;

    return heapd_query_memory(tool, TEXT, &region);
}

static int get_commit(void)
{
    uint64_t limit;
    uint64_t used;

    return heapd_get_commit(tool, &limit, &used);
}

static int adopt_space(void)
{
    return heapd_space_adopt(client, "game", &space);
}

static int destroy_space(void)
{
    return heapd_space_destroy(client, "game");
}

static int close_space(void)
{
    heapd_space_close(space);
    return 0;
}

SCRIPT(.begin = begin, STEPS(STEP(query_as_driver), STEP(get_commit), STEP(adopt_space),
                             STEP(close_space), STEP(destroy_space)))
