/* Making a heap from a saved file.
 *
 * The heap has no name until it is whole, so after a failure it is enough to close it. The daemon
 * judges each block of the file, and a payload is written only once it has accepted the block. */
#include "client/core/argument.h"
#include "client/heap/block.h"
#include "client/heap/saved.h"
#include "util/size.h"

#include <stdlib.h>
#include <string.h>

static_assert(SAVED_GROUP <= (int)MAX_BATCH, "a group is one request");

enum {
    PIECE_SIZE = 4096
};

struct load {
    heapd_client *client;
    const char *name;
    heapd_heap_options options;
    heapd_heap *heap;
    Heapd__LoadedBlock blocks[SAVED_GROUP];
    Heapd__LoadedBlock *block_pointers[SAVED_GROUP];
};

static int load_open(struct packed_reader *reader, struct load *load,
                     const struct saved_header *header)
{
    if (header->flags & ~(unsigned)SAVED_HEAP_FLAGS || !header->reserved ||
        header->reserved > HEAP_MAX_RESERVE)
        return packed_damaged(reader, "its flags or its reservation are not those of a heap");
    if (!load->options.reserve)
        load->options.reserve = header->reserved;
    if (load->options.reserve < header->reserved)
        return fail(HEAPD_E_INVALID, "the saved heap reserves %s, and cannot be loaded into less",
                    size_format(header->reserved).text);
    return heap_open(load->client, load->name, HEAPD_CREATE | header->flags, &load->options, true,
                     &load->heap);
}

/* Pages that have only zeros are left untouched, so that a sparse block stays sparse. */
static int payload_take(struct packed_reader *reader, const heapd_heap *heap,
                        const Heapd__LoadedBlock *block)
{
    static const unsigned char zeros[PIECE_SIZE];
    unsigned char piece[PIECE_SIZE];
    uint64_t offset = heap_payload_position(heap, ref_offset(block->ref));

    for (uint64_t end = offset + block->requested; offset < end;) {
        uint64_t length = min_u64(end - offset, PIECE_SIZE - offset % PIECE_SIZE);
        int error = packed_take(reader, piece, length);

        if (error)
            return error;
        if (memcmp(piece, zeros, length) != 0)
            memcpy(heap->base + offset, piece, length);
        offset += length;
    }
    return 0;
}

static int group_take(struct packed_reader *reader, struct load *load, size_t count)
{
    Heapd__LoadBlocks request = {
        .heap = load->heap->handle, .n_blocks = count, .blocks = load->block_pointers};

    for (size_t i = 0; i < count; i++) {
        Heapd__LoadedBlock *block = load->block_pointers[i] = &load->blocks[i];
        struct saved_block saved;
        int error = packed_take(reader, &saved, sizeof(saved));

        if (error)
            return error;
        if (saved.flags & ~(unsigned)HEAPD_BLOCK_READ_ONLY)
            return packed_damaged(reader, "a block has unknown flags");
        heapd__loaded_block__init(block);
        block->ref = saved.ref;
        block->size = saved.size;
        block->requested = saved.requested;
        block->read_only = saved.flags != 0;
    }

    int error = client_ask(load->client, REQUEST(LOAD_BLOCKS), &request);
    for (size_t i = 0; !error && i < count; i++)
        error = payload_take(reader, load->heap, &load->blocks[i]);
    return error;
}

static int name_take(struct packed_reader *reader, heapd_heap *heap)
{
    struct saved_name saved;
    int error = packed_take(reader, &saved, sizeof(saved));

    if (error)
        return error;

    Heapd__Publish publish = {
        .heap = heap->handle,
        .ref = saved.ref,
        .name = {strnlen(saved.text, sizeof(saved.text)), (uint8_t *)saved.text},
        .has_expected = true};
    error = block_call(heap, REQUEST(PUBLISH), &publish, NULL);
    if (error == HEAPD_E_INVALID || error == HEAPD_E_MISMATCH || error == HEAPD_E_STALE ||
        error == HEAPD_E_PUBLISHED)
        return packed_damaged(reader,
                              "a name is not valid, comes twice, or has no block of its own");
    return error;
}

static int load_take(struct packed_reader *reader, void *context)
{
    struct load *load = context;
    struct saved_header header;
    int error = packed_take(reader, &header, sizeof(header));

    if (error || (error = load_open(reader, load, &header)))
        return error;
    for (uint64_t done = 0; !error && done < header.block_count; done += SAVED_GROUP)
        error = group_take(reader, load, min_u64(header.block_count - done, SAVED_GROUP));
    for (uint32_t i = 0; !error && i < header.name_count; i++)
        error = name_take(reader, load->heap);
    return error;
}

static int load_finish(const struct load *load)
{
    Heapd__Name request = {.heap = load->heap->handle};
    int error = path_parse(load->name, &request.name, &(protobuf_c_boolean){false}, &(uint32_t){0});

    return error ? error : client_ask(load->client, REQUEST(FINISH_LOAD), &request);
}

int heapd_load_heap(heapd_client *client, const char *name, const char *path,
                    const heapd_heap_options *options, heapd_heap **heap)
{
    int error = client_check(client);

    if (error)
        return error;
    if (!path || !heap)
        return fail_missing(path ? "the place for the heap" : "the path");

    struct load *load = calloc(1, sizeof(*load));
    if (!load)
        return fail_errno("make room to load a heap");
    load->client = client;
    load->name = name;
    OPTIONS_COPY(load->options, options, padding);
    load->options.struct_size = sizeof(load->options);

    error = packed_read(path, SAVED_FORMAT, load_take, load);
    if (error || (error = load_finish(load)))
        heapd_close(load->heap);
    else
        *heap = load->heap;
    free(load);
    return error;
}
