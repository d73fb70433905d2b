/* The container of every file that the library writes. All is little-endian.
 *
 *     magic (8 bytes) | version (4) | one zstd frame | the XXH64 of all that came before (8)
 *
 * The checksum catches damage before anything is decoded. A file can still be made to lie, so
 * whoever reads the contents must believe nothing in them. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "structs are stored as they are");

struct packed_preamble {
    char magic[8];
    uint32_t version;
};

struct packed_format {
    /* Of the version that is written. All from 1 up to it are read. */
    struct packed_preamble preamble;
    const char *noun; /* for messages, such as "checkpoint" */
};

struct packed_reader;
struct packed_writer;

/* Checks the file, and has `take` read all of its contents. */
int packed_read(const char *path, const struct packed_format *format,
                int (*take)(struct packed_reader *reader, void *context), void *context);
uint32_t packed_version(const struct packed_reader *reader);
int packed_take(struct packed_reader *reader, void *bytes, size_t size);
/* Fails with HEAPD_E_FORMAT. */
int packed_damaged(const struct packed_reader *reader, const char *cause);

/* Has `put` write the contents. Unless that or a write fails, the file is replaced in one step,
 * and is on the disk. */
int packed_write(const char *path, const struct packed_format *format,
                 int (*put)(struct packed_writer *writer, const void *context),
                 const void *context);
/* After a failure it does nothing, and packed_write reports that. */
void packed_put(struct packed_writer *writer, const void *bytes, size_t size);
