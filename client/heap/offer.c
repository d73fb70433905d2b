/* Holds that pass from one client to another: offers, and holds of what was handed over. */
#include "client/heap/block.h"

heapd_ref heapd_offer(heapd_heap *heap, void *block)
{
    uint64_t offset = 0;
    heapd_block offered;

    if (heap_check(heap, false) || block_offset_of(heap, block, &offset))
        return 0;

    Heapd__Target target = target_at(heap, offset);
    return block_call(heap, REQUEST(OFFER), &target, &offered) ? 0 : offered.ref;
}

int heapd_claim(heapd_heap *heap, heapd_ref ref, void **block, size_t *size)
{
    Heapd__Target target = {.heap = handle_or_none(heap), .ref = ref};

    return block_hold(heap, REQUEST(CLAIM), &target, NULL, block, size);
}

int heapd_hold_at(heapd_heap *heap, const void *block, heapd_ref *ref, size_t *size)
{
    uint64_t offset = 0;
    int error = ref ? heap_check(heap, false) : fail_missing("the place for the ref");

    if (error || (error = block_offset_of(heap, block, &offset)))
        return error;

    Heapd__Target target = target_at(heap, offset);
    return block_hold(heap, REQUEST(HOLD), &target, ref, NULL, size);
}

int heapd_release_soon(heapd_heap *heap, heapd_ref ref)
{
    Heapd__Target target = {.heap = handle_or_none(heap), .ref = ref};

    return heap ? client_begin(heap->client, REQUEST(RELEASE), &target) : fail_missing("the heap");
}

int heapd_leave_offers(heapd_heap *heap)
{
    if (!heap)
        return fail_missing("the heap");
    return client_ask(heap->client, REQUEST(LEAVE_OFFERS), &(Heapd__Handle){.heap = heap->handle});
}
