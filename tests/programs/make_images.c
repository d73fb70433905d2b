/* make_images PROGRAM writes the program into the current folder in each of the 3DS's formats. */
#include "tests/programs/image_writer.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static void write_file(struct written written, const char *path)
{
    FILE *file = fopen(path, "wb");

    if (!file || fwrite(written.bytes, written.size, 1, file) != 1 || fclose(file) != 0)
        err(1, "%s", path);
    free(written.bytes);
}

int main(int argc, char **argv)
{
    static uint8_t pointers[32];
    struct image image;

    if (argc != 2)
        errx(2, "usage: make_images PROGRAM");
    if (!image_read(&image, argv[1]))
        errx(1, "%s: %s", argv[1], image.error);
    write_file(ncch_write(&image, false), "reference.ncch");
    write_file(ncch_write(&image, true), "reference-packed.ncch");
    write_file(cia_write(&image), "reference.cia");

    /* The fuzzer's seed needs something to relocate. */
    struct image relocated = image;
    relocated.segments[IMAGE_RODATA] = (struct image_segment){0, sizeof pointers, pointers};
    write_file(homebrew_write(&relocated), "relocated.3dsx");
    image_deinit(&image);
    return 0;
}
