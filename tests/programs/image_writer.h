/* Writes an image in the 3DS's formats, with NCCH_PADDING in every byte that means nothing. */
#pragma once

#include "tools/loader/image.h"

enum {
    NCCH_PADDING = 0xa5,
    NCCH_EXEFS = 0x800, /* where the ExeFS header goes; .code is its second entry */
    NCCH_CODE = 0xc00,
    CIA_CONTENT = 0x2140,
    HOMEBREW_TEXT = 44 + 3 * 8, /* after a 3DSX's extended header and relocation headers */
};

struct written {
    uint8_t *bytes; /* the caller frees it */
    size_t size, code_size;
};

struct written ncch_write(const struct image *image, bool compress);
struct written cia_write(const struct image *image);
/* A 3DSX. Words 1 and 2 of its rodata are absolute relocations, and 3 and 4 relative ones. */
struct written homebrew_write(const struct image *image);
void store_le32(uint8_t *at, size_t value);
