/* make_ncch PROGRAM PLAIN PACKED writes a program as an NCCH twice: as it is, and compressed. */
#include "tests/programs/ncch_writer.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static void write_file(const struct image *image, bool compress, const char *path)
{
    struct ncch ncch = ncch_write(image, compress);
    FILE *file = fopen(path, "wb");

    if (!file || fwrite(ncch.bytes, ncch.size, 1, file) != 1 || fclose(file) != 0)
        err(1, "%s", path);
    free(ncch.bytes);
}

int main(int argc, char **argv)
{
    struct image image;

    if (argc != 4)
        errx(2, "usage: make_ncch PROGRAM PLAIN PACKED");
    if (!image_read(&image, argv[1]))
        errx(1, "%s: %s", argv[1], image.error);
    write_file(&image, false, argv[2]);
    write_file(&image, true, argv[3]);
    image_deinit(&image);
    return 0;
}
