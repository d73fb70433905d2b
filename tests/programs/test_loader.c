/* The readers of programs, on files made here: whole, cut and damaged. */
#include "tests/programs/image_writer.h"
#include "tests/support/suite.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static uint8_t text[0x1234], rodata[0x20], data[0x105];
static const struct image original = {
    .segments = {{0x100000, sizeof text, text},
                 {0x102000, sizeof rodata, rodata},
                 {0x103000, sizeof data, data}},
    .bss_size = 0x2000,
    .stack_size = 0x8000,
    .entry = 0x100000,
};

/* As a linker's default script leaves them: data in the middle of a page, and BSS apart. */
static struct elf_file {
    Elf32_Ehdr header;
    Elf32_Phdr segments[4];
    char contents[12];
} elf;

static const struct elf_file good_elf = {
    .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC,
               .e_machine = EM_ARM,
               .e_version = EV_CURRENT,
               .e_entry = 0x8001,
               .e_phoff = sizeof(Elf32_Ehdr),
               .e_phentsize = sizeof(Elf32_Phdr),
               .e_phnum = 4},
    .segments = {{PT_LOAD, offsetof(struct elf_file, contents), 0x8000, 0, 4, 4, PF_R | PF_X, 4},
                 {PT_LOAD, offsetof(struct elf_file, contents) + 4, 0x9000, 0, 4, 4, PF_R, 4},
                 {PT_LOAD, offsetof(struct elf_file, contents) + 8, 0xa010, 0, 4, 8, PF_W, 4},
                 {PT_LOAD, 0, 0xb000, 0, 0, 0x100, PF_W, 4}},
    .contents = "codereaddata",
};

static void setup(void)
{
    struct rng rng = rng_seed(0);

    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (uint8_t)rng_below(&rng, 4); /* matches of many lengths and distances */
    rng_fill(&rng, rodata, sizeof rodata);
    rng_fill(&rng, data, sizeof data);
    elf = good_elf;
}

TEST_FIXTURE(setup, NULL)

static void assert_segment(const struct image_segment *segment, struct image_segment expected)
{
    ck_assert_uint_eq(segment->address, expected.address);
    ck_assert_uint_eq(segment->size, expected.size);
    ck_assert_mem_eq(segment->bytes, expected.bytes, expected.size);
}

/* Parses a copy of exactly this size, so that a sanitizer sees any read past its end. */
static void assert_refused(const void *file, size_t size, const char *cause)
{
    void *copy = memcpy(malloc(size), file, size);
    struct image image;

    ck_assert_msg(!image_parse(&image, copy, size), "accepted, though \"%s\"", cause);
    ck_assert_msg(strstr(image.error, cause), "\"%s\" does not say \"%s\"", image.error, cause);
    free(copy);
}

/* Frees the file. */
static void assert_gives_original(struct written file, uint32_t stack_size)
{
    struct image image;

    ck_assert_msg(image_parse(&image, file.bytes, file.size), "%s", image.error);
    for (int part = 0; part < IMAGE_PARTS; part++)
        assert_segment(&image.segments[part], original.segments[part]);
    ck_assert_uint_eq(image.bss_size, 0x2000);
    ck_assert_uint_eq(image.stack_size, stack_size);
    ck_assert_uint_eq(image.entry, 0x100000);
    image_deinit(&image);
    free(file.bytes);
}

TEST_LOOP(an_ncch_gives_its_segments_without_their_padding, 2)
{
    struct written ncch = ncch_write(&original, _i);

    ck_assert_int_eq(ncch.code_size < 0x4000, _i);
    assert_gives_original(ncch, 0x8000);
}

TEST(an_ncch_may_count_its_bss_in_the_size_of_its_data)
{
    struct written ncch = ncch_write(&original, false);

    store_le32(ncch.bytes + 0x238, 0x1001 + original.bss_size);
    assert_refused(ncch.bytes, ncch.size, "data segment has more bytes than its pages hold");
    store_le32(ncch.bytes + 0x238, sizeof data + original.bss_size);
    assert_gives_original(ncch, 0x8000);
}

