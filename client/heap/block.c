/* Calls that are one request on one block. */
#include "client/heap/block.h"

#include "client/heap/mapping.h"
#include "client/heap/protection.h"
#include "client/heap/site.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* What a socket takes in one write, so that the daemon need not keep the rest for later. */
enum {
    READ_PIECE = 128 << 10
};

/* Programs that were built before heapd_block grew pass a struct that ends after these fields. */
static void block_set_layout(heapd_block *block, const Heapd__Block *answer)
{
    block->ref = answer->ref;
    block->offset = answer->offset;
    block->size = answer->size;
    block->requested = answer->requested;
}

static int block_fetch(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body,
                       Heapd__Block *answer)
{
    int error = heap ? client_fetch(heap->client, kind, body, REPLY(BLOCK), answer)
                     : fail_missing("the heap");

    if (!error && !answer->read_only)
        protections_lift(heap, answer->offset, answer->size);
    return error;
}

int block_call(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, heapd_block *block)
{
    Heapd__Block answer;
    int error = block_fetch(heap, kind, body, &answer);

    if (!error && block)
        block_set_layout(block, &answer);
    return error;
}

static int fail_foreign(const void *pointer)
{
    return fail(HEAPD_E_FOREIGN, "%p is not a pointer into this heap", pointer);
}

int block_offset_of(const heapd_heap *heap, const void *block, uint64_t *offset)
{
    *offset = heap_offset_of(heap, block) - heap_payload_position(heap, 0);
    return *offset < heap->reserved ? 0 : fail_foreign(block);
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
    int error = block_call(heap, REQUEST(ALLOCATE), &request, block);

    /* The room may be taken by blocks that others have freed, and only their protection holds. */
    if ((error == HEAPD_E_QUOTA || error == HEAPD_E_HEAP_FULL) && protections_review_all(heap))
        error = block_call(heap, REQUEST(ALLOCATE), &request, block);
    return error;
}

void *block_allocate(heapd_heap *heap, size_t size, size_t alignment, bool zero)
{
    heapd_block block;

    return allocate(heap, size, alignment, zero, false, &block) ? fail_allocation()
                                                                : heap->payloads + block.offset;
}

int heapd_ref_alloc(heapd_heap *heap, size_t size, size_t alignment, bool zero, heapd_block *block)
{
    if (!block)
        return fail_missing("the place for the block");

    int error = allocate(heap, size, alignment, zero, true, block);
    if (!error)
        site_note(heap, heap->payloads + block->offset, CALLER);
    return error;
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
    if (error == HEAPD_E_LIMIT)
        error = ref_move(heap, ref, size, block);
    if (!error && size)
        site_note(heap, heap->payloads + block->offset, CALLER);
    return error;
}

int heapd_ref_query(heapd_heap *heap, heapd_ref ref, heapd_block *block)
{
    Heapd__Target target = target_of(heap, ref);

    return block_call(heap, REQUEST(QUERY), &target, block);
}

int heapd_ref_free(heapd_heap *heap, heapd_ref ref)
{
    int error = block_ask(heap, REQUEST(FREE), ref);

    if (!error)
        protections_review(heap, ref_offset(ref), 1);
    return error;
}

int heapd_query(heapd_heap *heap, const void *pointer, heapd_block *block)
{
    const Heapd__Block *answer = NULL;
    int error = block ? heap_check(heap, false) : fail_missing("the place for the block");

    if (error)
        return error;

    Heapd__Locate locate = {.heap = heap->handle, .offset = heap_offset_of(heap, pointer)};
    if (locate.offset >= heap->reserved)
        return fail_foreign(pointer);
    error = client_call(heap->client, REQUEST(LOCATE), &locate, REPLY(BLOCK), &answer);
    if (error)
        return error;

    uint64_t payload_offset = heap_payload_position(heap, answer->offset);
    *block = (heapd_block){
        .start = (unsigned char *)pointer - (locate.offset - payload_offset),
        .owner = answer->owner,
        .permissions = HEAPD_PERM_READ | (answer->read_only ? 0U : HEAPD_PERM_WRITE),
    };
    block_set_layout(block, answer);
    snprintf(block->name, sizeof(block->name), "%s", answer->name);
    client_finish(heap->client);
    return 0;
}

