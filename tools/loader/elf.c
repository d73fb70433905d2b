/* Reads 32-bit little-endian ARM executables.
 *
 * A loadable segment's permissions make it text, rodata or data. Linkers start segments in the
 * middle of a page, and may give BSS a segment of its own, so each part grows down to its page
 * boundary and takes in its neighbours of the same kind. */
#include "tools/loader/formats.h"

#include <libelf.h>

/* The addresses that one part's segments cover. Their bytes from the file end at `filled`. */
struct extent {
    uint64_t start, filled, end;
};

static bool is_loaded(const Elf32_Phdr *segment)
{
    return segment->p_type == PT_LOAD && segment->p_memsz > 0;
}

static enum image_part part_of(const Elf32_Phdr *segment)
{
    if (segment->p_flags & PF_X)
        return IMAGE_TEXT;
    return segment->p_flags & PF_W ? IMAGE_DATA : IMAGE_RODATA;
}

static bool check_segment(struct image *image, const Elf32_Phdr *segment, size_t file_size)
{
    uint32_t address = segment->p_vaddr;

    if ((segment->p_flags & PF_X) && (segment->p_flags & PF_W))
        return image_refuse(image, "the segment at 0x%08x is writable and executable", address);
    if (segment->p_filesz > segment->p_memsz)
        return image_refuse(image, "the segment at 0x%08x is larger in the file than in memory",
                            address);
    if (segment->p_filesz > 0 && (uint64_t)segment->p_offset + segment->p_filesz > file_size)
        return image_refuse(image, "the file is cut: it ends inside the segment at 0x%08x",
                            address);
    return true;
}

static bool extent_add(struct image *image, struct extent *extent, const Elf32_Phdr *segment)
{
    const char *name = image_part_names[part_of(segment)];
    uint64_t address = segment->p_vaddr;
    uint64_t page = address - address % IMAGE_PAGE_SIZE;

    if (extent->end == 0)
        extent->start = extent->filled = page;
    else if (address < extent->end)
        return image_refuse(image, "two %s segments overlap or are out of order at 0x%08x", name,
                            segment->p_vaddr);
    else if (page > round_up(extent->end, IMAGE_PAGE_SIZE))
        return image_refuse(image, "a second %s segment at 0x%08x does not adjoin the first", name,
                            segment->p_vaddr);

    if (segment->p_filesz > 0)
        extent->filled = address + segment->p_filesz;
    extent->end = address + segment->p_memsz;
    return true;
}

static bool place_parts(struct image *image, const struct extent extents[IMAGE_PARTS])
{
    for (enum image_part part = 0; part < IMAGE_PARTS; part++) {
        const struct extent *extent = &extents[part];
        uint64_t span = extent->end - extent->start;
        uint64_t size = part == IMAGE_DATA ? extent->filled - extent->start : span;

        if (!image_place(image, part, (uint32_t)extent->start, size, span))
            return false;
    }
    image->bss_size = (uint32_t)(extents[IMAGE_DATA].end - extents[IMAGE_DATA].filled);
    return true;
}

static bool load_segments(struct image *image, const Elf32_Phdr *segments, size_t count,
                          const uint8_t *file, size_t size)
{
    struct extent extents[IMAGE_PARTS] = {0};

    for (const Elf32_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type == PT_GNU_STACK)
            image->stack_size = segment->p_memsz;
        if (is_loaded(segment) && !(check_segment(image, segment, size) &&
                                    extent_add(image, &extents[part_of(segment)], segment)))
            return false;
    }
    if (!place_parts(image, extents))
        return false;

    for (const Elf32_Phdr *segment = segments; segment < segments + count; segment++) {
        const struct image_segment *part = &image->segments[part_of(segment)];

        if (is_loaded(segment) && segment->p_filesz > 0)
            memcpy(part->bytes + (segment->p_vaddr - part->address), file + segment->p_offset,
                   segment->p_filesz);
    }
    return true;
}

static bool load_executable(struct image *image, Elf *elf, const uint8_t *file, size_t size)
{
    const Elf32_Ehdr *header = elf32_getehdr(elf);

    if (!header || header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_machine != EM_ARM)
        return image_refuse(image, "the ELF file is not for 32-bit little-endian ARM");
    if (header->e_type != ET_EXEC)
        return image_refuse(image, "the ELF file is not a linked executable");
    if ((uint64_t)header->e_phoff + header->e_phnum * sizeof(Elf32_Phdr) > size)
        return image_refuse(image, "the file is cut: it ends inside the program headers");
    if (header->e_shoff > 0 && header->e_shoff + header->e_shnum * sizeof(Elf32_Shdr) > size)
        return image_refuse(image, "the file is cut: it ends inside the section headers");
    if (header->e_phoff % _Alignof(Elf32_Phdr) || header->e_phentsize != sizeof(Elf32_Phdr))
        return image_refuse(image, "the program headers have a wrong alignment or size");

    size_t count;
    const Elf32_Phdr *segments = elf32_getphdr(elf);
    if (!segments || elf_getphdrnum(elf, &count) < 0)
        return image_refuse(image, "the program headers are damaged: %s", elf_errmsg(-1));
    image->entry = header->e_entry;
    return load_segments(image, segments, count, file, size);
}

bool elf_parse(struct image *image, const uint8_t *file, size_t size)
{
    if (size < sizeof(Elf32_Ehdr))
        return image_refuse(image, "the file is cut: it ends inside the ELF header");

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)file, size);
    if (!elf)
        return image_refuse(image, "the ELF header is damaged: %s", elf_errmsg(-1));
    bool loaded = load_executable(image, elf, file, size);
    elf_end(elf);
    return loaded;
}
