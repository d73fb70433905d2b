/* Holds are counted, and keep a block that has been freed. */
#include "tests/sweep/script.h"

static heapd_heap *heap, *view;
static heapd_ref ref;
static bool is_freed;

static void begin(void)
{
    heap = must_open(client, "script", 0);
    view = must_open(peer, "script", HEAPD_READ_ONLY);
    ref = heapd_share(heap, must_malloc(heap, 100));
    is_freed = false;
}

/* Nothing shows the count, so this releases until it is refused, and then holds as often again. A
 * freed block would not survive that. */
static uint64_t holds_count(void)
{
    uint64_t count = 0;

    while (!is_freed && heapd_release(view, ref) == 0)
        count++;
    for (uint64_t i = 0; i < count; i++)
        OK(heapd_hold(view, ref, NULL, NULL));
    return count;
}

static int hold(void)
{
    return heapd_hold(view, ref, NULL, NULL);
}

static int release(void)
{
    return heapd_release(view, ref);
}

static int free_block(void)
{
    int error = heapd_ref_free(heap, ref);

    is_freed = !error;
    return error;
}

SCRIPT(.begin = begin, .digest = holds_count,
       STEPS(STEP(hold), STEP(hold), STEP(hold), STEP(release), STEP(free_block), STEP(release),
             STEP(release)))
