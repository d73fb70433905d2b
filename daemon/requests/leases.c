/* Requests for leases. */
#include "daemon/requests/table.h"

#include "daemon/model/lease/grant.h"

#include <inttypes.h>

bool handle_map_lease(struct request *request)
{
    struct attachment *attachment = request->attachment;

    return (attachment->lease || lease_new(attachment)) &&
           answer_descriptor(request, kept_file_share(&attachment->lease->file, false));
}

static bool slot_size_is_valid(uint64_t size)
{
    return (size >= HEAP_MIN_BLOCK && size <= LEASE_MAX_BLOCK &&
            size_for_request(size - HEAP_HEADER, false) == size) ||
           refuse(HEAPD__ERROR__INVALID,
                  "%" PRIu64 " is not the size of a block that can be leased", size);
}

bool handle_lease(struct request *request)
{
    const Heapd__Lease *wanted = request->message.lease;
    const struct attachment *attachment = request->attachment;

    if (!slot_size_is_valid(wanted->block_size))
        return false;
    if (!attachment->lease || attachment->hosted->heap.header->debug)
        return refuse(HEAPD__ERROR__UNSUPPORTED,
                      "leases need map_lease first, and no debug heap has any");
    lease_grant(attachment->lease, (uint32_t)wanted->block_size, wanted->count,
                &request->answer.grant);
    return true;
}
