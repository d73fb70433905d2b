/* What the readers of the file formats share. Each may leave a partial image behind on failure. */
#pragma once

#include "tools/loader/image.h"
#include "util/arithmetic.h"

#include <endian.h>
#include <string.h>

#define NCCH_MAGIC_OFFSET 0x100
/* A CIA has no magic, but starts with the size of its header, which is always this. */
#define CIA_HEADER_SIZE 0x2020

struct bytes {
    const uint8_t *data;
    size_t size;
};

extern const char *const image_part_names[IMAGE_PARTS];

bool elf_parse(struct image *image, const uint8_t *file, size_t size);
bool homebrew_parse(struct image *image, const uint8_t *file, size_t size); /* 3DSX */
bool cia_parse(struct image *image, const uint8_t *file, size_t size);
bool ncch_parse(struct image *image, const uint8_t *file, size_t size);
/* Returns the unpacked bytes, which the caller frees, or NULL with the cause in `image`. */
uint8_t *lzss_unpack(struct image *image, const uint8_t *packed, size_t size,
                     size_t *unpacked_size);

/* Records the cause, and returns false. */
__attribute__((format(printf, 2, 3))) bool image_refuse(struct image *image, const char *format,
                                                        ...);
/* Gives a segment `size` zeroed bytes, and makes sure that `span` bytes fit at its address. */
bool image_place(struct image *image, enum image_part part, uint32_t address, uint64_t size,
                 uint64_t span);

static inline unsigned load_le16(const uint8_t *bytes)
{
    return bytes[0] | (unsigned)bytes[1] << 8;
}

static inline uint32_t load_le32(const uint8_t *bytes)
{
    uint32_t value;

    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}
