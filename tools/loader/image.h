/* A guest program as the loaders understand it: text, rodata and data, each at a page boundary.
 *
 * The file is untrusted. Whatever it holds, reading it takes time and memory in proportion to its
 * size and the image's, and a file that is cut, encrypted or inconsistent is refused with the
 * cause. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IMAGE_PAGE_SIZE 0x1000U
/* For each segment, and for the unpacked code of an NCCH. No console has more memory. */
#define IMAGE_MAX_SIZE (256U << 20)

enum image_part {
    IMAGE_TEXT,
    IMAGE_RODATA,
    IMAGE_DATA,
    IMAGE_PARTS,
};

struct image_segment {
    uint32_t address;
    uint32_t size; /* 0 if the program has no such segment */
    uint8_t *bytes;
};

struct image {
    struct image_segment segments[IMAGE_PARTS];
    uint32_t bss_size;   /* zeros, directly after the data */
    uint32_t stack_size; /* 0 if the file does not say */
    uint32_t entry;      /* with bit 0 set for Thumb */
    char error[160];     /* why the file was refused */
};

/* Read an ARM ELF executable, a 3DSX, or an unencrypted CIA or NCCH. On failure only
 * `image->error` is set. */
bool image_parse(struct image *image, const void *file, size_t size);
bool image_read(struct image *image, const char *path);
void image_deinit(struct image *image);
