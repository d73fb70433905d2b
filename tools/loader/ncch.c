/* Reads the 3DS's NCCH container. The extended header says where the segments go, and the file
 * ".code" in the ExeFS holds their bytes, each segment from a page boundary. A CIA, which is the
 * console's installable package, has an NCCH as its first content. */
#include "tools/loader/formats.h"

#include <stdlib.h>

enum {
    /* Offsets in the file. */
    NCCH_UNIT_SHIFT = 0x18e,
    NCCH_FLAGS = 0x18f,
    NCCH_EXEFS_OFFSET = 0x1a0,
    NCCH_EXEFS_SIZE = 0x1a4,
    NCCH_CODE_FLAGS = 0x20d,
    NCCH_SEGMENTS = 0x210,
    NCCH_STACK_SIZE = 0x21c,
    NCCH_BSS_SIZE = 0x23c,
    NCCH_HEADERS_END = 0x240,

    NCCH_NOT_ENCRYPTED = 1 << 2,
    NCCH_CODE_COMPRESSED = 1 << 0,
    NCCH_UNIT = 0x200,
    NCCH_MAX_UNIT_SHIFT = 16,
    NCCH_SEGMENT_STRIDE = 0x10,

    EXEFS_HEADER_SIZE = 0x200,
    EXEFS_ENTRIES = 10,
    EXEFS_ENTRY_SIZE = 16,
    EXEFS_NAME_SIZE = 8,

    /* The sizes of a CIA's certificates, ticket and title metadata, which precede its content. */
    CIA_PART_SIZES = 8,
    CIA_PART_SIZES_END = 20,
    CIA_ALIGNMENT = 64,
};

static bool narrow_to_exefs(struct image *image, struct bytes *part)
{
    struct bytes file = *part;
    unsigned shift = file.data[NCCH_UNIT_SHIFT];

    if (shift > NCCH_MAX_UNIT_SHIFT)
        return image_refuse(image, "the NCCH's media unit is impossible (shift %u)", shift);

    uint64_t unit = (uint64_t)NCCH_UNIT << shift;
    uint64_t offset = load_le32(file.data + NCCH_EXEFS_OFFSET) * unit;
    uint64_t size = load_le32(file.data + NCCH_EXEFS_SIZE) * unit;
    if (size == 0)
        return image_refuse(image, "the NCCH has no ExeFS, so it holds no program");
    if (offset < NCCH_HEADERS_END)
        return image_refuse(image, "the NCCH's ExeFS overlaps its headers");
    if (offset + size > file.size)
        return image_refuse(image, "the file is cut: its %zu bytes end before its ExeFS does",
                            file.size);
    *part = (struct bytes){file.data + offset, size};
    return true;
}

static bool narrow_to_code(struct image *image, struct bytes *part)
{
    struct bytes exefs = *part;

    for (size_t i = 0; i < EXEFS_ENTRIES; i++) {
        const uint8_t *entry = exefs.data + i * EXEFS_ENTRY_SIZE;
        uint64_t offset = EXEFS_HEADER_SIZE + (uint64_t)load_le32(entry + EXEFS_NAME_SIZE);
        uint64_t size = load_le32(entry + EXEFS_NAME_SIZE + 4);

        if (strncmp((const char *)entry, ".code", EXEFS_NAME_SIZE) != 0)
            continue;
        if (offset + size > exefs.size)
            return image_refuse(image, "the NCCH's .code reaches past the end of its ExeFS");
        *part = (struct bytes){exefs.data + offset, size};
        return true;
    }
    return image_refuse(image, "the NCCH's ExeFS has no .code");
}

static bool load_segments(struct image *image, const uint8_t *headers, struct bytes code)
{
    uint64_t offset = 0;

    for (enum image_part part = 0; part < IMAGE_PARTS; part++) {
        const uint8_t *entry = headers + NCCH_SEGMENTS + (size_t)part * NCCH_SEGMENT_STRIDE;
        uint64_t room = (uint64_t)load_le32(entry + 4) * IMAGE_PAGE_SIZE;
        uint64_t size = load_le32(entry + 8);
        uint64_t bss_size = part == IMAGE_DATA ? image->bss_size : 0;

        /* Some tools count the BSS in the data's size, though not in its pages. */
        if (size > room && size >= bss_size)
            size -= bss_size;
        if (size > room)
            return image_refuse(image, "the %s segment has more bytes than its pages hold",
                                image_part_names[part]);
        if (size > 0 && offset + size > code.size)
            return image_refuse(image, "the NCCH's .code ends inside the %s segment",
                                image_part_names[part]);
        if (!image_place(image, part, load_le32(entry), size, size + bss_size))
            return false;
        if (size > 0)
            memcpy(image->segments[part].bytes, code.data + offset, size);
        offset += room;
    }
    image->entry = image->segments[IMAGE_TEXT].address;
    return true;
}

static bool load_packed_segments(struct image *image, const uint8_t *headers, struct bytes packed)
{
    size_t size;
    uint8_t *code = lzss_unpack(image, packed.data, packed.size, &size);
    bool loaded = code && load_segments(image, headers, (struct bytes){code, size});

    free(code);
    return loaded;
}

bool ncch_parse(struct image *image, const uint8_t *file, size_t size)
{
    struct bytes code = {file, size};

    if (size < NCCH_HEADERS_END)
        return image_refuse(image, "the file is cut: it ends inside the NCCH's headers");
    if (!(file[NCCH_FLAGS] & NCCH_NOT_ENCRYPTED))
        return image_refuse(image, "the NCCH is encrypted: decrypt it first");
    if (!narrow_to_exefs(image, &code) || !narrow_to_code(image, &code))
        return false;

    image->stack_size = load_le32(file + NCCH_STACK_SIZE);
    image->bss_size = load_le32(file + NCCH_BSS_SIZE);
    if (file[NCCH_CODE_FLAGS] & NCCH_CODE_COMPRESSED)
        return load_packed_segments(image, file, code);
    return load_segments(image, file, code);
}

bool cia_parse(struct image *image, const uint8_t *file, size_t size)
{
    uint64_t content = round_up(CIA_HEADER_SIZE, CIA_ALIGNMENT);

    for (size_t at = CIA_PART_SIZES; at < CIA_PART_SIZES_END && content <= size; at += 4)
        content += round_up(load_le32(file + at), CIA_ALIGNMENT);
    if (content + NCCH_HEADERS_END > size)
        return image_refuse(image, "the file is cut: it ends before the CIA's content");
    if (memcmp(file + content + NCCH_MAGIC_OFFSET, "NCCH", 4) != 0)
        return image_refuse(image, "the CIA's content is encrypted, or no NCCH: decrypt it first");
    return ncch_parse(image, file + content, size - content);
}
