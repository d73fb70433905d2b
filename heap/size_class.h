/* How a request becomes a total block size. The daemon and the library must agree on it. */
#pragma once

#include "util/arithmetic.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    HEAP_ALIGNMENT = 16,
    HEAP_MAX_ALIGNMENT = 2 << 20,
    HEAP_CHUNK = 64 << 10,
    HEAP_GRAIN = 1 << 10,
    HEAP_HEADER = 16,
    HEAP_MIN_BLOCK = 48,
    HEAP_DEBUG_HEADER = 32,
    HEAP_DEBUG_MIN_BLOCK = 64,
    HEAP_GUARD = 8,
    SIZE_CLASSES = 51,
    SIZE_CLASS_MAX = 16384,
};

#define HEAP_MAX_RESERVE (UINT64_C(64) << 30)
#define HEAP_MAX_REQUEST UINT64_C(0xffffffff)

/* The smallest class that holds a total size from 32 to SIZE_CLASS_MAX. The step between classes
 * is 16 bytes up to 256, and grows fourfold at 256, 1024 and 4096. */
static inline unsigned size_class_of(uint64_t size)
{
    unsigned band = (log2_floor((size - 1) | 128) - 6) / 2;

    return (unsigned)((size - 1) >> (4 + 2 * band)) + 12 * band - 1;
}

static inline uint32_t size_class_size(unsigned size_class)
{
    unsigned band = size_class < 15 ? 0 : (size_class - 3) / 12;

    return (size_class + 2 - 12 * band) << (4 + 2 * band);
}

static inline bool size_is_class(uint64_t size)
{
    return size <= SIZE_CLASS_MAX && size_class_size(size_class_of(size)) == size;
}

/* The total size that serves a request of at most HEAP_MAX_REQUEST bytes. */
static inline uint64_t size_for_request(uint64_t requested, bool debug)
{
    uint64_t size = debug
                        ? max_u64(requested + HEAP_DEBUG_HEADER + HEAP_GUARD, HEAP_DEBUG_MIN_BLOCK)
                        : max_u64(requested + HEAP_HEADER, HEAP_MIN_BLOCK);

    return size <= SIZE_CLASS_MAX ? size_class_size(size_class_of(size))
                                  : round_up(size, HEAP_ALIGNMENT);
}

/* A block is in the chunk where its payload starts. So the first slot of a run, whose header ends
 * the chunk before, has the chunk's alignment, and every other has that of its size. */
static inline uint64_t chunk_of(uint64_t offset)
{
    return (offset + HEAP_HEADER) / HEAP_CHUNK;
}

static inline uint32_t chunk_position(uint64_t offset)
{
    return (uint32_t)((offset + HEAP_HEADER) % HEAP_CHUNK);
}

/* Not for chunk 0, which has no room for a header before it. */
static inline uint64_t chunk_first_offset(uint64_t chunk)
{
    return chunk * HEAP_CHUNK - HEAP_HEADER;
}

static inline uint32_t run_capacity(uint64_t slot_size)
{
    return (uint32_t)(HEAP_CHUNK / slot_size);
}

/* Grains are counted as chunks are: a payload starts at the grain, and its header lies before. */
static inline uint32_t grain_of(uint64_t offset)
{
    return (uint32_t)((offset + HEAP_HEADER) / HEAP_GRAIN);
}

/* Not for grain 0. */
static inline uint64_t grain_offset(uint64_t grain)
{
    return grain * HEAP_GRAIN - HEAP_HEADER;
}

static inline uint32_t grains_for_request(uint64_t requested)
{
    return grain_of(requested + HEAP_GRAIN - 1);
}

enum {
    BINS_PER_LEVEL = 16
};

/* The bin for free space of a length, in any unit. Each power of two is a level of bins. */
static inline unsigned bin_of(uint32_t units)
{
    unsigned shift = log2_floor(units | BINS_PER_LEVEL) - log2_floor(BINS_PER_LEVEL);

    return shift * BINS_PER_LEVEL + (units >> shift);
}

/* A ref is a generation, never 0, above the block's offset in units of HEAP_ALIGNMENT. */
static inline uint64_t ref_make(uint64_t offset, uint32_t generation)
{
    return (uint64_t)generation << 32 | offset / HEAP_ALIGNMENT;
}

static inline uint64_t ref_offset(uint64_t ref)
{
    return (ref & UINT32_MAX) * HEAP_ALIGNMENT;
}

static inline uint32_t ref_generation(uint64_t ref)
{
    return (uint32_t)(ref >> 32);
}
