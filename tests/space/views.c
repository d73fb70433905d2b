/* Accessors, the table, the arena and the hooks; and reading while the map changes. */
#include "tests/space/fixture.h"

#include <unistd.h>

static heapd_space *space;

static void setup(void)
{
    fixture_setup();
    space = space_create(emulator, "game", HEAPD_PROFILE_OLD3DS, 0);
}

TEST_FIXTURE(setup, fixture_teardown)

TEST(accessors_are_little_endian_cross_pages_and_name_the_faulting_address)
{
    uint64_t wide;
    uint8_t byte;

    alloc(space, DATA + PAGE, PAGE);
    OK(heapd_store64(space, DATA + PAGE - 3, 0x0807060504030201));
    OK(heapd_load8(space, DATA + PAGE, &byte));
    ck_assert_uint_eq(byte, 4);
    succeed(control(space, HEAPD_OP_PROTECT, DATA + PAGE, 0, PAGE, 1));
    assert_refused(heapd_store64(space, DATA + PAGE - 3, 0), HEAPD_E_FAULT,
                   "0x08001000 of space \"game\" is not writable");
    ck_assert_uint_eq(heapd_fault_address(), DATA + PAGE);
    OK(heapd_load64(space, DATA + PAGE - 3, &wide));
    ck_assert_uint_eq(wide, 0x0807060504030201);
    assert_refused(heapd_load64(space, 0xfffffffc, &wide), HEAPD_E_FAULT, "not mapped");
}

TEST(a_large_write_is_all_or_nothing)
{
    const size_t size = 3 << 20;
    heapd_space *seen = space_attach("game", 0);
    uint8_t *ones = memset(malloc(size), 1, size);

    alloc(space, DATA + PAGE, (uint32_t)size);
    ck_assert_int_eq(heapd_write(seen, DATA + PAGE + 1, ones, size), HEAPD_E_FAULT);
    ck_assert_uint_eq(load(space, DATA + PAGE), 0);
    OK(heapd_write(seen, DATA + PAGE, ones, size));
    ck_assert_uint_eq(load(space, DATA + PAGE + (uint32_t)size - 4), 0x01010101);
    free(ones);
}

TEST(a_page_that_was_written_while_free_still_reads_zero_when_allocated)
{
    uint8_t **table;

    OK(heapd_pointer_table(space, &table));
    uint8_t *stale = table[alloc(space, DATA + PAGE, PAGE) / PAGE];
    succeed(control(space, HEAPD_OP_FREE, DATA + PAGE, 0, PAGE, 0));
    *stale = 1;
    ck_assert_uint_eq(load(space, alloc(space, DATA + PAGE, PAGE)), 0);
}

TEST(marked_pages_leave_the_table_and_the_arena_until_every_mark_is_cleared)
{
    const uint32_t marked = DATA + 2 * PAGE;
    uint8_t **table;
    uint8_t *arena;

    OK(heapd_pointer_table(space, &table));
    OK(heapd_arena(space, &arena));
    OK(heapd_mark(space, marked + 1, 1, HEAPD_MARK_GPU | HEAPD_MARK_WATCHED, true));
    alloc(space, DATA + PAGE, 3 * PAGE);
    ck_assert(table[marked / PAGE - 1] && !table[marked / PAGE] && table[marked / PAGE + 1]);
    OK(heapd_store32(space, marked, 5));
    OK(heapd_mark(space, marked, PAGE, HEAPD_MARK_GPU, false));
    ck_assert(!host_can(arena + marked, false) && host_can(arena + marked + PAGE, true));
    OK(heapd_mark(space, marked, PAGE, HEAPD_MARK_WATCHED, false));
    ck_assert(table[marked / PAGE][0] == 5 && arena[marked] == 5);
}

static int pretended_page_size;

int pretend_page_size(void);

__attribute__((used)) int pretend_page_size(void)
{
    return pretended_page_size ? pretended_page_size : (int)sysconf(_SC_PAGESIZE);
}

TEST(on_a_host_with_larger_pages_only_the_arena_is_refused)
{
    uint8_t **table;
    uint8_t *arena;

    pretended_page_size = 16384;
    assert_refused(heapd_arena(space, &arena), HEAPD_E_UNSUPPORTED, "these have 16384");
    OK(heapd_pointer_table(space, &table));
    OK(heapd_store8(space, alloc(space, DATA + PAGE, PAGE), 3));
    ck_assert_uint_eq(table[DATA / PAGE + 1][0], 3);
}

