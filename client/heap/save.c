/* Saving a heap to a file.
 *
 * The layout comes from one snapshot. Each name's block is held from before that, so it stays whole
 * even if another is published meanwhile. */
#include "client/heap/heap.h"
#include "client/heap/saved.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WINDOW_SIZE = 128 << 10
};

struct save {
    heapd_heap *heap;
    heapd_name_info *names;
    size_t name_count;
    size_t held_count; /* the first names have their blocks held */
    heapd_snapshot_block *blocks;
    size_t block_count;
};

/* Part of the heap's contents. They are read with pread, which leaves holes as they are. */
struct window {
    uint64_t start, end;
    unsigned char bytes[WINDOW_SIZE];
};

/* Holds as many as the quota allows. The rest are checked once they have been copied. */
static int save_hold_names(struct save *save)
{
    int error = heapd_list_names(save->heap, &save->names, &save->name_count);

    while (!error && save->held_count < save->name_count) {
        heapd_name_info *name = &save->names[save->held_count];

        error = heapd_lookup(save->heap, name->name, &name->ref, NULL, NULL);
        save->held_count += !error;
        if (error == HEAPD_E_NOT_FOUND) {
            *name = save->names[--save->name_count];
            error = 0;
        }
    }
    return error == HEAPD_E_QUOTA || error == HEAPD_E_LIMIT ? 0 : error;
}

static int save_check_unheld_names(const struct save *save)
{
    for (size_t i = save->held_count; i < save->name_count; i++) {
        int error = heapd_ref_query(save->heap, save->names[i].ref, NULL);

        if (error == HEAPD_E_STALE)
            return fail(HEAPD_E_BUSY,
                        "\"%s\" was published again during the save, and the quota had no room to "
                        "hold its block; ask for a higher quota, or try again",
                        save->names[i].name);
        if (error)
            return error;
    }
    return 0;
}

static int name_compare(const void *a, const void *b)
{
    heapd_ref first = ((const heapd_name_info *)a)->ref;
    heapd_ref second = ((const heapd_name_info *)b)->ref;

    return (first > second) - (first < second);
}

/* Messages are left out, as their queues are. So is a block that only its holders keep, unless it
 * had a name when the save began. */
static bool save_keeps(const struct save *save, const heapd_snapshot_block *block)
{
    return block->state == HEAPD_BLOCK_LIVE && !(block->flags & HEAPD_BLOCK_QUEUED) &&
           (!(block->flags & HEAPD_BLOCK_FREED) ||
            bsearch(&(heapd_name_info){.ref = block->ref}, save->names, save->held_count,
                    sizeof(*save->names), name_compare));
}

static int save_take_layout(struct save *save)
{
    heapd_snapshot_summary summary;
    int error = heapd_snapshot(save->heap, &summary, NULL, 0);

    while (error == HEAPD_E_BUFFER) {
        size_t capacity = summary.block_count + summary.block_count / 8; /* it may be growing */

        free(save->blocks);
        save->blocks = calloc(capacity, sizeof(*save->blocks));
        error = save->blocks ? heapd_snapshot(save->heap, &summary, save->blocks, capacity)
                             : fail_errno("list the heap's blocks");
    }
    if (error)
        return error;

    qsort(save->names, save->held_count, sizeof(*save->names), name_compare);
    for (size_t i = 0; save->blocks && i < summary.block_count; i++) {
        if (save->blocks[i].state == HEAPD_BLOCK_GUEST)
            return fail(HEAPD_E_UNSUPPORTED,
                        "the heap has a guest space, which a saved heap cannot "
                        "hold; save that as a checkpoint");
        if (save_keeps(save, &save->blocks[i]))
            save->blocks[save->block_count++] = save->blocks[i];
    }
    return 0;
}

static int payload_put(struct packed_writer *writer, const heapd_heap *heap, struct window *window,
                       const heapd_snapshot_block *block)
{
    uint64_t offset = heap_payload_position(heap, block->offset);

    for (uint64_t end = offset + block->requested; offset < end;) {
        if (offset >= window->end) {
            ssize_t got = pread(heap->descriptor.fd, window->bytes, WINDOW_SIZE, (off_t)offset);

            if (got <= 0)
                return fail_errno("read the heap");
            window->start = offset;
            window->end = offset + (uint64_t)got;
        }

        uint64_t length = min_u64(end, window->end) - offset;
        packed_put(writer, window->bytes + (offset - window->start), length);
        offset += length;
    }
    return 0;
}

static int group_put(struct packed_writer *writer, const heapd_heap *heap, struct window *window,
                     const heapd_snapshot_block *blocks, size_t count)
{
    int error = 0;

    for (const heapd_snapshot_block *block = blocks; block < blocks + count; block++) {
        struct saved_block saved = {ref_make(block->offset, ref_generation(block->ref)),
                                    block->size, block->requested,
                                    block->flags & HEAPD_BLOCK_READ_ONLY};

        packed_put(writer, &saved, sizeof(saved));
    }
    for (size_t i = 0; !error && i < count; i++)
        error = payload_put(writer, heap, window, &blocks[i]);
    return error;
}

static int save_put(struct packed_writer *writer, const void *context)
{
    const struct save *save = context;
    struct saved_header header = {save->heap->reserved, save->block_count,
                                  (uint32_t)save->name_count,
                                  save->heap->properties.flags & SAVED_HEAP_FLAGS};
    struct window *window = calloc(1, sizeof(*window));
    int error = 0;

    if (!window)
        return fail_errno("make room to read the heap");
    packed_put(writer, &header, sizeof(header));
    for (size_t done = 0; !error && done < save->block_count; done += SAVED_GROUP)
        error = group_put(writer, save->heap, window, save->blocks + done,
                          min_u64(save->block_count - done, SAVED_GROUP));
    free(window);

    for (size_t i = 0; i < save->name_count; i++) {
        struct saved_name name = {.ref = save->names[i].ref};

        memcpy(name.text, save->names[i].name, sizeof(name.text));
        packed_put(writer, &name, sizeof(name));
    }
    return error ? error : save_check_unheld_names(save);
}

int heapd_save_heap(heapd_heap *heap, const char *path)
{
    struct save save = {.heap = heap};
    int error = path ? heap_check(heap, false) : fail_missing("the path");

    if (!error && !(error = heap_check_descriptor(heap)) && !(error = save_hold_names(&save)) &&
        !(error = save_take_layout(&save)))
        error = packed_write(path, SAVED_FORMAT, save_put, &save);
    for (size_t i = 0; i < save.held_count; i++)
        heapd_release(heap, save.names[i].ref);
    free(save.names);
    free(save.blocks);
    return error;
}
