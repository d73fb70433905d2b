/* Reads and writes checkpoint files. The reader believes nothing in them.
 *
 * The checksum catches damage before anything is decoded. A file that was made to lie is held to
 * fixed limits, and to the pages that its own state has in use, which are allocated as they come.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "client/checkpoint/checkpoint.h"
#include "client/checkpoint/format.h"
#include "client/core/descriptor.h"
#include "client/core/error.h"
#include "client/core/guard.h"
#include "util/atomic_file.h"

struct reader {
    const char *path;
    int fd;
    off_t offset, end; /* of what is left to read before the checksum */
    ZSTD_DCtx *decompressor;
    uint32_t version;
    bool frame_ended;
    ZSTD_inBuffer in;
    unsigned char buffer[CHECKPOINT_BUFFER_SIZE];
};

static int reader_damaged(const struct reader *reader, const char *cause)
{
    return fail(HEAPD_E_FORMAT, "the checkpoint %s is damaged: %s", reader->path, cause);
}

static int read_failed(const char *path)
{
    int error = errno == ENOENT   ? HEAPD_E_NOT_FOUND
                : errno == EACCES ? HEAPD_E_DENIED
                                  : HEAPD_E_SYSTEM;

    return fail(error, "cannot read the checkpoint %s: %m", path);
}

static int reader_get(const struct reader *reader, void *out, size_t size, off_t offset)
{
    ssize_t got = pread(reader->fd, out, size, offset);

    if (got < 0)
        return read_failed(reader->path);
    return (size_t)got == size ? 0 : reader_damaged(reader, "it is cut short");
}

static int reader_refill(struct reader *reader)
{
    size_t left = (size_t)(reader->end - reader->offset);
    size_t size = MIN(left, sizeof reader->buffer);

    reader->in = (ZSTD_inBuffer){reader->buffer, size, 0};
    reader->offset += (off_t)size;
    return reader_get(reader, reader->buffer, size, reader->offset - (off_t)size);
}

static int reader_check_preamble(struct reader *reader)
{
    struct checkpoint_preamble preamble = {0};
    struct stat file;

    if (fstat(reader->fd, &file) != 0)
        return read_failed(reader->path);
    if (!S_ISREG(file.st_mode) || pread(reader->fd, &preamble, sizeof preamble, 0) < 0 ||
        memcmp(preamble.magic, CHECKPOINT_MAGIC, sizeof preamble.magic) != 0)
        return fail(HEAPD_E_FORMAT, "%s is not a heapd checkpoint", reader->path);
    reader->end = file.st_size - (off_t)sizeof(uint64_t);
    if (reader->end < (off_t)sizeof preamble)
        return reader_damaged(reader, "it is cut short");
    reader->version = preamble.version;
    if (preamble.version == 0 || preamble.version > CHECKPOINT_VERSION)
        return fail(HEAPD_E_VERSION,
                    "the checkpoint %s has format version %u, and this library reads 1 to %d",
                    reader->path, preamble.version, CHECKPOINT_VERSION);
    return 0;
}

static int reader_check_sum(struct reader *reader)
{
    XXH64_state_t checksum;
    uint64_t stated = 0;
    int error = reader_get(reader, &stated, sizeof stated, reader->end);

    XXH64_reset(&checksum, 0);
    while (!error && reader->offset < reader->end) {
        error = reader_refill(reader);
        XXH64_update(&checksum, reader->buffer, reader->in.size);
    }
    if (!error && XXH64_digest(&checksum) != stated)
        error = reader_damaged(reader, "its checksum is wrong, so it was changed or cut short");
    return error;
}

static bool reader_drained(const struct reader *reader)
{
    return reader->in.pos == reader->in.size && reader->offset == reader->end;
}

/* Fills `out`, unless the frame ends first. */
static int reader_decompress(struct reader *reader, ZSTD_outBuffer *out)
{
    while (out->pos < out->size && !reader->frame_ended) {
        int error = reader->in.pos == reader->in.size ? reader_refill(reader) : 0;

        if (error)
            return error;
        size_t wanted = ZSTD_decompressStream(reader->decompressor, out, &reader->in);

        if (ZSTD_isError(wanted))
            return reader_damaged(reader, ZSTD_getErrorName(wanted));
        reader->frame_ended = wanted == 0;
        if (!reader->frame_ended && out->pos < out->size && reader_drained(reader))
            return reader_damaged(reader, "its compressed data is cut short");
    }
    return 0;
}

static int reader_take(struct reader *reader, void *bytes, size_t size)
{
    ZSTD_outBuffer out = {bytes, size, 0};
    int error = reader_decompress(reader, &out);

    if (!error && out.pos < size)
        error = reader_damaged(reader, "it holds less than its header says");
    return error;
}