static void run_add(void *context, const heapd_run *run)
{
    (void)run;
    ++*(int *)context;
}

static void run_drop(void *context, const heapd_run *run)
{
    (void)run;
    --*(int *)context;
}

TEST(a_heap_grown_page_by_page_stays_one_run)
{
    int runs = 0;
    heapd_hooks hooks = {
        .struct_size = sizeof(hooks), .context = &runs, .mapped = run_add, .unmapped = run_drop};

    OK(heapd_set_hooks(space, &hooks));
    ck_assert_int_eq(runs, 5);
    for (uint32_t i = 1; i <= 2000; i++)
        alloc(space, DATA + i * PAGE, PAGE);
    ck_assert_int_eq(runs, 5);
}

TEST(a_remap_is_all_or_nothing_and_keeps_its_labels)
{
    heapd_space *custom = space_create(emulator, "snes", HEAPD_PROFILE_CUSTOM, 0);
    heapd_mapping *mappings;
    heapd_bank bank;
    size_t count;

    assert_refused(heapd_bank_create(custom, "rom", 65 << 20, &bank), HEAPD_E_QUOTA, "quota");
    OK(heapd_bank_create(custom, "ram", 5000, &bank));
    assert_refused(heapd_bank_create(custom, "ram", 1, &bank), HEAPD_E_EXISTS, "already");

    heapd_edit edits[] = {{HEAPD_EDIT_MAP, 0, 0x2000, 3, bank.handle, 0, NULL},
                          {HEAPD_EDIT_MAP, 0xfffff000, PAGE, 1, bank.handle, PAGE, "mirror"},
                          {HEAPD_EDIT_MAP, 0x10000, 0x3000, 3, bank.handle, 0, NULL}};
    assert_refused(heapd_remap(custom, edits, 3), HEAPD_E_INVALID, "edit 2");
    ck_assert_uint_eq(info_of(custom).generation, 0);
    OK(heapd_remap(custom, edits, 2));
    OK(heapd_space_maps(custom, &mappings, &count));
    ck_assert_uint_eq(count, 2);
    ck_assert_str_eq(mappings[0].label, "ram");
    ck_assert_str_eq(mappings[1].label, "mirror");
    ck_assert_ptr_eq(mappings[1].host, (char *)bank.host + PAGE);
    free(mappings);
    assert_refused(heapd_control_memory(custom, 3, 0, 0, PAGE, 3, &(heapd_answer){0}),
                   HEAPD_E_UNSUPPORTED, "custom");
}

enum {
    STRIPES = 64
};

/* Swaps between two maps of many fragments, each of which shows one byte value everywhere. */
static void swap_maps(heapd_client *client)
{
    heapd_space *custom = space_create(client, "snes", HEAPD_PROFILE_CUSTOM, 0);
    heapd_edit edits[2][STRIPES];

    for (int side = 0; side < 2; side++) {
        heapd_bank bank;

        OK(heapd_bank_create(custom, side ? "one" : "two", PAGE, &bank));
        memset(bank.host, side + 1, PAGE);
        for (uint32_t i = 0; i < STRIPES; i++)
            edits[side][i] = (heapd_edit){HEAPD_EDIT_MAP, i * PAGE, PAGE, 3, bank.handle, 0, NULL};
    }
    for (int side = 0;; side = !side)
        OK(heapd_remap(custom, edits[side], STRIPES));
}

TEST(a_reader_sees_the_old_map_or_the_new_one)
{
    static uint8_t bytes[STRIPES * PAGE];
    heapd_space *seen = NULL;
    pid_t owner = process_fork();

    if (owner == 0)
        swap_maps(client_new());
    WAIT_UNTIL(heapd_space_attach(tool, "snes", HEAPD_READ_ONLY, &seen) == 0);
    WAIT_UNTIL(info_of(seen).generation > 1);
    while (info_of(seen).generation < 1000) {
        OK(heapd_read(seen, 0, bytes, sizeof(bytes)));
        REQUIRE(bytes[0] && memcmp(bytes, bytes + 1, sizeof(bytes) - 1) == 0);

        uint32_t straddling = load(seen, PAGE - 2);
        REQUIRE(straddling == 0x01010101 || straddling == 0x02020202);
    }
    process_kill(owner);
}
