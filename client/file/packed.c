#include "client/file/packed.h"

#include "client/core/descriptor.h"
#include "client/core/error.h"
#include "client/core/guard.h"
#include "util/atomic_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    MAX_WINDOW_LOG = 23,
    BUFFER_SIZE = 128 << 10,
};

struct packed_reader {
    const char *path;
    const struct packed_format *format;
    int fd;
    off_t offset, end; /* of what is left to read before the checksum */
    ZSTD_DCtx *decompressor;
    uint32_t version;
    bool frame_ended;
    ZSTD_inBuffer in;
    unsigned char buffer[BUFFER_SIZE];
};

int packed_damaged(const struct packed_reader *reader, const char *cause)
{
    return fail(HEAPD_E_FORMAT, "the %s %s is damaged: %s", reader->format->noun, reader->path,
                cause);
}

static int read_failed(const struct packed_reader *reader)
{
    int error = errno == ENOENT   ? HEAPD_E_NOT_FOUND
                : errno == EACCES ? HEAPD_E_DENIED
                                  : HEAPD_E_SYSTEM;

    return fail(error, "cannot read the %s %s: %m", reader->format->noun, reader->path);
}

static int reader_get(const struct packed_reader *reader, void *out, size_t size, off_t offset)
{
    ssize_t got = pread(reader->fd, out, size, offset);

    if (got < 0)
        return read_failed(reader);
    return (size_t)got == size ? 0 : packed_damaged(reader, "it is cut short");
}

static int reader_refill(struct packed_reader *reader)
{
    size_t left = (size_t)(reader->end - reader->offset);
    size_t size = MIN(left, sizeof reader->buffer);

    reader->in = (ZSTD_inBuffer){reader->buffer, size, 0};
    reader->offset += (off_t)size;
    return reader_get(reader, reader->buffer, size, reader->offset - (off_t)size);
}

static int reader_check_preamble(struct packed_reader *reader)
{
    struct packed_preamble preamble = {0};
    struct stat file;

    if (fstat(reader->fd, &file) != 0 ||
        (S_ISREG(file.st_mode) && pread(reader->fd, &preamble, sizeof preamble, 0) < 0))
        return read_failed(reader);
    if (memcmp(preamble.magic, reader->format->preamble.magic, sizeof preamble.magic) != 0)
        return fail(HEAPD_E_FORMAT, "%s is not a heapd %s", reader->path, reader->format->noun);
    reader->end = file.st_size - (off_t)sizeof(uint64_t);
    if (reader->end < (off_t)sizeof preamble)
        return packed_damaged(reader, "it is cut short");
    reader->version = preamble.version;
    if (preamble.version == 0 || preamble.version > reader->format->preamble.version)
        return fail(
            HEAPD_E_VERSION, "the %s %s has format version %u, and this library reads up to %u",
            reader->format->noun, reader->path, preamble.version, reader->format->preamble.version);
    return 0;
}

static int reader_check_sum(struct packed_reader *reader)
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
        error = packed_damaged(reader, "its checksum is wrong, so it was changed or cut short");
    return error;
}

static bool reader_drained(const struct packed_reader *reader)
{
    return reader->in.pos == reader->in.size && reader->offset == reader->end;
}

/* Fills `out`, unless the frame ends first. */
static int reader_decompress(struct packed_reader *reader, ZSTD_outBuffer *out)
{
    while (out->pos < out->size && !reader->frame_ended) {
        int error = reader->in.pos == reader->in.size ? reader_refill(reader) : 0;

        if (error)
            return error;
        size_t wanted = ZSTD_decompressStream(reader->decompressor, out, &reader->in);

        if (ZSTD_getErrorCode(wanted) == ZSTD_error_memory_allocation)
            return fail(HEAPD_E_SYSTEM, "out of memory for reading %s", reader->path);
        if (ZSTD_isError(wanted))
            return packed_damaged(reader, ZSTD_getErrorName(wanted));
        reader->frame_ended = wanted == 0;
        if (!reader->frame_ended && out->pos < out->size && reader_drained(reader))
            return packed_damaged(reader, "its compressed data is cut short");
    }
    return 0;
}

uint32_t packed_version(const struct packed_reader *reader)
{
    return reader->version;
}

