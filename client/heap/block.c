/* Calls that are one request on one block. */
#include "client/heap/block.h"

#include <inttypes.h>
#include <string.h>

/* What a socket takes in one write, so that the daemon need not keep the rest for later. */
enum {
    READ_PIECE = 128 << 10
};

int block_call(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, heapd_block *block)
{
    Heapd__Block answer;
    int error = heap ? client_fetch(heap->client, kind, body, REPLY(BLOCK), &answer)
                     : fail_missing("the heap");

    if (!error && block)
        *block = (heapd_block){answer.ref, answer.offset, answer.size, answer.requested};
    return error;
}

int block_offset_of(const heapd_heap *heap, const void *block, uint64_t *offset)
{
    *offset = (uintptr_t)block - (uintptr_t)heap->payloads;
    return *offset < heap->reserved
               ? 0
               : fail(HEAPD_E_FOREIGN, "%p is not a pointer into this heap", block);
}

static Heapd__Target target_of(const heapd_heap *heap, heapd_ref ref)
{
    return (Heapd__Target){.heap = handle_or_none(heap), .ref = ref};
}

Heapd__Target target_at(const heapd_heap *heap, uint64_t offset)
{
    return (Heapd__Target){.heap = heap->handle, .by_offset = true, .offset = offset};
}

static int block_ask(heapd_heap *heap, Heapd__Request__BodyCase kind, heapd_ref ref)
{
    Heapd__Target target = target_of(heap, ref);

    return heap ? client_ask(heap->client, kind, &target) : fail_missing("the heap");
}

static int allocate(heapd_heap *heap, size_t size, size_t alignment, bool zero, bool share,
                    heapd_block *block)
{
    Heapd__Allocate request = {.heap = handle_or_none(heap),
                               .size = size,
                               .alignment = alignment,
                               .zero = zero,
                               .share = share};

    return block_call(heap, REQUEST(ALLOCATE), &request, block);
}

void *block_allocate(heapd_heap *heap, size_t size, size_t alignment, bool zero)
{
    heapd_block block;

    return allocate(heap, size, alignment, zero, false, &block) ? fail_allocation()
                                                                : heap->payloads + block.offset;
}

int heapd_ref_alloc(heapd_heap *heap, size_t size, size_t alignment, bool zero, heapd_block *block)
{
    return block ? allocate(heap, size, alignment, zero, true, block)
                 : fail_missing("the place for the block");
}

/* For a block that is larger than the daemon will copy. The hold keeps it there meanwhile. */
static int ref_move(heapd_heap *heap, heapd_ref ref, size_t size, heapd_block *block)
{
    void *from = NULL;
    size_t old_size = 0;
    int error = heapd_hold(heap, ref, &from, &old_size);

    if (error)
        return error;
    error = heapd_ref_alloc(heap, size, 0, false, block);
    if (!error) {
        memcpy(heap->payloads + block->offset, from, min_u64(old_size, size));
        heapd_ref_free(heap, ref);
    }
    heapd_release(heap, ref);
    return error;
}

int heapd_ref_realloc(heapd_heap *heap, heapd_ref ref, size_t size, heapd_block *block)
{
    Heapd__Reallocate request = {.heap = handle_or_none(heap), .ref = ref, .size = size};

    if (!block)
        return fail_missing("the place for the block");

    int error = block_call(heap, REQUEST(REALLOCATE), &request, block);
    return error == HEAPD_E_LIMIT ? ref_move(heap, ref, size, block) : error;
}

int heapd_ref_query(heapd_heap *heap, heapd_ref ref, heapd_block *block)
{
    Heapd__Target target = target_of(heap, ref);

    return block_call(heap, REQUEST(QUERY), &target, block);
}

int heapd_ref_free(heapd_heap *heap, heapd_ref ref)
{
    return block_ask(heap, REQUEST(FREE), ref);
}

int block_hold(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, heapd_ref *ref,
               void **block, size_t *size)
{
    heapd_block held;
    int error = block_call(heap, kind, body, &held);

    if (error)
        return error;
    if (ref)
        *ref = held.ref;
    if (block)
        *block = heap->payloads + held.offset;
    if (size)
        *size = held.requested;
    return 0;
}

int heapd_hold(heapd_heap *heap, heapd_ref ref, void **block, size_t *size)
{
    Heapd__Target target = target_of(heap, ref);

    return block_hold(heap, REQUEST(HOLD), &target, NULL, block, size);
}

int heapd_release(heapd_heap *heap, heapd_ref ref)
{
    return block_ask(heap, REQUEST(RELEASE), ref);
}

void *heapd_resolve(heapd_heap *heap, heapd_ref ref)
{
    if (heap_check(heap, false))
        return NULL;
    if (ref_generation(ref) && ref_offset(ref) + HEAP_MIN_BLOCK <= heap->reserved)
        return heap->payloads + ref_offset(ref);
    fail(HEAPD_E_STALE, "0x%016" PRIx64 " is not a ref of this heap", ref);
    return NULL;
}

/* A transfer of several requests is refused before the first, not halfway. */
static int transfer_check(heapd_heap *heap, heapd_ref ref, uint64_t offset, const void *bytes,
                          size_t size)
{
    heapd_block block;

    if (!heap || (!bytes && size))
        return fail_missing(heap ? "the buffer" : "the heap");
    if (size <= READ_PIECE)
        return 0;

    int error = heapd_ref_query(heap, ref, &block);
    if (!error && (offset > block.requested || size > block.requested - offset))
        return fail(HEAPD_E_RANGE,
                    "%zu bytes at offset %" PRIu64 " lie outside a block of %" PRIu64 " bytes",
                    size, offset, block.requested);
    return error;
}

int heapd_ref_read(heapd_heap *heap, heapd_ref ref, uint64_t offset, void *out, size_t size)
{
    Heapd__Read read = {.heap = handle_or_none(heap), .ref = ref};
    int error = transfer_check(heap, ref, offset, out, size);

    for (size_t done = 0; !error && (done == 0 || done < size); done += READ_PIECE) {
        const Heapd__Data *answer = NULL;

        read.offset = offset + done;
        read.length = min_u64(size - done, READ_PIECE);
        error = client_call(heap->client, REQUEST(READ), &read, REPLY(DATA), &answer);
        if (error)
            break;
        if (answer->data.len)
            memcpy((char *)out + done, answer->data.data, min_u64(answer->data.len, read.length));
        client_finish(heap->client);
    }
    return error;
}

int heapd_ref_write(heapd_heap *heap, heapd_ref ref, uint64_t offset, const void *data, size_t size)
{
    Heapd__Write write = {.heap = handle_or_none(heap), .ref = ref};
    int error = transfer_check(heap, ref, offset, data, size);

    for (size_t done = 0; !error && (done == 0 || done < size); done += MAX_TRANSFER) {
        write.offset = offset + done;
        write.data = (ProtobufCBinaryData){min_u64(size - done, MAX_TRANSFER),
                                           size ? (uint8_t *)data + done : NULL};
        error = client_ask(heap->client, REQUEST(WRITE), &write);
    }
    return error;
}