static int reader_check_end(struct reader *reader)
{
    unsigned char extra;
    ZSTD_outBuffer out = {&extra, 1, 0};
    int error = reader_decompress(reader, &out);

    if (!error && (out.pos > 0 || !reader_drained(reader)))
        error = reader_damaged(reader, "it holds more than its header says");
    return error;
}

static int reader_take_identity(struct reader *reader, heapd_identity *identity)
{
    struct space_identity stated = {0};
    int error = reader->version > 1 ? reader_take(reader, &stated, sizeof stated) : 0;

    if (!error && !space_identity_is_valid(&stated))
        return reader_damaged(reader, "its identity is not text");
    memcpy(identity, &stated, sizeof stated);
    return error;
}

static int reader_take_blob(struct reader *reader, heapd_checkpoint *checkpoint)
{
    unsigned char bytes[HEAPD_PAGE_SIZE];
    int error = 0;

    for (uint32_t page = 0; page < checkpoint_blob_pages(checkpoint) && !error; page++)
        if (!(error = reader_take(reader, bytes, sizeof bytes)))
            error = page_list_copy(&checkpoint->blob, page, bytes);
    return error ? error
                 : reader_take(reader, checkpoint->blob_tail, checkpoint_tail_size(checkpoint));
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

static int reader_take_pages(struct reader *reader, heapd_checkpoint *checkpoint, uint64_t count)
{
    size_t stretch = 0;
    uint64_t lowest = 0;
    int error = 0;

    for (uint64_t i = 0; i < count && !error; i++) {
        struct {
            uint32_t page;
            unsigned char bytes[HEAPD_PAGE_SIZE];
        } record = {0};

        error = reader_take(reader, &record, sizeof record);
        if (!error && (record.page < lowest ||
                       !stretch_find(&checkpoint->description, &stretch, record.page)))
            error = reader_damaged(reader, "a page is out of order, or outside the guest's memory");
        if (!error)
            error = page_list_copy(&checkpoint->memory, record.page, record.bytes);
        lowest = (uint64_t)record.page + 1;
    }
    return error;
}

/* Sets `*checkpoint` as soon as there is one to free. */
static int reader_take_contents(struct reader *reader, heapd_checkpoint **checkpoint)
{
    struct checkpoint_header header = {0};
    int error = reader_take(reader, &header, sizeof header);

    if (!error && (header.state_size > SPACE_MAX_STATE_SIZE || header.blob_size > HEAPD_MAX_BLOB))
        error = reader_damaged(reader, "its state or its blob is larger than any can be");
    if (!error)
        error = checkpoint_new(NULL, header.state_size, header.blob_size, checkpoint);
    if (error)
        return error;
    (*checkpoint)->frame = header.frame;
    error = reader_take_identity(reader, &(*checkpoint)->identity);
    if (!error)
        error = reader_take(reader, (*checkpoint)->state, header.state_size);
    if (!error)
        error = checkpoint_describe(*checkpoint);
    if (!error)
        error = reader_take_blob(reader, *checkpoint);
    if (!error)
        error = reader_take_pages(reader, *checkpoint, header.page_count);
    return error ? error : reader_check_end(reader);
}

static int reader_take_file(struct reader *reader, heapd_checkpoint **checkpoint)
{
    heapd_checkpoint *loaded = NULL;
    int error = reader_check_preamble(reader);

    if (!error)
        error = reader_check_sum(reader);
    if (error)
        return error;
    reader->offset = sizeof(struct checkpoint_preamble);
    reader->in = (ZSTD_inBuffer){0};
    ZSTD_DCtx_setParameter(reader->decompressor, ZSTD_d_windowLogMax, CHECKPOINT_MAX_WINDOW_LOG);
    error = reader_take_contents(reader, &loaded);
    if (error) {
        heapd_checkpoint_free(loaded);
        return error;
    }
    checkpoint_finish(loaded);
    *checkpoint = loaded;
    return 0;
}

int heapd_checkpoint_read_file(const char *path, heapd_checkpoint **checkpoint)
{
    DEFER_CANCELLATION;
    RESERVE_STANDARD_STREAMS;

    if (!path || !checkpoint)
        return fail_missing(path ? "the place for the checkpoint" : "the path");
    /* Without O_NONBLOCK, a FIFO would hang the call before it could be refused. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return read_failed(path);

    struct reader *reader = calloc(1, sizeof *reader);
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    int error;

    if (reader && decompressor) {
        reader->path = path;
        reader->fd = fd;
        reader->decompressor = decompressor;
        error = reader_take_file(reader, checkpoint);
    } else {
        error = fail(HEAPD_E_SYSTEM, "out of memory for reading a checkpoint");
    }
    ZSTD_freeDCtx(decompressor);
    free(reader);
    close(fd);
    return error;
}

/* Keeps the errno of its first failure, and writes nothing after it. */
struct writer {
    struct atomic_file file;
    ZSTD_CCtx *compressor;
    XXH64_state_t checksum;
    int failure;
    unsigned char buffer[CHECKPOINT_BUFFER_SIZE];
};

static void writer_put(struct writer *writer, const void *bytes, size_t size)
{
    XXH64_update(&writer->checksum, bytes, size);
    if (!writer->failure && fwrite(bytes, 1, size, writer->file.stream) != size)
        writer->failure = errno;
}

static void writer_compress(struct writer *writer, const void *bytes, size_t size,
                            ZSTD_EndDirective directive)
{
    ZSTD_inBuffer in = {bytes, size, 0};

    for (bool done = false; !done && !writer->failure;) {
        ZSTD_outBuffer out = {writer->buffer, sizeof writer->buffer, 0};
        size_t pending = ZSTD_compressStream2(writer->compressor, &out, &in, directive);

        if (ZSTD_isError(pending))
            writer->failure = ENOMEM;
        writer_put(writer, writer->buffer, out.pos);
        done = directive == ZSTD_e_end ? pending == 0 : in.pos == in.size;
    }
}

static void writer_put_contents(struct writer *writer, const heapd_checkpoint *checkpoint)
{
    struct checkpoint_header header = {.frame = checkpoint->frame,
                                       .page_count = checkpoint->memory.page_count,
                                       .state_size = (uint32_t)checkpoint->state_size,
                                       .blob_size = (uint32_t)checkpoint->blob_size};
    struct page_cursor blob = page_cursor_start(&checkpoint->blob);

    writer_compress(writer, &header, sizeof header, ZSTD_e_continue);
    writer_compress(writer, &checkpoint->identity, sizeof checkpoint->identity, ZSTD_e_continue);
    writer_compress(writer, checkpoint->state, checkpoint->state_size, ZSTD_e_continue);
    for (uint32_t page = 0; page < checkpoint_blob_pages(checkpoint); page++)
        writer_compress(writer, page_cursor_find(&blob, page), HEAPD_PAGE_SIZE, ZSTD_e_continue);
    writer_compress(writer, checkpoint->blob_tail, checkpoint_tail_size(checkpoint),
                    ZSTD_e_continue);
    for (size_t i = 0; i < checkpoint->memory.span_count; i++) {
        const struct page_span *span = &checkpoint->memory.spans[i];

        for (size_t index = 0; index < span->count; index++) {
            uint32_t page = span->first + (uint32_t)index;

            writer_compress(writer, &page, sizeof page, ZSTD_e_continue);
            writer_compress(writer, span->bytes + index * HEAPD_PAGE_SIZE, HEAPD_PAGE_SIZE,
                            ZSTD_e_continue);
        }
    }
    writer_compress(writer, "", 0, ZSTD_e_end);
}

static void writer_put_file(struct writer *writer, const heapd_checkpoint *checkpoint)
{
    struct checkpoint_preamble preamble = {CHECKPOINT_MAGIC, CHECKPOINT_VERSION};

    XXH64_reset(&writer->checksum, 0);
    writer_put(writer, &preamble, sizeof preamble);
    writer_put_contents(writer, checkpoint);

    uint64_t checksum = XXH64_digest(&writer->checksum);

    writer_put(writer, &checksum, sizeof checksum);
    if (writer->failure)
        atomic_file_abandon(&writer->file);
    else if (!atomic_file_commit(&writer->file, true))
        writer->failure = errno;
}

int heapd_checkpoint_write_file(const heapd_checkpoint *checkpoint, const char *path)
{
    DEFER_CANCELLATION;
    RESERVE_STANDARD_STREAMS;
    struct stat existing;

    if (!checkpoint || !path)
        return fail_missing("a checkpoint or its path");
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return fail(HEAPD_E_INVALID, "cannot write a checkpoint to %s: not a regular file", path);

    struct writer *writer = calloc(1, sizeof *writer);
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    bool opened = writer && compressor && atomic_file_open(&writer->file, path);
    int failure = errno;

    if (opened) {
        writer->compressor = compressor;
        writer_put_file(writer, checkpoint);
        failure = writer->failure;
    }
    ZSTD_freeCCtx(compressor);
    free(writer);
    errno = failure;
    return failure ? fail(HEAPD_E_SYSTEM, "cannot write the checkpoint %s: %m", path) : 0;
}
