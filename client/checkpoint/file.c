/* Reads and writes checkpoint files. The reader believes nothing in them.
 *
 * A file that was made to lie is held to fixed limits, and to the pages that its own state has in
 * use, which are allocated as they come. */
#include "client/checkpoint/checkpoint.h"
#include "client/checkpoint/format.h"
#include "client/core/error.h"

static const struct packed_format format = {{CHECKPOINT_MAGIC, CHECKPOINT_VERSION}, "checkpoint"};

static int reader_take_identity(struct packed_reader *reader, heapd_identity *identity)
{
    struct space_identity stated = {0};
    int error = packed_version(reader) > 1 ? packed_take(reader, &stated, sizeof stated) : 0;

    if (!error && !space_identity_is_valid(&stated))
        return packed_damaged(reader, "its identity is not text");
    memcpy(identity, &stated, sizeof stated);
    return error;
}

static int reader_take_blob(struct packed_reader *reader, heapd_checkpoint *checkpoint)
{
    unsigned char bytes[HEAPD_PAGE_SIZE];
    int error = 0;

    for (uint32_t page = 0; page < checkpoint_blob_pages(checkpoint) && !error; page++)
        if (!(error = packed_take(reader, bytes, sizeof bytes)))
            error = page_list_copy(&checkpoint->blob, page, bytes);
    return error ? error
                 : packed_take(reader, checkpoint->blob_tail, checkpoint_tail_size(checkpoint));
}

/* Steps `*index` on to the stretch that holds the page, if there is one. */
static bool stretch_find(const struct space_description *description, size_t *index, uint32_t page)
{
    for (; *index < description->stretch_count; ++*index) {
        const struct guest_stretch *stretch = &description->stretches[*index];

        if (page < stretch->number + stretch->count)
            return page >= stretch->number;
    }
    return false;
}

static int reader_take_pages(struct packed_reader *reader, heapd_checkpoint *checkpoint,
                             uint64_t count)
{
    size_t stretch = 0;
    uint64_t lowest = 0;
    int error = 0;

    for (uint64_t i = 0; i < count && !error; i++) {
        struct {
            uint32_t page;
            unsigned char bytes[HEAPD_PAGE_SIZE];
        } record = {0};

        error = packed_take(reader, &record, sizeof record);
        if (!error && (record.page < lowest ||
                       !stretch_find(&checkpoint->description, &stretch, record.page)))
            error = packed_damaged(reader, "a page is out of order, or outside the guest's memory");
        if (!error)
            error = page_list_copy(&checkpoint->memory, record.page, record.bytes);
        lowest = (uint64_t)record.page + 1;
    }
    return error;
}

/* Sets the checkpoint as soon as there is one to free. */
static int reader_take_contents(struct packed_reader *reader, void *place)
{
    heapd_checkpoint **checkpoint = place;
    struct checkpoint_header header = {0};
    int error = packed_take(reader, &header, sizeof header);

    if (!error && (header.state_size > SPACE_MAX_STATE_SIZE || header.blob_size > HEAPD_MAX_BLOB))
        error = packed_damaged(reader, "its state or its blob is larger than any can be");
    if (!error)
        error = checkpoint_new(NULL, header.state_size, header.blob_size, checkpoint);
    if (error)
        return error;
    (*checkpoint)->frame = header.frame;
    error = reader_take_identity(reader, &(*checkpoint)->identity);
    if (!error)
        error = packed_take(reader, (*checkpoint)->state, header.state_size);
    if (!error)
        error = checkpoint_describe(*checkpoint);
    if (!error)
        error = reader_take_blob(reader, *checkpoint);
    if (!error)
        error = reader_take_pages(reader, *checkpoint, header.page_count);
    return error;
}

int heapd_checkpoint_read_file(const char *path, heapd_checkpoint **checkpoint)
{
    heapd_checkpoint *loaded = NULL;

    if (!path || !checkpoint)
        return fail_missing(path ? "the place for the checkpoint" : "the path");

    int error = packed_read(path, &format, reader_take_contents, &loaded);
    if (error) {
        heapd_checkpoint_free(loaded);
        return error;
    }
    checkpoint_finish(loaded);
    *checkpoint = loaded;
    return 0;
}

static int writer_put_contents(struct packed_writer *writer, const void *subject)
{
    const heapd_checkpoint *checkpoint = subject;
    struct checkpoint_header header = {.frame = checkpoint->frame,
                                       .page_count = checkpoint->memory.page_count,
                                       .state_size = (uint32_t)checkpoint->state_size,
                                       .blob_size = (uint32_t)checkpoint->blob_size};
    struct page_cursor blob = page_cursor_start(&checkpoint->blob);

    packed_put(writer, &header, sizeof header);
    packed_put(writer, &checkpoint->identity, sizeof checkpoint->identity);
    packed_put(writer, checkpoint->state, checkpoint->state_size);
    for (uint32_t page = 0; page < checkpoint_blob_pages(checkpoint); page++)
        packed_put(writer, page_cursor_find(&blob, page), HEAPD_PAGE_SIZE);
    packed_put(writer, checkpoint->blob_tail, checkpoint_tail_size(checkpoint));
    for (size_t i = 0; i < checkpoint->memory.span_count; i++) {
        const struct page_span *span = &checkpoint->memory.spans[i];

        for (size_t index = 0; index < span->count; index++) {
            uint32_t page = span->first + (uint32_t)index;

            packed_put(writer, &page, sizeof page);
            packed_put(writer, span->bytes + index * HEAPD_PAGE_SIZE, HEAPD_PAGE_SIZE);
        }
    }
    return 0;
}

int heapd_checkpoint_write_file(const heapd_checkpoint *checkpoint, const char *path)
{
    return checkpoint && path ? packed_write(path, &format, writer_put_contents, checkpoint)
                              : fail_missing("a checkpoint or its path");
}
