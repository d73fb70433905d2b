/* Unpacks an NCCH's code. The format is LZSS that is read and written from the end to the start:
 *
 *     stored as it is | compressed tail | padding | u24 tail size, u8 footer size | u32 growth
 *
 * The tail's size includes the footer, and the footer's includes the padding. */
#include "tools/loader/formats.h"

#include <stdlib.h>

enum {
    LZSS_MIN_FOOTER = 8,
    LZSS_MIN_LENGTH = 3,
    LZSS_MIN_DISTANCE = 3,
    LZSS_MAX_GROWTH = 8, /* two bytes stand for 18 at most */
};

/* `in` and `out` both move down, and must meet at `stored`. */
struct lzss {
    const uint8_t *packed;
    uint8_t *unpacked;
    size_t in, out, stored, size;
};

static bool copy_literal(struct lzss *lzss)
{
    if (lzss->out == lzss->stored)
        return false;
    lzss->unpacked[--lzss->out] = lzss->packed[--lzss->in];
    return true;
}

static bool copy_match(struct lzss *lzss)
{
    if (lzss->in - lzss->stored < 2)
        return false;
    lzss->in -= 2;

    size_t word = lzss->packed[lzss->in] | (size_t)lzss->packed[lzss->in + 1] << 8;
    size_t length = (word >> 12) + LZSS_MIN_LENGTH;
    size_t distance = (word & 0xfff) + LZSS_MIN_DISTANCE;
    if (length > lzss->out - lzss->stored || lzss->out + distance > lzss->size)
        return false;
    while (length--) {
        lzss->out--;
        lzss->unpacked[lzss->out] = lzss->unpacked[lzss->out + distance];
    }
    return true;
}

static bool unpack_tail(struct lzss *lzss)
{
    while (lzss->in > lzss->stored) {
        unsigned flags = lzss->packed[--lzss->in];

        for (unsigned bit = 0x80; bit && lzss->in > lzss->stored; bit >>= 1)
            if (!(flags & bit ? copy_match(lzss) : copy_literal(lzss)))
                return false;
    }
    return lzss->out == lzss->stored;
}

static bool read_footer(struct image *image, struct lzss *lzss, size_t size)
{
    if (size < LZSS_MIN_FOOTER)
        return image_refuse(image, "the compressed .code is too short for its footer");

    size_t growth = load_le32(lzss->packed + size - 4);
    size_t footer = lzss->packed[size - 5];
    size_t tail = load_le32(lzss->packed + size - 8) & 0xffffff;
    if (footer < LZSS_MIN_FOOTER || footer > tail || tail > size || growth > tail * LZSS_MAX_GROWTH)
        return image_refuse(image, "the compressed .code has a damaged footer");
    if (size + growth > IMAGE_MAX_SIZE)
        return image_refuse(image, "the compressed .code unpacks to %zu bytes; the limit is %u",
                            size + growth, IMAGE_MAX_SIZE);

    lzss->in = size - footer;
    lzss->stored = size - tail;
    lzss->out = lzss->size = size + growth;
    return true;
}

uint8_t *lzss_unpack(struct image *image, const uint8_t *packed, size_t size, size_t *unpacked_size)
{
    struct lzss lzss = {.packed = packed};

    if (!read_footer(image, &lzss, size))
        return NULL;
    lzss.unpacked = malloc(lzss.size);
    if (!lzss.unpacked) {
        image_refuse(image, "no memory to unpack the .code");
        return NULL;
    }
    if (!unpack_tail(&lzss)) {
        image_refuse(image, "the compressed .code is damaged near its byte %zu", lzss.in);
        free(lzss.unpacked);
        return NULL;
    }
    memcpy(lzss.unpacked, packed, lzss.stored);
    *unpacked_size = lzss.size;
    return lzss.unpacked;
}
