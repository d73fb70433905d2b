/* A client's life, and a heap's. */
#include <unistd.h>

#include "tests/sweep/script.h"

static heapd_client *newcomer;
static heapd_heap *heap, *view;

static int connect_newcomer(void)
{
    return heapd_connect(NULL, NULL, &newcomer);
}

static int create_heap(void)
{
    return heapd_open(newcomer, "script", HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_PERSISTENT, NULL,
                      &heap);
}

static int open_for_reading(void)
{
    return heapd_open(client, "script", HEAPD_READ_ONLY, NULL, &view);
}

static int allocate(void)
{
    return RESULT_OF(heapd_malloc(heap, 1));
}

static int change_mode(void)
{
    return heapd_chmod(client, "script", 0640);
}

/* Only root can count on having another group to give it to. */
static int change_group(void)
{
    return heapd_chgrp(client, "script", getegid() + (geteuid() == 0));
}

static int list_all(void)
{
    heapd_listing *listing = NULL;
    int error = heapd_list(client, &listing);

    REQUIRE(error || listing->heap_count == 1);
    free(listing);
    return error;
}

static int snapshot(void)
{
    static heapd_snapshot_block blocks[4096];
    heapd_snapshot_summary summary;
    int error = heapd_snapshot(view, &summary, blocks, COUNT_OF(blocks));

    REQUIRE(error || summary.live_blocks == 1);
    return error;
}

static int validate(void)
{
    return heapd_validate(view);
}

static int close_heap(void)
{
    heapd_close(heap);
    return 0;
}

static int destroy_heap(void)
{
    return heapd_destroy(client, "script");
}

static int disconnect_newcomer(void)
{
    heapd_disconnect(newcomer);
    return 0;
}

SCRIPT(STEPS(STEP(connect_newcomer), STEP(create_heap), STEP(open_for_reading), STEP(allocate),
             STEP(change_mode), STEP(change_group), STEP(list_all), STEP(snapshot), STEP(validate),
             STEP(close_heap), STEP(destroy_heap), STEP(disconnect_newcomer)))
