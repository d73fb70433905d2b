/* Writes a checkpoint file: to a temporary name, then to the disk, and only then into place. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "client/checkpoint/checkpoint.h"
#include "client/checkpoint/format.h"
#include "client/core/error.h"

/* After the first failure, whose errno it keeps, it does nothing more. */
struct writer {
    FILE *file;
    ZSTD_CCtx *compressor;
    XXH64_state_t checksum;
    int failure;
    unsigned char buffer[CHECKPOINT_BUFFER_SIZE];
};

static void writer_put(struct writer *writer, const void *bytes, size_t size)
{
    XXH64_update(&writer->checksum, bytes, size);
    if (!writer->failure && fwrite(bytes, 1, size, writer->file) != size)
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
                                       .page_count = checkpoint->page_count,
                                       .state_size = (uint32_t)checkpoint->state_size,
                                       .blob_size = (uint32_t)checkpoint->blob_size};

    writer_compress(writer, &header, sizeof header, ZSTD_e_continue);
    writer_compress(writer, checkpoint->state, checkpoint->state_size, ZSTD_e_continue);
    writer_compress(writer, checkpoint->blob, checkpoint->blob_size, ZSTD_e_continue);
    for (size_t i = 0; i < checkpoint->span_count; i++) {
        const struct page_span *span = &checkpoint->spans[i];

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
    if (!writer->failure && (fflush(writer->file) != 0 || fsync(fileno(writer->file)) != 0))
        writer->failure = errno;
}

/* Closes `fd`. Returns 0 or an errno. */
static int file_fill(int fd, const heapd_checkpoint *checkpoint)
{
    struct writer *writer = calloc(1, sizeof *writer);
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    FILE *file = fdopen(fd, "w");
    int failure = ENOMEM;

    if (writer && compressor && file) {
        writer->file = file;
        writer->compressor = compressor;
        writer_put_file(writer, checkpoint);
        failure = writer->failure;
    }
    if ((file ? fclose(file) : close(fd)) != 0 && !failure)
        failure = errno;
    ZSTD_freeCCtx(compressor);
    free(writer);
    return failure;
}

/* Makes the rename last. Either file would be whole after a power cut, so a failure is no error. */
static void folder_sync(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

/* Returns 0 or an errno. */
static int file_replace(const char *path, const heapd_checkpoint *checkpoint)
{
    char temporary[PATH_MAX];

    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= (int)sizeof temporary)
        return ENAMETOOLONG;
    int fd = mkostemp(temporary, O_CLOEXEC);

    if (fd < 0)
        return errno;
    int failure = file_fill(fd, checkpoint);

    if (!failure && rename(temporary, path) != 0)
        failure = errno;
    if (failure)
        unlink(temporary);
    else
        folder_sync(dirname(temporary));
    return failure;
}

int heapd_checkpoint_write_file(const heapd_checkpoint *checkpoint, const char *path)
{
    char resolved[PATH_MAX];
    struct stat existing;

    if (!checkpoint || !path)
        return fail_missing("a checkpoint or its path");
    /* The rename would replace a device, or a symbolic link rather than what it points to. */
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return fail(HEAPD_E_INVALID, "cannot write a checkpoint to %s: not a regular file", path);
    errno = file_replace(realpath(path, resolved) ? resolved : path, checkpoint);
    return errno ? fail(HEAPD_E_SYSTEM, "cannot write the checkpoint %s: %m", path) : 0;
}
