/* A saved heap is loaded, and the making of another heap is taken back. */
#include "tests/sweep/script.h"

static uint32_t unwanted;

static int load(void)
{
    heapd_heap *heap;

    return heapd_load_heap(client, "script", TEST_SOURCE_DIR "/tests/client/version1.heap", NULL,
                           &heap);
}

static int create(void)
{
    Heapd__Open open = {.name = bytes_of("unwanted"), .create = true, .persistent = true};
    const Heapd__Opened *opened = NULL;
    int error = script_request(client, HEAPD__REQUEST__BODY_OPEN, &open, HEAPD__REPLY__BODY_OPENED,
                               &opened);

    if (!error)
        unwanted = opened->heap;
    return error;
}

static int abandon(void)
{
    return script_request(client, HEAPD__REQUEST__BODY_ABANDON, &(Heapd__Handle){.heap = unwanted},
                          HEAPD__REPLY__BODY__NOT_SET, NULL);
}

SCRIPT(STEPS(STEP(load), STEP(create), STEP(abandon)))
