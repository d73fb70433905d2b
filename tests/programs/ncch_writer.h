/* Writes an image as an NCCH, with NCCH_PADDING in every byte that means nothing. */
#pragma once

#include "tools/loader/image.h"

enum {
    NCCH_PADDING = 0xa5,
    NCCH_EXEFS = 0x800, /* where the ExeFS header goes; .code is its second entry */
    NCCH_CODE = 0xc00,
};

struct ncch {
    uint8_t *bytes; /* the caller frees it */
    size_t size, code_size;
};

struct ncch ncch_write(const struct image *image, bool compress);
void store_le32(uint8_t *at, size_t value);
