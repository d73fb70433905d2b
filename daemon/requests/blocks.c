/* Requests on blocks. Reading and writing them is for clients that map nothing. */
#include "daemon/requests/table.h"

#include "daemon/model/allocation.h"
#include "daemon/model/hold.h"

#include <inttypes.h>
#include <unistd.h>

bool handle_allocate(struct request *request)
{
    const Heapd__Allocate *allocate = request->message.allocate;
    struct heap_request wanted = {.size = allocate->size,
                                  .alignment = allocate->alignment,
                                  .flags = allocate->share ? BLOCK_SHARED : 0,
                                  .zero = allocate->zero};

    return answer_block(request, block_new(request->attachment, &wanted));
}

/* Readies the answer for so many items. */
static bool batch_begin(Heapd__Batch *answer, size_t count)
{
    if (count > MAX_BATCH)
        return refuse(HEAPD__ERROR__LIMIT, "a batch of %zu items is above the limit of %d", count,
                      MAX_BATCH);
    answer->errors = (ProtobufCBinaryData){count, answer_memory(count)};
    answer->refs = answer_memory(count * sizeof(*answer->refs));
    return true;
}

bool handle_allocate_batch(struct request *request)
{
    const Heapd__AllocateBatch *batch = request->message.allocate_batch;
    Heapd__Batch *answer = &request->answer.batch;
    struct heap_request wanted = {.flags = batch->share ? BLOCK_SHARED : 0, .zero = batch->zero};
    uint64_t smallest_refused = UINT64_MAX;
    Heapd__Error shortage = HEAPD__ERROR__OK;

    if (!batch_begin(answer, batch->n_sizes))
        return false;
    for (size_t i = 0; i < batch->n_sizes; i++) {
        wanted.size = batch->sizes[i];

        /* Making room can be slow, so it is not tried again for what cannot fit either. */
        bool hopeless = wanted.size >= smallest_refused && wanted.size <= HEAP_MAX_REQUEST;
        const struct block *block = hopeless ? NULL : block_new(request->attachment, &wanted);
        Heapd__Error error = block ? HEAPD__ERROR__OK : hopeless ? shortage : refusal.error;
        answer->refs[answer->n_refs++] = block ? block_ref(block) : 0;
        answer->errors.data[i] = (uint8_t)error;
        if (!hopeless && (error == HEAPD__ERROR__QUOTA || error == HEAPD__ERROR__HEAP_FULL)) {
            smallest_refused = wanted.size;
            shortage = error;
        }
    }
    return true;
}

bool handle_free(struct request *request)
{
    return target_free(request->attachment, TARGET_OF(request->message.free));
}

bool handle_free_batch(struct request *request)
{
    const Heapd__FreeBatch *batch = request->message.free_batch;

    if (!batch_begin(&request->answer.batch, batch->n_refs))
        return false;
    for (size_t i = 0; i < batch->n_refs; i++)
        request->answer.batch.errors.data[i] =
            target_free(request->attachment, (struct target){.ref = batch->refs[i]})
                ? HEAPD__ERROR__OK
                : (uint8_t)refusal.error;
    return true;
}

bool handle_reallocate(struct request *request)
{
    const Heapd__Reallocate *reallocate = request->message.reallocate;
    struct attachment *attachment = request->attachment;
    struct block *block = target_find_to_resize(attachment, TARGET_OF(reallocate));

    if (!block)
        return false;
    if (reallocate->size > 0)
        return answer_block(
            request, block_reallocate(attachment, block, reallocate->size, reallocate->in_place));
    block_free(attachment->hosted, block);
    return true;
}

bool handle_share(struct request *request)
{
    struct block *block = target_find(request->attachment, TARGET_OF(request->message.share));

    if (block)
        heap_set_flags(&request->attachment->hosted->heap, block, block->flags | BLOCK_SHARED);
    return answer_block(request, block);
}

bool handle_query(struct request *request)
{
    return answer_block(
        request, target_find_to_read(request->attachment, TARGET_OF(request->message.query)));
}

bool handle_hold(struct request *request)
{
    struct block *block = target_find(request->attachment, TARGET_OF(request->message.hold));

    return block && answer_block(request, block_hold(request->attachment, block));
}

bool handle_release(struct request *request)
{
    uint64_t ref = request->message.release->ref;
    const struct block *block = heap_find(&request->attachment->hosted->heap, ref);
    struct hold *hold = block ? hold_find(request->attachment, block) : NULL;

    if (!hold)
        return refuse(HEAPD__ERROR__NOT_HELD, "this client has no hold on ref 0x%016" PRIx64, ref);
    hold_release(hold);
    return true;
}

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
    if (!transfer_is_admissible(length))
        return false;
    *position = heap_payload_offset(&attachment->hosted->heap, block) + offset;
    return true;
}

bool handle_read(struct request *request)
{
    const Heapd__Read *read = request->message.read;
    ProtobufCBinaryData *data = &request->answer.data.data;
    uint64_t position = 0;

    if (!range_find(request->attachment, read->ref, read->offset, read->length, &position))
        return false;

    /* Reading through the mapping would make holes resident. */
    *data = (ProtobufCBinaryData){read->length, answer_memory(read->length)};
    return pread(request->attachment->hosted->contents.descriptor, data->data, data->len,
                 (off_t)position) == (ssize_t)data->len ||
           refuse_errno("read the heap");
}

bool handle_write(struct request *request)
{
    const Heapd__Write *write = request->message.write;
    uint64_t position = 0;

    if (!range_find(request->attachment, write->ref, write->offset, write->data.len, &position))
        return false;
    if (write->data.len)
        memcpy(request->attachment->hosted->contents.base + position, write->data.data,
               write->data.len);
    return true;
}
