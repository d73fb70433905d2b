/* Requests on blocks. Reading and writing them is for clients that map nothing. */
#include "daemon/requests/table.h"

#include "daemon/model/allocation.h"
#include "daemon/model/hold.h"
#include "daemon/model/name.h"
#include "daemon/state/effort.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    PERMISSION_READ = 1,
    PERMISSION_WRITE = 2
};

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
    if (!batch_is_admissible(count))
        return false;
    answer->errors = (ProtobufCBinaryData){count, answer_memory(count)};
    answer->refs = answer_memory(count * sizeof(*answer->refs));
    return true;
}

/* Takes back the blocks of a batch whose effort has paused, and returns false. */
static bool batch_cancel(struct heap *heap, const Heapd__Batch *answer)
{
    for (size_t i = answer->n_refs; i-- > 0;)
        if (answer->refs[i])
            heap_cancel(heap, heap_find(heap, answer->refs[i]));
    return false;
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
        if (!block && effort_is_paused())
            return batch_cancel(&request->attachment->hosted->heap, answer);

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
        return block_is_writable(block) &&
               answer_block(request, block_reallocate(attachment, block, reallocate->size,
                                                      reallocate->in_place));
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

/* As answer_block, with who pays for the block and the name that owns it. */
static bool answer_block_in_full(struct request *request, const struct block *block)
{
    if (!answer_block(request, block))
        return false;

    const struct attachment *owner = attachment_of(block);
    const struct name *name = name_of_block(request->attachment->hosted, block);
    request->answer.block.owner = owner ? attachment_client_id(owner) : 0;
    if (name)
        request->answer.block.name = name->kept->text;
    return true;
}

bool handle_query(struct request *request)
{
    return answer_block_in_full(
        request, target_find_to_read(request->attachment, TARGET_OF(request->message.query)));
}

bool handle_locate(struct request *request)
{
    struct block slot;
    const struct block *block =
        block_locate(request->attachment, request->message.locate->offset, &slot);

    if (!answer_block_in_full(request, block))
        return false;
    if (!block_is_open_to(block, request->client))
        request->answer.block.ref = 0;
    return true;
}

bool handle_protect(struct request *request)
{
    const Heapd__Protect *protect = request->message.protect;
    struct hosted_heap *hosted = request->attachment->hosted;

    if ((protect->permissions | PERMISSION_WRITE) != (PERMISSION_READ | PERMISSION_WRITE))
        return refuse(HEAPD__ERROR__INVALID,
                      "a block's permissions are read (1), or read and write (3), not %u",
                      protect->permissions);

    struct block *block = target_find(request->attachment, TARGET_OF(protect));
    if (!block)
        return false;
    if (protect->permissions & PERMISSION_WRITE) {
        heap_set_flags(&hosted->heap, block, block->flags & ~(unsigned)BLOCK_READ_ONLY);
    } else {
        heap_set_flags(&hosted->heap, block, block->flags | BLOCK_READ_ONLY);
        block_mark_guarded(hosted, block);
    }
    return answer_block(request, block);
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
static bool range_find(struct attachment *attachment, enum access access, uint64_t ref,
                       uint64_t offset, uint64_t length, uint64_t *position)
{
    const struct block *block = target_find_to_read(attachment, (struct target){.ref = ref});

    if (!block || (access == ACCESS_WRITE && !block_is_writable(block)))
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

    if (!range_find(request->attachment, ACCESS_READ, read->ref, read->offset, read->length,
                    &position))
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

    if (!range_find(request->attachment, ACCESS_WRITE, write->ref, write->offset, write->data.len,
                    &position))
        return false;
    if (write->data.len)
        memcpy(request->attachment->hosted->contents.base + position, write->data.data,
               write->data.len);
    return true;
}
