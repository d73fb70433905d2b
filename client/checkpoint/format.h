/* The contents of a checkpoint file, which docs/checkpoints.md describes: a header, the identity
 * (from version 2), the state, the blob, and page records in ascending order. */
#pragma once

#include "client/file/packed.h"

#define CHECKPOINT_MAGIC "HEAPDCKP"

enum {
    CHECKPOINT_VERSION = 2
};

/* A page record is a 32-bit page number, and then the page. */
struct checkpoint_header {
    uint64_t frame;
    uint64_t page_count;
    uint32_t state_size, blob_size;
};

static_assert(sizeof(struct checkpoint_header) == 24, "no padding");
