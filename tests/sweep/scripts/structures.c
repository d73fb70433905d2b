/* A common heap gets a root, which is protected, and a guest who leaves blocks behind. */
#include "tests/sweep/script.h"

static heapd_heap *heap, *guests;
static void *root, *left;

static int create(void)
{
    return heapd_open(client, "script", HEAPD_CREATE | HEAPD_COMMON, NULL, &heap);
}

static int allocate(void)
{
    return RESULT_OF(root = heapd_malloc(heap, 100));
}

static int publish_first(void)
{
    return RESULT_OF(heapd_publish_if(heap, "root", root, 0));
}

static int protect(void)
{
    return heapd_protect(heap, root, HEAPD_PERM_READ);
}

static int query(void)
{
    heapd_block block;

    return heapd_query(heap, (char *)root + 1, &block);
}

static int unprotect(void)
{
    return heapd_protect(heap, root, HEAPD_PERM_READ | HEAPD_PERM_WRITE);
}

static int visit(void)
{
    return heapd_open(peer, "script", 0, NULL, &guests);
}

static int leave_a_block(void)
{
    return RESULT_OF(left = heapd_malloc(guests, 100));
}

SCRIPT(STEPS(STEP(create), STEP(allocate), STEP(publish_first), STEP(protect), STEP(query),
             STEP(unprotect), STEP(visit), STEP(leave_a_block)))
