/* An NCCH writer and LZSS packer that share no code or constants with the loader. */
#include "tests/programs/image_writer.h"

#include <stdlib.h>
#include <string.h>

enum {
    STORED = 16, /* bytes at the start that stay uncompressed */
    FOOTER = 11, /* with three bytes of padding */
};

struct match {
    size_t length, distance;
};

void store_le32(uint8_t *at, size_t value)
{
    for (int i = 0; i < 4; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

/* The longest run that ends just below `end`, and that also lies higher up. */
static struct match find_match(const uint8_t *code, size_t size, size_t end)
{
    struct match best = {0};

    for (size_t distance = 3; distance < 0x1003 && end + distance <= size; distance++) {
        size_t length = 0;

        while (length < 18 && end - length > STORED &&
               code[end - 1 - length] == code[end - 1 - length + distance])
            length++;
        if (length > best.length)
            best = (struct match){length, distance};
        if (length == 18)
            break;
    }
    return best;
}

/* Packs in place, and returns the new size. The code must be compressible. */
static size_t pack(uint8_t *code, size_t size)
{
    uint8_t *stream = calloc(2, size); /* in the order in which it will be read */
    size_t used = 0;

    for (size_t end = size; end > STORED;) {
        uint8_t *flags = &stream[used++];

        for (uint8_t bit = 0x80; bit && end > STORED; bit >>= 1) {
            struct match match = find_match(code, size, end);

            if (match.length < 3) {
                stream[used++] = code[--end];
                continue;
            }
            *flags |= bit;
            stream[used++] = (uint8_t)((match.length - 3) << 4 | (match.distance - 3) >> 8);
            stream[used++] = (uint8_t)(match.distance - 3);
            end -= match.length;
        }
    }
    size_t packed = STORED + used + FOOTER;
    if (packed > size)
        abort();
    for (size_t i = 0; i < used; i++)
        code[STORED + i] = stream[used - 1 - i];
    store_le32(code + packed - 8, (size_t)FOOTER << 24 | (used + FOOTER));
    store_le32(code + packed - 4, size - packed);
    free(stream);
    return packed;
}

static size_t pages_of(const struct image_segment *segment)
{
    return (segment->size + 0xfff) / 0x1000;
}

struct written ncch_write(const struct image *image, bool compress)
{
    size_t room = NCCH_CODE;
    size_t code_size = 0;

    for (size_t i = 0; i < 3; i++)
        room += pages_of(&image->segments[i]) * 0x1000;
    uint8_t *file = memset(malloc(room), NCCH_PADDING, room);

    for (size_t i = 0; i < 3; i++) {
        const struct image_segment *segment = &image->segments[i];

        store_le32(file + 0x210 + 0x10 * i, segment->address);
        store_le32(file + 0x214 + 0x10 * i, pages_of(segment));
        store_le32(file + 0x218 + 0x10 * i, segment->size);
        if (segment->size)
            memcpy(file + NCCH_CODE + code_size, segment->bytes, segment->size);
        code_size += pages_of(segment) * 0x1000;
    }
    if (compress)
        code_size = pack(file + NCCH_CODE, code_size);
    size_t size = (NCCH_CODE + code_size + 0x3ff) / 0x400 * 0x400;

    store_le32(file + 0x100, 0x4843434e); /* NCCH */
    file[0x18e] = 1;                      /* units of 0x400 bytes */
    file[0x18f] = 4;
    store_le32(file + 0x1a0, NCCH_EXEFS / 0x400);
    store_le32(file + 0x1a4, (size - NCCH_EXEFS) / 0x400);
    file[0x20d] = compress;
    store_le32(file + 0x21c, image->stack_size ? image->stack_size : 0x4000);
    store_le32(file + 0x23c, image->bss_size);

    uint8_t *entry = memcpy(file + NCCH_EXEFS + 16, ".code\0\0", 8);
    store_le32(entry + 8, NCCH_CODE - NCCH_EXEFS - 0x200);
    store_le32(entry + 12, code_size);
    return (struct written){file, size, code_size};
}

struct written cia_write(const struct image *image)
{
    struct written ncch = ncch_write(image, true);
    uint8_t *file = memset(malloc(CIA_CONTENT + ncch.size), NCCH_PADDING, CIA_CONTENT);

    store_le32(file, 0x2020);
    store_le32(file + 8, 0x41); /* with their padding, these three take 0x100 bytes */
    store_le32(file + 12, 0x40);
    store_le32(file + 16, 1);
    memcpy(file + CIA_CONTENT, ncch.bytes, ncch.size);
    free(ncch.bytes);
    return (struct written){file, CIA_CONTENT + ncch.size, ncch.code_size};
}

struct written homebrew_write(const struct image *image)
{
    const struct image_segment *segments = image->segments;
    size_t size = HOMEBREW_TEXT;
    uint8_t *file = calloc(size + segments[0].size + segments[1].size + segments[2].size + 12, 1);

    store_le32(file, 0x58534433); /* 3DSX */
    store_le32(file + 4, 8 << 16 | 44);
    for (size_t i = 0; i < 3; size += segments[i++].size) {
        store_le32(file + 16 + 4 * i, segments[i].size + (i == 2 ? image->bss_size : 0));
        if (segments[i].size)
            memcpy(file + size, segments[i].bytes, segments[i].size);
    }
    store_le32(file + 28, image->bss_size);
    if (!segments[1].size)
        return (struct written){file, size, 0};
    store_le32(file + 52, 2);
    store_le32(file + 56, 1);
    store_le32(file + size, 1 << 16 | 1);
    store_le32(file + size + 4, 1 << 16 | 0);
    store_le32(file + size + 8, 2 << 16 | 3);
    return (struct written){file, size + 12, 0};
}