TEST(a_cia_gives_its_first_content_unless_that_is_encrypted_or_cut)
{
    struct written cia = cia_write(&original);

    for (size_t size = 4; size < cia.size; size++)
        assert_refused(cia.bytes, size, "cut");
    cia.bytes[CIA_CONTENT + 0x100] ^= 1;
    assert_refused(cia.bytes, cia.size, "encrypted");
    cia.bytes[CIA_CONTENT + 0x100] ^= 1;
    assert_gives_original(cia, 0x8000);
}

static void set_relocated_words(const uint32_t words[4])
{
    for (size_t i = 0; i < 4; i++)
        store_le32(rodata + 4 + 4 * i, words[i]);
}

static struct written homebrew_with_pointers(void)
{
    set_relocated_words((uint32_t[]){0x10, 0x3104, 0x20, 0x10000020});
    return homebrew_write(&original);
}

TEST(a_3dsx_is_laid_out_and_relocated)
{
    struct written file = homebrew_with_pointers();

    set_relocated_words((uint32_t[]){0x100010, 0x103104, 0xffffe014, 0x7fffe010});
    assert_gives_original(file, 0);
}

TEST(lzss_that_was_packed_on_paper_unpacks)
{
    /* From the end: the flags, the literals c, b and a, and 18 bytes from a distance of 3. */
    static const uint8_t packed[] = {'X', 0x00, 0xf0, 'a', 'b', 'c', 0x10, 14, 0, 0, 8, 7, 0, 0, 0};
    uint8_t expected[] = "Xabcabcabcabcabcabcabc";
    struct image image = {.segments = {{0x100000, 22, text}}};
    struct written ncch = ncch_write(&image, true);

    memcpy(ncch.bytes + NCCH_CODE, packed, sizeof packed);
    store_le32(ncch.bytes + NCCH_EXEFS + 28, sizeof packed);
    ck_assert_msg(image_parse(&image, ncch.bytes, ncch.size), "%s", image.error);
    assert_segment(&image.segments[IMAGE_TEXT], (struct image_segment){0x100000, 22, expected});
    image_deinit(&image);
    free(ncch.bytes);
}

/* A word to overwrite: at an offset in the file or, if negative, from the end of packed code. */
struct damage {
    long offset;
    uint32_t value;
    const char *cause;
};

static const struct damage ncch_damage[] = {
    {0x100, 0, "not an ELF, 3DSX, CIA or NCCH"},
    {0x100, 0x4453434e, "cartridge image"},
    {0x18c, 0x00010000, "encrypted"},
    {0x18c, 0x04ff0000, "media unit"},
    {0x1a0, 0, "overlaps its headers"},
    {0x1a0, 0xffffffff, "cut"},
    {0x1a4, 0, "no ExeFS"},
    {0x210, 0x100010, "text segment at 0x00100010 is not page aligned"},
    {0x218, 0, "no text"},
    {0x228, 0x1001, "rodata segment has more bytes than its pages hold"},
    {0x224, 2, "ends inside the data segment"},
    {0x230, 0xfffff000, "above 4 GiB"},
    {0x23c, 0xffffffff, "the limit is"},
    {NCCH_EXEFS + 16, 0, "no .code"},
    {NCCH_EXEFS + 24, 0xfffffe00, "past the end of its ExeFS"},
    {NCCH_EXEFS + 28, 7, "too short for its footer"},
    {-4, 0xffffffff, "damaged footer"},
    {-4, 0x100, "damaged near"},
    {-8, 0x08ffffff, "damaged footer"},
    {-15, 0xffffffff, "damaged near"},
};

TEST_LOOP(a_damaged_ncch_is_refused_with_the_cause, COUNT_OF(ncch_damage))
{
    const struct damage *damage = &ncch_damage[_i];
    struct written ncch = ncch_write(&original, true);
    uint8_t *base = damage->offset < 0 ? ncch.bytes + NCCH_CODE + ncch.code_size : ncch.bytes;

    store_le32(base + damage->offset, damage->value);
    assert_refused(ncch.bytes, ncch.size, damage->cause);
    free(ncch.bytes);
}

#define HOMEBREW_RODATA (HOMEBREW_TEXT + sizeof text)

