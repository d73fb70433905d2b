/* Requests for leases. */
#include "daemon/requests/table.h"

#include "daemon/model/lease/grant.h"
#include "daemon/model/lease/recall.h"

#include <inttypes.h>

enum {
    MAX_GRAINS = LEASE_MAX_REQUEST / HEAP_GRAIN + 2
};

bool handle_map_lease(struct request *request)
{
    struct attachment *attachment = request->attachment;

    if (attachment->lease && attachment->lease->is_lost)
        return refuse(HEAPD__ERROR__UNSUPPORTED, "the lease was lost; open the heap again");
    return (attachment->lease || lease_new(attachment)) &&
           answer_descriptor(request, kept_file_share(&attachment->lease->file, false));
}

static bool slot_size_is_valid(uint64_t size)
{
    return (size >= HEAP_MIN_BLOCK && size <= LEASE_MAX_REQUEST &&
            size_for_request(size - HEAP_HEADER, false) == size) ||
           refuse(HEAPD__ERROR__INVALID,
                  "%" PRIu64 " is not the size of a block that can be leased", size);
}

static bool span_order_is_valid(const struct span_order *order)
{
    if (order->grains > MAX_GRAINS || order->spare > MAX_GRAINS)
        return refuse(HEAPD__ERROR__LIMIT,
                      "at most %d grains, and as many spare, are leased at once", MAX_GRAINS);
    return (order->alignment <= HEAP_MAX_ALIGNMENT &&
            !(order->alignment & (order->alignment - 1))) ||
           refuse(HEAPD__ERROR__INVALID, "an alignment must be a power of two up to 2 MiB");
}

bool handle_lease(struct request *request)
{
    const Heapd__Lease *wanted = request->message.lease;
    const struct hosted_heap *hosted = request->attachment->hosted;
    struct lease *lease = request->attachment->lease;
    struct span_order order = {wanted->grains, wanted->spare_grains, wanted->first_grain,
                               wanted->alignment};

    if (order.grains ? !span_order_is_valid(&order) : !slot_size_is_valid(wanted->block_size))
        return false;
    if (!lease || hosted->heap.header->debug)
        return refuse(HEAPD__ERROR__UNSUPPORTED,
                      "leases need map_lease first, and no debug heap has any");
    /* An old library is granted nothing that it would misuse, and carries on by request. */
    if (!lease->grains || lease->is_lost || (hosted->kept->common && !wanted->shared))
        return true;
    if (!lease_recall_classes(lease, wanted->idle_classes))
        return false;
    if (order.grains)
        return lease_grant_span(lease, &order, &request->answer.grant);
    return wanted->block_size > SIZE_CLASS_MAX ||
           lease_grant_runs(lease, (uint32_t)wanted->block_size, wanted->count,
                            &request->answer.grant);
}
