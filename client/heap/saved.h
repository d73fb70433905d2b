/* The contents of a saved heap's file, which docs/structures.md describes.
 *
 *     header | group... | name...
 *     group: up to SAVED_GROUP blocks in address order, and then the payload of each
 */
#pragma once

#include "client/file/packed.h"
#include "heapd.h"

#define SAVED_FORMAT (&(const struct packed_format){{"HEAPDSAV", 1}, "saved heap"})

enum {
    SAVED_GROUP = 1024,
    SAVED_HEAP_FLAGS = HEAPD_DEBUG | HEAPD_COMMON,
};

struct saved_header {
    uint64_t reserved;
    uint64_t block_count;
    uint32_t name_count;
    uint32_t flags;
};

struct saved_block {
    heapd_ref ref; /* with a generation of 0 if the block had not been shared */
    uint64_t size;
    uint32_t requested;
    uint32_t flags; /* HEAPD_BLOCK_READ_ONLY, or 0 */
};

struct saved_name {
    char text[HEAPD_NAME_SIZE];
    heapd_ref ref;
};

static_assert(sizeof(struct saved_header) == 24 && sizeof(struct saved_block) == 24 &&
                  sizeof(struct saved_name) == 72,
              "no padding");