int heapd_protect(heapd_heap *heap, void *block, unsigned permissions)
{
    Heapd__Protect protect = {
        .heap = handle_or_none(heap), .by_offset = true, .permissions = permissions};
    heapd_block found;
    int error = heap_check(heap, true);

    if (error || (error = block_offset_of(heap, block, &protect.offset)))
        return error;
    if (permissions != HEAPD_PERM_READ)
        return block_call(heap, REQUEST(PROTECT), &protect, NULL);

    /* The pages go first, because that step is the one that can be taken back. */
    Heapd__Target target = target_at(heap, protect.offset);
    if ((error = block_call(heap, REQUEST(QUERY), &target, &found)) ||
        (error = protection_add(heap, &found)))
        return error;
    protect.ref = found.ref;
    error = block_call(heap, REQUEST(PROTECT), &protect, NULL);
    if (error)
        protections_lift(heap, found.offset, found.size);
    return error;
}

int block_hold(heapd_heap *heap, Heapd__Request__BodyCase kind, void *body, heapd_ref *ref,
               void **block, size_t *size)
{
    Heapd__Block held;
    int error = block_fetch(heap, kind, body, &held);

    if (error)
        return error;

    unsigned char *payloads =
        block && held.read_only ? heap_read_only_payloads(heap) : heap->payloads;
    if (!payloads) {
        block_ask(heap, REQUEST(RELEASE), held.ref);
        return HEAPD_E_SYSTEM;
    }
    if (ref)
        *ref = held.ref;
    if (block)
        *block = payloads + held.offset;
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
    if (ref_generation(ref) && heap_reaches(heap, ref_offset(ref) + HEAP_MIN_BLOCK)) {
        protections_review(heap, ref_offset(ref), heap->reserved);
        return heap->payloads + ref_offset(ref);
    }
    fail(HEAPD_E_STALE, "0x%016" PRIx64 " is not a ref of this heap", ref);
    return NULL;
}

static int range_check(uint64_t requested, uint64_t offset, size_t size)
{
    return offset <= requested && size <= requested - offset
               ? 0
               : fail(HEAPD_E_RANGE,
                      "%zu bytes at offset %" PRIu64 " lie outside a block of %" PRIu64 " bytes",
                      size, offset, requested);
}

/* A read of several requests is refused before the first, not halfway. */
static int read_check(heapd_heap *heap, heapd_ref ref, uint64_t offset, const void *out,
                      size_t size)
{
    heapd_block block;

    if (!heap || (!out && size))
        return fail_missing(heap ? "the buffer" : "the heap");
    if (size <= READ_PIECE)
        return 0;

    int error = heapd_ref_query(heap, ref, &block);
    return error ? error : range_check(block.requested, offset, size);
}

int heapd_ref_read(heapd_heap *heap, heapd_ref ref, uint64_t offset, void *out, size_t size)
{
    Heapd__Read read = {.heap = handle_or_none(heap), .ref = ref};
    int error = read_check(heap, ref, offset, out, size);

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

/* Several requests could fail halfway, if the block were freed or protected between them. So one
 * request holds the block, and the bytes go through the mapping. */
static int write_held(heapd_heap *heap, heapd_ref ref, uint64_t offset, const void *data,
                      size_t size)
{
    Heapd__Target target = target_of(heap, ref);
    Heapd__Block held;
    int error = heap_check(heap, true);

    if (error || (error = block_fetch(heap, REQUEST(HOLD), &target, &held)))
        return error;
    error = held.read_only ? fail(HEAPD_E_READ_ONLY,
                                  "ref 0x%016" PRIx64 " is protected; make it writable first", ref)
                           : range_check(held.requested, offset, size);
    if (!error)
        memmove(heap->payloads + held.offset + offset, data, size);
    heapd_release(heap, ref);
    return error;
}

int heapd_ref_write(heapd_heap *heap, heapd_ref ref, uint64_t offset, const void *data, size_t size)
{
    if (!heap || (!data && size))
        return fail_missing(heap ? "the buffer" : "the heap");
    if (size > MAX_TRANSFER)
        return write_held(heap, ref, offset, data, size);

    Heapd__Write write = {
        .heap = heap->handle, .ref = ref, .offset = offset, .data = {size, (uint8_t *)data}};
    return client_ask(heap->client, REQUEST(WRITE), &write);
}
