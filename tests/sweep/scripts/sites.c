/* A debug heap gets a site, and then ends with it. */
#include "tests/sweep/script.h"

static uint32_t handle;

static void begin(void)
{
    Heapd__Open open = {.name = bytes_of("script"), .create = true, .debug = true};
    const Heapd__Opened *opened = NULL;

    OK(script_request(client, HEAPD__REQUEST__BODY_OPEN, &open, HEAPD__REPLY__BODY_OPENED,
                      &opened));
    handle = opened->heap;
}

static int add_site(void)
{
    Heapd__AddSite site = {.heap = handle, .file = bytes_of("/program"), .address = 1};
    const Heapd__Sites *answer = NULL;
    int error = script_request(client, HEAPD__REQUEST__BODY_ADD_SITE, &site,
                               HEAPD__REPLY__BODY_SITES, &answer);

    REQUIRE(error || answer->sites[0]->number == 1);
    return error;
}

static int close_heap(void)
{
    return script_request(client, HEAPD__REQUEST__BODY_CLOSE, &(Heapd__Handle){.heap = handle},
                          HEAPD__REPLY__BODY__NOT_SET, NULL);
}

SCRIPT(.begin = begin, STEPS(STEP(add_site), STEP(add_site), STEP(close_heap)))
