/* Blocks by pointer, which come from a lease unless a fault keeps the client from having one. */
#include "tests/sweep/script.h"

enum {
    QUOTA = 2 << 20,
    SMALL = 100,
    /* So much that the next large block fits only if the daemon trims this one. */
    MOST = QUOTA - (100 << 10),
    SHRUNK = 20000,
    LARGE = 300000,
};

static heapd_heap *heap;
static void *small, *shrunk, *large;

static void begin(void)
{
    heapd_disconnect(client);
    client = client_with_quota(QUOTA);
    heap = must_open(client, "script", 0);
}

static int block_keep(void **place, void *block, size_t old_size, size_t size)
{
    if (!block)
        return heapd_last_error();
    if (old_size)
        pattern_expect(block, old_size, 1);
    pattern_write(block, size, 1);
    *place = block;
    return 0;
}

static int allocate_most(void)
{
    return block_keep(&shrunk, heapd_malloc(heap, MOST), 0, SHRUNK);
}

static int shrink(void)
{
    void *block = heapd_realloc(heap, shrunk, SHRUNK);

    return block_keep(&shrunk, block, SHRUNK, SHRUNK);
}

static int allocate_large(void)
{
    void *block = heapd_malloc(heap, LARGE);

    /* Only a leased block is trimmed, and after a fault the library may have had no lease. */
    if (!block && heapd_last_error() == HEAPD_E_QUOTA) {
        pattern_expect(shrunk, SHRUNK, 1);
        OK(heapd_free(heap, shrunk));
        shrunk = pattern_new(heap, SHRUNK, 1);
        block = heapd_malloc(heap, LARGE);
    }
    return block_keep(&large, block, 0, LARGE);
}

static int allocate_small(void)
{
    return block_keep(&small, heapd_malloc(heap, SMALL), 0, SMALL);
}

static int grow(void)
{
    return block_keep(&small, heapd_realloc(heap, small, 2 * SMALL), SMALL, 2 * SMALL);
}

static int share(void)
{
    return RESULT_OF(heapd_share(heap, small));
}

static int trim(void)
{
    return heapd_trim(heap);
}

static int free_shrunk(void)
{
    pattern_expect(shrunk, SHRUNK, 1);
    return heapd_free(heap, shrunk);
}

static int close_heap(void)
{
    heapd_close(heap);
    return 0;
}

SCRIPT(.begin = begin,
       STEPS(STEP(allocate_most), STEP(shrink), STEP(allocate_large), STEP(allocate_small),
             STEP(grow), STEP(share), STEP(trim), STEP(free_shrunk), STEP(close_heap)))
