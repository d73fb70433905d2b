/* Threads, ticks, and a memory block that a second space maps and keeps alive. */
#include "tests/support/guest.h"
#include "tests/sweep/script.h"

enum {
    STACK_TOP = 0x10000000,
    WINDOW = 0x10000000,
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE
};

static heapd_space *space, *other;
static heapd_answer answer;
static uint32_t tls, block, opened;

static void begin(void)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_OLD3DS, HEAPD_SPACE_OWNERLESS);

    space = space_create(client, "game", HEAPD_PROFILE_OLD3DS, 0);
    options.heap = "game";
    OK(heapd_space_create(peer, "applet", &options, &other));
}

/* Passes a call's result on, and keeps the value of its answer unless `kept` is NULL. */
static int answered(int error, uint32_t *kept)
{
    uint32_t value = error ? 0 : succeed(answer);

    if (!error && kept)
        *kept = value;
    return error;
}

static int start_thread(void)
{
    return answered(heapd_thread_start(space, STACK_TOP, &answer), &tls);
}

static int exit_thread(void)
{
    return answered(heapd_thread_exit(space, tls, &answer), NULL);
}

static int set_ticks(void)
{
    return heapd_set_ticks(other, 123456789);
}

static int create_block(void)
{
    return answered(heapd_memblock_create(space, 0, PAGE, READ_WRITE, READ_WRITE, false, &answer),
                    &block);
}

static int open_block(void)
{
    return answered(heapd_memblock_open(other, "game", block, &answer), &opened);
}

static int map_block(void)
{
    return answered(heapd_memblock_map(other, opened, WINDOW, READ_WRITE, &answer), NULL);
}

static int close_block(void)
{
    return answered(heapd_memblock_close(space, block, &answer), NULL);
}

static int end_first_space(void)
{
    heapd_space_close(space);
    return 0;
}

static int unmap_block(void)
{
    return answered(heapd_memblock_unmap(other, opened, WINDOW, &answer), NULL);
}

static int close_opened(void)
{
    return answered(heapd_memblock_close(other, opened, &answer), NULL);
}

SCRIPT(.begin = begin,
       STEPS(STEP(start_thread), STEP(set_ticks), STEP(create_block), STEP(open_block),
             STEP(map_block), STEP(exit_thread), STEP(close_block), STEP(end_first_space),
             STEP(unmap_block), STEP(close_opened)))
