/* From a core's descriptors to banks and mappings. */
#include "tools/libretro/wiring.h"

#include "tests/support/suite.h"

#include <string.h>

#define ROM RETRO_MEMDESC_CONST
#define BUILD(file, ...)                                                                           \
    build(file, (struct retro_memory_descriptor[]){__VA_ARGS__},                                   \
          COUNT_OF(((struct retro_memory_descriptor[]){__VA_ARGS__})))

static unsigned char chips[4][1 << 20];
static struct core_memory memory;
static struct wiring wiring;

static void build(const char *file, const struct retro_memory_descriptor *descriptors, size_t count)
{
    memory.map = (struct retro_memory_map){descriptors, (unsigned)count};
    wiring_build(&wiring, &memory, console_find(&(struct retro_system_info){0}, file));
    for (size_t i = 0; i < wiring.mapping_count; i++) {
        const struct wiring_mapping *mapping = &wiring.mappings[i];

        REQUIRE(mapping->size > 0 &&
                mapping->offset + mapping->size <= wiring.banks[mapping->bank].size);
        REQUIRE(i == 0 || mapping[-1].address + mapping[-1].size <= mapping->address);
    }
}

static const unsigned char *byte_at(uint64_t address)
{
    for (size_t i = 0; i < wiring.mapping_count; i++) {
        const struct wiring_mapping *mapping = &wiring.mappings[i];

        if (address - mapping->address < mapping->size)
            return wiring.banks[mapping->bank].source + mapping->offset + address -
                   mapping->address;
    }
    return NULL;
}

static void expect_bank(size_t index, const char *name, size_t size)
{
    ck_assert_uint_lt(index, wiring.bank_count);
    ck_assert_str_eq(wiring.banks[index].name, name);
    ck_assert_uint_eq(wiring.banks[index].size, size);
}

TEST(a_snes_has_its_mirrors_and_holes)
{
    BUILD("a.sfc", {.start = 0x1100, .select = 0xc0ffc0, .len = 1 << 24},
          {.ptr = chips[0], .start = 0x7e0000, .select = 0xfe0000, .len = 0x20000},
          {.ptr = chips[0], .select = 0x40e000, .disconnect = ~(size_t)0x1fff},
          {ROM, chips[1], 0, 0x8000, 0x8000, 0x8000, 0x80000, NULL},
          {.ptr = chips[2], .len = 0x10000, .addrspace = "S"}, {.select = 0xffffff});

    expect_bank(0, "wram", 0x20000);
    expect_bank(1, "rom", 0x80000);
    expect_bank(2, "S", 0x10000);
    ck_assert(wiring.banks[1].constant && !wiring.banks[0].constant);
    ck_assert_ptr_eq(byte_at(0x7f8001), chips[0] + 0x18001);
    ck_assert_ptr_eq(byte_at(0xbf1fff), chips[0] + 0x1fff);
    ck_assert_ptr_eq(byte_at(0x018002), chips[1] + 0x8002);
    ck_assert_ptr_eq(byte_at(0x918002), chips[1] + 0x8002);
    ck_assert_ptr_eq(byte_at(0x1140), chips[0] + 0x1140);
    ck_assert_ptr_null(byte_at(0x113f));
    ck_assert_ptr_null(byte_at(0x2000));
    ck_assert_ptr_null(byte_at(0x1000000));
}

TEST(a_game_boy_has_its_small_pieces_and_switched_banks)
{
    BUILD("a.GBC", {.ptr = chips[0], .start = 0xc000, .len = 0x1000},
          {.ptr = chips[0], .offset = 0x1000, .start = 0xd000, .len = 0x1000},
          {.ptr = chips[1], .start = 0xfe00, .select = 0xffffff60, .len = 0xa0},
          {.ptr = chips[1] + 0x201, .start = 0xff80, .select = 0xffffff80, .len = 0x7f},
          {.ptr = chips[1] + 0x200, .start = 0xffff, .len = 1},
          {.ptr = chips[2], .start = 0xa000, .len = 0x8000},
          {.ptr = chips[0] + 0x2000, .start = 0x10000, .select = 0xffffa000, .len = 0x6000});

    ck_assert_uint_eq(wiring.bank_count, 5);
    expect_bank(0, "wram", 0x8000);
    expect_bank(2, "hram", 0x7f);
    expect_bank(4, "save", 0x8000);
    ck_assert_ptr_eq(byte_at(0xfe9f), chips[1] + 0x9f);
    ck_assert_ptr_eq(byte_at(0xfffe), chips[1] + 0x27f);
    ck_assert_ptr_eq(byte_at(0xffff), chips[1] + 0x200);
    ck_assert_ptr_eq(byte_at(0xbfff), chips[2] + 0x1fff);
    ck_assert_ptr_eq(byte_at(0x15fff), chips[0] + 0x7fff);
    ck_assert_ptr_null(byte_at(0xfea0));
    ck_assert_ptr_null(byte_at(0xe000));
}

