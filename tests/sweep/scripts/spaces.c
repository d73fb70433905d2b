/* A space's life: it is made, used by its owner and a tool, and closed. */
#include "tests/support/guest.h"
#include "tests/sweep/script.h"

enum {
    ALLOCATED = DATA + 16 * PAGE,
    VALUE = 100
};

static heapd_space *space, *tool;

static int create_space(void)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_HLE, 0);

    return heapd_space_create(client, "game", &options, &space);
}

/* It comes after the changes of the map, since one that it cannot follow fails and yet stands. */
static int make_arena(void)
{
    uint8_t *arena;

    return heapd_arena(space, &arena);
}

static int page_control(uint32_t operation, uint32_t permissions)
{
    heapd_answer answer = {0};
    int error =
        heapd_control_memory(space, operation, ALLOCATED, 0, HEAPD_PAGE_SIZE, permissions, &answer);

    REQUIRE(answer.result == 0);
    return error;
}

static int allocate_page(void)
{
    return page_control(HEAPD_OP_ALLOC, HEAPD_PERM_READ | HEAPD_PERM_WRITE);
}

static int attach_tool(void)
{
    return heapd_space_attach(peer, "game", 0, &tool);
}

static int write_as_tool(void)
{
    return heapd_store32(tool, ALLOCATED, VALUE);
}

static int end_frame(void)
{
    return heapd_frame(space);
}

static int read_as_owner(void)
{
    uint32_t value;
    int error = heapd_load32(space, ALLOCATED, &value);

    REQUIRE(error || value == VALUE);
    return error;
}

static int free_page(void)
{
    return page_control(HEAPD_OP_FREE, 0);
}

static int close_space(void)
{
    heapd_space_close(space);
    return 0;
}

static int watch_space(void)
{
    heapd_watch *watch;

    return heapd_watch_space(tool, &watch);
}

SCRIPT(STEPS(STEP(create_space), STEP(allocate_page), STEP(attach_tool), STEP(watch_space),
             STEP(write_as_tool), STEP(end_frame), STEP(read_as_owner), STEP(free_page),
             STEP(make_arena), STEP(close_space)))
