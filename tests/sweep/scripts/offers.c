/* A block is offered twice, and claimed once before its sender closes the heap and once after. */
#include "tests/sweep/script.h"

static heapd_heap *heap, *view;
static void *block;
static heapd_ref ref;

static void begin(void)
{
    heap = must_open(client, "script", 0);
    view = must_open(peer, "script", HEAPD_READ_ONLY);
    block = must_malloc(heap, 100);
}

static int offer(void)
{
    return RESULT_OF(ref = heapd_offer(heap, block));
}

static int claim(void)
{
    return heapd_claim(view, ref, NULL, NULL);
}

static int release(void)
{
    return heapd_release(view, ref);
}

static int leave(void)
{
    return heapd_leave_offers(heap);
}

static int close_heap(void)
{
    heapd_close(heap);
    return 0;
}

SCRIPT(.begin = begin, STEPS(STEP(offer), STEP(offer), STEP(claim), STEP(release), STEP(leave),
                             STEP(close_heap), STEP(claim), STEP(release)))
