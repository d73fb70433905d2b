/* Reading and writing a block's payload over the socket, for clients that map nothing. */
#include "daemon/blocks.h"

#include "daemon/request.h"

#include <inttypes.h>
#include <unistd.h>

/* Finds where in the heap a range of a block's payload lies. */
static bool range_find(struct attachment *attachment, uint64_t ref, uint64_t offset,
                       uint64_t length, uint64_t *position)
{
    const struct block *block = target_find_to_read(attachment, (struct target){.ref = ref});

    if (!block)
        return false;
    if (offset > block->requested || length > block->requested - offset)
        return refuse(HEAPD__ERROR__RANGE,
                      "%" PRIu64 " bytes at offset %" PRIu64 " lie outside a block of %u bytes",
                      length, offset, block->requested);
    if (!request_admit_transfer(length))
        return false;
    *position = heap_payload_offset(&attachment->region->heap, block) + offset;
    return true;
}

bool handle_read(struct request *request, const Heapd__Read *read)
{
    struct attachment *attachment = attachment_find(request, read->heap, ACCESS_READ);
    Heapd__Data answer = HEAPD__DATA__INIT;
    uint64_t position = 0;

    if (!attachment || !range_find(attachment, read->ref, read->offset, read->length, &position))
        return false;
    /* Only an adoption can have changed anything, and the reply is too large to keep. */
    state_commit();

    /* Reading through the mapping would make holes resident. */
    answer.data = (ProtobufCBinaryData){read->length, request_scratch()};
    if (pread(attachment->region->contents.descriptor, answer.data.data, read->length,
              (off_t)position) != (ssize_t)read->length)
        return refuse_errno("read the heap");
    return request_answer(request, HEAPD__REPLY__BODY_DATA, &answer.base);
}

bool handle_write(struct request *request, const Heapd__Write *write)
{
    struct attachment *attachment = attachment_find(request, write->heap, ACCESS_WRITE);
    uint64_t position = 0;

    if (!attachment ||
        !range_find(attachment, write->ref, write->offset, write->data.len, &position))
        return false;
    if (write->data.len)
        memcpy(attachment->region->contents.base + position, write->data.data, write->data.len);
    return true;
}
