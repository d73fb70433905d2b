/* Tells a file's format from its first bytes, and holds the rules that every format shares. */
#include "tools/loader/formats.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const image_part_names[IMAGE_PARTS] = {"text", "rodata", "data"};

bool image_refuse(struct image *image, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(image->error, sizeof image->error, format, arguments);
    va_end(arguments);
    return false;
}

bool image_place(struct image *image, enum image_part part, uint32_t address, uint64_t size,
                 uint64_t span)
{
    struct image_segment *segment = &image->segments[part];
    const char *name = image_part_names[part];

    if (span == 0)
        return true;
    if (address % IMAGE_PAGE_SIZE)
        return image_refuse(image, "the %s segment at 0x%08x is not page aligned", name, address);
    if (span > IMAGE_MAX_SIZE)
        return image_refuse(image, "the %s segment has %" PRIu64 " bytes; the limit is %u", name,
                            span, IMAGE_MAX_SIZE);
    if (address + span > UINT64_C(1) << 32)
        return image_refuse(image, "the %s segment at 0x%08x ends above 4 GiB", name, address);

    segment->bytes = calloc(size ? size : 1, 1);
    if (!segment->bytes)
        return image_refuse(image, "no memory for the %s segment", name);
    segment->address = address;
    segment->size = (uint32_t)size;
    return true;
}

static bool has_magic(const uint8_t *file, size_t size, size_t offset, const char *magic)
{
    return size >= offset + strlen(magic) && memcmp(file + offset, magic, strlen(magic)) == 0;
}

static bool parse_by_format(struct image *image, const uint8_t *file, size_t size)
{
    if (has_magic(file, size, 0, ELFMAG))
        return elf_parse(image, file, size);
    if (has_magic(file, size, 0, "3DSX"))
        return homebrew_parse(image, file, size);
    if (has_magic(file, size, NCCH_MAGIC_OFFSET, "NCCH"))
        return ncch_parse(image, file, size);
    if (size >= sizeof(uint32_t) && load_le32(file) == CIA_HEADER_SIZE)
        return cia_parse(image, file, size);
    if (has_magic(file, size, NCCH_MAGIC_OFFSET, "NCSD"))
        return image_refuse(image, "this is a cartridge image (NCSD): extract its NCCH first");
    if (size < NCCH_MAGIC_OFFSET + strlen("NCCH"))
        return image_refuse(
            image, "not an ELF, 3DSX or CIA file, and too short for an NCCH (%zu bytes)", size);
    return image_refuse(image, "not an ELF, 3DSX, CIA or NCCH file");
}

static bool check_entry(struct image *image)
{
    const struct image_segment *text = &image->segments[IMAGE_TEXT];

    if (text->size == 0)
        return image_refuse(image, "the program has no text segment");
    if (image->entry - text->address >= text->size)
        return image_refuse(image, "the entry point 0x%08x is outside the text", image->entry);
    return true;
}

bool image_parse(struct image *image, const void *file, size_t size)
{
    *image = (struct image){0};
    if (parse_by_format(image, file, size) && check_entry(image))
        return true;
    image_deinit(image);
    return false;
}

/* A game's file has gigabytes of assets after its code. Mapping it reads only what is needed. */
static bool parse_descriptor(struct image *image, int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return image_refuse(image, "not a regular file");
    if (status.st_size == 0)
        return image_refuse(image, "the file is empty");

    size_t size = (size_t)status.st_size;
    void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file == MAP_FAILED)
        return image_refuse(image, "%s", strerror(errno));
    bool parsed = image_parse(image, file, size);
    munmap(file, size);
    return parsed;
}

bool image_read(struct image *image, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    *image = (struct image){0};
    if (fd < 0)
        return image_refuse(image, "%s", strerror(errno));
    bool parsed = parse_descriptor(image, fd);
    close(fd);
    return parsed;
}

void image_deinit(struct image *image)
{
    for (int part = 0; part < IMAGE_PARTS; part++) {
        free(image->segments[part].bytes);
        image->segments[part] = (struct image_segment){0};
    }
}