TEST(a_small_memory_with_thousands_of_mirrors_shows_once)
{
    BUILD("a.gba", {.ptr = chips[0], .start = 0x03000000, .select = 0xff000000, .len = 0x8000},
          {.ptr = chips[1], .start = 0x05000000, .select = 0xff000000, .len = 0x400});

    ck_assert_ptr_eq(byte_at(0x03fffff8), chips[0] + 0x7ff8);
    ck_assert_ptr_eq(byte_at(0x050003ff), chips[1] + 0x3ff);
    ck_assert_ptr_null(byte_at(0x05000400));
}

TEST(a_core_with_no_map_gets_that_of_its_console)
{
    memory.spans[RETRO_MEMORY_SYSTEM_RAM] = (struct memory_span){chips[0], 0x800};
    memory.spans[RETRO_MEMORY_SAVE_RAM] = (struct memory_span){chips[1], 0x8000};
    build("a.nes", NULL, 0);
    expect_bank(0, "ram", 0x800);
    expect_bank(1, "save", 0x8000);
    ck_assert_ptr_eq(byte_at(0x1fff), chips[0] + 0x7ff);
    ck_assert_ptr_eq(byte_at(0x7fff), chips[1] + 0x1fff);
    ck_assert_ptr_null(byte_at(0x2000));

    build("a.unknown", NULL, 0);
    expect_bank(1, "save", 0x8000);
    ck_assert_uint_eq(wiring.mapping_count, 1);
    ck_assert_ptr_eq(byte_at(0x7ff), chips[0] + 0x7ff);
}

TEST(what_passes_the_limits_of_a_space_is_left_out)
{
    static struct retro_memory_descriptor descriptors[1000];

    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        descriptors[i] = (struct retro_memory_descriptor){
            .ptr = chips[0] + 64 * (i % 100), .start = 0x1000 * i, .len = 16};
    build(NULL, descriptors, COUNT_OF(descriptors));
    ck_assert_uint_eq(wiring.bank_count, WIRING_MAX_BANKS);
    ck_assert_uint_eq(wiring.mapping_count, WIRING_MAX_PARTIAL_MAPPINGS);
    expect_bank(63, "ram_64", 16);
}

/* The rule of libretro.h, one address at a time. */
static const unsigned char *byte_by_the_rule(const struct retro_memory_descriptor *descriptors,
                                             size_t count, size_t address)
{
    for (const struct retro_memory_descriptor *it = descriptors; it < descriptors + count; it++) {
        size_t offset = 0;

        if ((address ^ it->start) & it->select)
            continue;
        for (size_t bit = 1 << 20; bit; bit >>= 1)
            if (!(bit & it->disconnect))
                offset = 2 * offset + !!((address - it->start) & bit);
        return it->ptr ? (unsigned char *)it->ptr + it->offset + offset % it->len : NULL;
    }
    return NULL;
}

TEST(random_maps_follow_the_rule)
{
    struct rng rng = rng_seed(0);
    struct retro_memory_descriptor descriptors[6];

    for (int round = 0; round < 300; round++) {
        for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
            size_t select = (rng_next(&rng) & 0xff000) | 0x80000;

            descriptors[i] = (struct retro_memory_descriptor){
                .ptr = rng_below(&rng, 5) ? chips[rng_below(&rng, 4)] : NULL,
                .offset = 0x1000 * rng_below(&rng, 16),
                .start = rng_next(&rng) & select,
                .select = select,
                .disconnect = rng_next(&rng) & 0x55000,
                .len = (size_t)0x1000 << rng_below(&rng, 8)};
        }
        build(NULL, descriptors, COUNT_OF(descriptors));
        for (size_t address = rng_below(&rng, 0x1000); address < 1 << 20; address += 0x1000)
            if (byte_at(address) != byte_by_the_rule(descriptors, COUNT_OF(descriptors), address))
                ck_abort_msg("address %zx differs in round %d", address, round);
    }
}
