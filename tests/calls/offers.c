/* The rows of offers. */
#include "tests/calls/sweep.h"

ROW(heapd_offer)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);

    TRY(RESULT_OF(heapd_offer(NEEDED(heap), block)));
}

ROW(heapd_claim)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = heapd_offer(heap, must_malloc(heap, 64));

    TRY(heapd_claim(NEEDED(heap), ref, NULL, NULL));
}

ROW(heapd_hold_at)
{
    heapd_heap *heap = the_heap();
    void *block = must_malloc(heap, 64);
    heapd_ref ref = heapd_share(heap, block);

    TRY(heapd_hold_at(NEEDED(heap), block, NEEDED(&ref), NULL));
}

ROW(heapd_release_soon)
{
    heapd_heap *heap = the_heap();
    heapd_ref ref = heapd_offer(heap, must_malloc(heap, 64));

    TRY(heapd_release_soon(NEEDED(heap), ref));
}

ROW(heapd_leave_offers)
{
    heapd_heap *heap = the_heap();

    TRY(heapd_leave_offers(NEEDED(heap)));
}
