/* What a debug heap has in the header of each live block. */
#pragma once

#include "heap/size_class.h"

#include <assert.h>

/* It fills the header, so that a short underrun lands on it. */
struct debug_header {
    uint64_t magic;
    uint32_t alloc_id;
    uint32_t site; /* the client's to write, as site_encode gives it */
    uint64_t guard[2];
};

static_assert(sizeof(struct debug_header) == HEAP_DEBUG_HEADER, "the stamp fills the header");

/* The number is there twice, so that damage to it shows as it does in the rest of the header. */
static inline uint32_t site_encode(uint16_t number)
{
    return (uint32_t)number << 16 | number;
}