int packed_take(struct packed_reader *reader, void *bytes, size_t size)
{
    ZSTD_outBuffer out = {bytes, size, 0};
    int error = reader_decompress(reader, &out);

    if (!error && out.pos < size)
        error = packed_damaged(reader, "it holds less than its header says");
    return error;
}

static int reader_check_end(struct packed_reader *reader)
{
    unsigned char extra;
    ZSTD_outBuffer out = {&extra, 1, 0};
    int error = reader_decompress(reader, &out);

    if (!error && (out.pos > 0 || !reader_drained(reader)))
        error = packed_damaged(reader, "it holds more than its header says");
    return error;
}

static int reader_take_file(struct packed_reader *reader,
                            int (*take)(struct packed_reader *reader, void *context), void *context)
{
    int error = reader_check_preamble(reader);

    if (error || (error = reader_check_sum(reader)))
        return error;
    reader->offset = sizeof(struct packed_preamble);
    reader->in = (ZSTD_inBuffer){0};
    ZSTD_DCtx_setParameter(reader->decompressor, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
    error = take(reader, context);
    return error ? error : reader_check_end(reader);
}

int packed_read(const char *path, const struct packed_format *format,
                int (*take)(struct packed_reader *reader, void *context), void *context)
{
    DEFER_CANCELLATION;
    RESERVE_STANDARD_STREAMS;
    struct packed_reader *reader = calloc(1, sizeof *reader);
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    int error;

    if (reader && decompressor) {
        reader->path = path;
        reader->format = format;
        reader->decompressor = decompressor;
        /* Without O_NONBLOCK, a FIFO would hang the call before it could be refused. */
        reader->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        error = reader->fd < 0 ? read_failed(reader) : reader_take_file(reader, take, context);
        close_quietly(reader->fd);
    } else {
        error = fail(HEAPD_E_SYSTEM, "out of memory for reading a %s", format->noun);
    }
    ZSTD_freeDCtx(decompressor);
    free(reader);
    return error;
}

/* Keeps the errno of its first failure, and writes nothing after it. */
struct packed_writer {
    struct atomic_file file;
    ZSTD_CCtx *compressor;
    XXH64_state_t checksum;
    int failure;
    unsigned char buffer[BUFFER_SIZE];
};

static void writer_put(struct packed_writer *writer, const void *bytes, size_t size)
{
    XXH64_update(&writer->checksum, bytes, size);
    if (!writer->failure && fwrite(bytes, 1, size, writer->file.stream) != size)
        writer->failure = errno;
}

static void writer_compress(struct packed_writer *writer, const void *bytes, size_t size,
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

void packed_put(struct packed_writer *writer, const void *bytes, size_t size)
{
    writer_compress(writer, bytes, size, ZSTD_e_continue);
}

/* Puts the file in place, or drops it if there is an error. */
static void writer_finish(struct packed_writer *writer, int error)
{
    writer_compress(writer, "", 0, ZSTD_e_end);

    uint64_t checksum = XXH64_digest(&writer->checksum);
    writer_put(writer, &checksum, sizeof checksum);
    if (error || writer->failure)
        atomic_file_abandon(&writer->file);
    else if (!atomic_file_commit(&writer->file, true))
        writer->failure = errno;
}

int packed_write(const char *path, const struct packed_format *format,
                 int (*put)(struct packed_writer *writer, const void *context), const void *context)
{
    DEFER_CANCELLATION;
    RESERVE_STANDARD_STREAMS;
    struct stat existing;

    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return fail(HEAPD_E_INVALID, "cannot write a %s to %s: not a regular file", format->noun,
                    path);

    struct packed_writer *writer = calloc(1, sizeof *writer);
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    bool opened = writer && compressor && atomic_file_open(&writer->file, path);
    int failure = errno;
    int error = 0;

    if (opened) {
        writer->compressor = compressor;
        XXH64_reset(&writer->checksum, 0);
        writer_put(writer, &format->preamble, sizeof format->preamble);
        error = put(writer, context);
        writer_finish(writer, error);
        failure = writer->failure;
    }
    ZSTD_freeCCtx(compressor);
    free(writer);
    errno = failure;
    return failure && !error
               ? fail(HEAPD_E_SYSTEM, "cannot write the %s %s: %m", format->noun, path)
               : error;
}
