/* A program that leaves blocks behind from four places, for the tests of sites. */
#include <heapd.h>

__attribute__((noinline)) static void leak_many(heapd_heap *heap)
{
    for (volatile int i = 0; i < 30; i++)
        heapd_share(heap, heapd_malloc(heap, 1000));
}

int main(void)
{
    heapd_client *client = NULL;
    heapd_heap *heap = NULL;
    heapd_block block;

    if (heapd_connect(NULL, NULL, &client) ||
        heapd_open(client, "leaky", HEAPD_CREATE, NULL, &heap))
        return 1;
    heapd_share(heap, heapd_calloc(heap, 2, 1000));
    leak_many(heap);

    void *grown = heapd_aligned_alloc(heap, 64, 8);
    heapd_share(heap, heapd_realloc(heap, grown, 300));
    heapd_ref_alloc(heap, 40, 0, false, &block);
    heapd_disconnect(client);
    return 0;
}
