/* Reads 3DSX, the format of 3DS homebrew. Its segments have no addresses of their own, so they are
 * put where the console's loader puts them, and their pointers are patched to match.
 *
 *     header | 3 relocation headers | text, rodata and data | each segment's relocation tables */
#include "tools/loader/formats.h"

enum {
    /* Offsets in the header. */
    HEADER_SIZE = 4,
    RELOCATION_HEADER_SIZE = 6,
    SEGMENT_SIZES = 16,
    BSS_SIZE = 28,
    HEADER_END = 32,

    BASE_ADDRESS = 0x100000,
    WORD = 4,
    OFFSET_BITS = 28, /* of a word to patch; the bits above them give its kind */
};

/* A relocation header has a count of entries for each table. Any further tables are skipped. */
enum {
    TABLE_ABSOLUTE,
    TABLE_RELATIVE,
    KNOWN_TABLES
};

/* Takes the next `size` bytes of the file, or returns NULL if it ends before them. */
static const uint8_t *take(struct image *image, struct bytes *rest, uint64_t size, const char *what)
{
    if (size > rest->size) {
        image_refuse(image, "the file is cut: it ends inside the 3DSX's %s", what);
        return NULL;
    }
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return rest->data - size;
}

static bool load_segments(struct image *image, const uint8_t *header, struct bytes *rest)
{
    uint32_t address = BASE_ADDRESS;

    image->entry = BASE_ADDRESS;
    image->bss_size = load_le32(header + BSS_SIZE);
    for (enum image_part part = 0; part < IMAGE_PARTS; part++) {
        uint32_t span = load_le32(header + SEGMENT_SIZES + (size_t)part * WORD);
        uint32_t bss_size = part == IMAGE_DATA ? image->bss_size : 0;

        if (bss_size > span)
            return image_refuse(image, "the 3DSX's BSS is larger than the data that includes it");
        const uint8_t *bytes = take(image, rest, span - bss_size, image_part_names[part]);
        if (!bytes || !image_place(image, part, address, span - bss_size, span))
            return false;
        if (span > bss_size)
            memcpy(image->segments[part].bytes, bytes, span - bss_size);
        address += (uint32_t)round_up(span, IMAGE_PAGE_SIZE);
    }
    return true;
}

static bool word_patch(const struct image_segment *segment, uint32_t offset, bool relative)
{
    uint32_t word = load_le32(segment->bytes + offset);
    uint32_t kind = word >> OFFSET_BITS;

    word = BASE_ADDRESS + word % (1U << OFFSET_BITS);
    if (relative)
        word -= segment->address + offset;
    /* ARM's unwinding tables use 31-bit offsets. */
    if (kind == 1)
        word &= INT32_MAX;
    word = htole32(word);
    memcpy(segment->bytes + offset, &word, sizeof word);
    return kind == 0 || (kind == 1 && relative);
}

/* Each entry is a number of words to skip, and a number of words to patch. */
static bool table_apply(struct image *image, enum image_part part, const uint8_t *entries,
                        uint32_t count, bool relative)
{
    const struct image_segment *segment = &image->segments[part];
    uint64_t offset = 0;

    for (const uint8_t *entry = entries; count--; entry += WORD) {
        offset += (uint64_t)load_le16(entry) * WORD;
        for (unsigned left = load_le16(entry + 2); left > 0; left--, offset += WORD) {
            if (offset + WORD > segment->size)
                return image_refuse(image, "a relocation lies outside the %s segment",
                                    image_part_names[part]);
            if (!word_patch(segment, (uint32_t)offset, relative))
                return image_refuse(image, "the relocation at 0x%08x is of an unknown kind",
                                    segment->address + (uint32_t)offset);
        }
    }
    return true;
}

bool homebrew_parse(struct image *image, const uint8_t *file, size_t size)
{
    struct bytes rest = {file, size};

    if (!take(image, &rest, HEADER_END, "header"))
        return false;
    size_t header_size = load_le16(file + HEADER_SIZE);
    size_t counts_size = load_le16(file + RELOCATION_HEADER_SIZE);
    if (header_size < HEADER_END || counts_size < KNOWN_TABLES * WORD || counts_size % WORD)
        return image_refuse(image, "the 3DSX's headers have impossible sizes");
    if (!take(image, &rest, header_size - HEADER_END + IMAGE_PARTS * counts_size, "headers") ||
        !load_segments(image, file, &rest))
        return false;

    const uint8_t *counts = file + header_size;
    for (enum image_part part = 0; part < IMAGE_PARTS; part++) {
        for (size_t table = 0; table < counts_size / WORD; table++, counts += WORD) {
            uint32_t count = load_le32(counts);
            const uint8_t *entries = take(image, &rest, (uint64_t)count * WORD, "relocations");

            if (!entries || (table < KNOWN_TABLES &&
                             !table_apply(image, part, entries, count, table == TABLE_RELATIVE)))
                return false;
        }
    }
    return true;
}
