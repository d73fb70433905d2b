/* The layout of a checkpoint file, which docs/checkpoints.md describes. All is little-endian.
 *
 *     file:     preamble, one zstd frame, the XXH64 of all that came before
 *     contents: header, identity (from version 2), state, blob, page records in ascending order
 */
#pragma once

#include <assert.h>
#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define CHECKPOINT_MAGIC "HEAPDCKP"

enum {
    CHECKPOINT_VERSION = 2,
    CHECKPOINT_MAX_WINDOW_LOG = 23,
    CHECKPOINT_BUFFER_SIZE = 128 * 1024,
};

struct checkpoint_preamble {
    char magic[8];
    uint32_t version;
};

/* A page record is a 32-bit page number, and then the page. */
struct checkpoint_header {
    uint64_t frame;
    uint64_t page_count;
    uint32_t state_size, blob_size;
};

static_assert(sizeof(struct checkpoint_preamble) == 12, "no padding");
static_assert(sizeof(struct checkpoint_header) == 24, "no padding");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "structs are stored as they are");