static const struct damage homebrew_damage[] = {
    {4, 8 << 16 | 31, "impossible sizes"},
    {4, 4 << 16 | 44, "impossible sizes"},
    {16, 0xffffffff, "inside the 3DSX's text"},
    {28, 0xffffffff, "BSS is larger"},
    {56, 0x40000001, "inside the 3DSX's relocations"},
    {HOMEBREW_RODATA + 4, 0x10000000, "0x00102004 is of an unknown kind"},
    {HOMEBREW_RODATA + 12, 0x20000000, "0x0010200c is of an unknown kind"},
    {HOMEBREW_RODATA + sizeof rodata + sizeof data, 1 << 16 | 8, "outside the rodata"},
};

TEST_LOOP(a_damaged_3dsx_is_refused_with_the_cause, COUNT_OF(homebrew_damage))
{
    struct written file = homebrew_with_pointers();

    store_le32(file.bytes + homebrew_damage[_i].offset, homebrew_damage[_i].value);
    assert_refused(file.bytes, file.size, homebrew_damage[_i].cause);
    free(file.bytes);
}

TEST(a_file_that_is_cut_anywhere_is_refused_as_such)
{
    struct written ncch = ncch_write(&original, true);
    struct written homebrew = homebrew_with_pointers();

    for (size_t size = 1; size < ncch.size; size++)
        assert_refused(ncch.bytes, size, size < 0x104 ? "too short" : "cut");
    for (size_t size = 4; size < sizeof elf; size++)
        assert_refused(&elf, size, "cut");
    for (size_t size = 4; size < homebrew.size; size++)
        assert_refused(homebrew.bytes, size, "cut");
    free(homebrew.bytes);
    free(ncch.bytes);
}

TEST(elf_segments_grow_to_their_page_and_take_in_their_bss)
{
    uint8_t padded[0x14] = {[0x10] = 'd', 'a', 't', 'a'};
    struct image image;

    ck_assert_msg(image_parse(&image, &elf, sizeof elf), "%s", image.error);
    assert_segment(&image.segments[0], (struct image_segment){0x8000, 4, (uint8_t *)"code"});
    assert_segment(&image.segments[1], (struct image_segment){0x9000, 4, (uint8_t *)"read"});
    assert_segment(&image.segments[2], (struct image_segment){0xa000, sizeof padded, padded});
    ck_assert_uint_eq(image.bss_size, 0xb100 - 0xa014);
    ck_assert_uint_eq(image.entry, 0x8001);
    image_deinit(&image);
}

#define ELF_FIELD(field) offsetof(struct elf_file, field)

static const struct damage elf_damage[] = {
    {ELF_FIELD(header.e_type), EM_386 << 16 | ET_EXEC, "not for 32-bit little-endian ARM"},
    {ELF_FIELD(header.e_type), EM_ARM << 16 | ET_REL, "not a linked executable"},
    {ELF_FIELD(header.e_entry), 0x9000, "entry point 0x00009000 is outside the text"},
    {ELF_FIELD(segments[0].p_flags), PF_W | PF_X, "writable and executable"},
    {ELF_FIELD(segments[0].p_type), PT_NULL, "no text"},
    {ELF_FIELD(segments[1].p_filesz), 5, "larger in the file than in memory"},
    {ELF_FIELD(segments[1].p_offset), 0xfffffffe, "cut"},
    {ELF_FIELD(segments[3].p_vaddr), 0xa014, "overlap"},
    {ELF_FIELD(segments[3].p_vaddr), 0xc000, "does not adjoin"},
    {ELF_FIELD(segments[3].p_memsz), 0xffffffff, "the limit is"},
};

TEST_LOOP(a_damaged_elf_is_refused_with_the_cause, COUNT_OF(elf_damage))
{
    store_le32((uint8_t *)&elf + elf_damage[_i].offset, elf_damage[_i].value);
    assert_refused(&elf, sizeof elf, elf_damage[_i].cause);
}

TEST(what_is_no_file_is_refused_with_the_cause)
{
    struct image image;

    ck_assert(!image_read(&image, TEST_SOURCE_DIR "/no-such-program"));
    ck_assert_str_eq(image.error, "No such file or directory");
    ck_assert(!image_read(&image, TEST_SOURCE_DIR));
    ck_assert_str_eq(image.error, "not a regular file");
}
