/* The hle profile, rule by rule. Codes and addresses are written out, not taken from the source. */
#include "tests/guest/fixture.h"

#include "tests/heap/undo.h"

static void setup(void)
{
    fixture_start(GUEST_HLE, 0);
}

TEST_FIXTURE(setup, NULL)

TEST(the_reference_program_gets_its_fourteen_answers)
{
    ck_assert_uint_eq(used(), 36 << 10);
    ck_assert_uint_eq(alloc(0, 0x3000), 0x08001000);
    store(0x08002000, 0x11223344);
    assert_region(0x08002000, 0x08000000, 0x4000, 3, 5);
    succeed(control(6, 0x08002000, 0, 0x1000, 1));
    assert_region(0x08002000, 0x08002000, 0x1000, 1, 5);
    ck_assert_uint_eq(load(0x08002000), 0x11223344);
    succeed(control(6, 0x08002000, 0, 0x1000, 3));
    succeed(control(1, 0x08002000, 0, 0x1000, 0));
    assert_region(0x08002000, 0x08002000, 0x1000, 0, 0);
    ck_assert_uint_eq(alloc(0, 0x1000), 0x08002000);
    ck_assert_uint_eq(load(0x08002000), 0);
    ck_assert_uint_eq(succeed(control(0x10003, 0, 0, 0x2000, 3)), 0x14000000);
    assert_region(0x14001000, 0x14000000, 0x2000, 3, 7);
    for (uint32_t address = 0x08001000; address < 0x08004000; address += 0x1000)
        ck_assert_uint_eq(succeed(control(1, address, 0, 0x1000, 0)), address);
    succeed(control(1, 0x14000000, 0, 0x2000, 0));
    ck_assert_uint_eq(used(), 36 << 10);
}

TEST(the_loader_lays_out_image_stack_and_system_pages)
{
    fixture_start_with(&(struct guest_layout){.text = {0x100000, 0x1001},
                                              .rodata = {0x102000, 1},
                                              .data = {0x103000, 0x800},
                                              .bss_size = 0x800});
    assert_region(0, 0, 0x100000, 0, 0);
    assert_region(0x101fff, 0x100000, 0x2000, 5, 4);
    assert_region(0x102000, 0x102000, 0x1000, 1, 4);
    assert_region(0x103000, 0x103000, 0x1000, 3, 5);
    assert_region(0x0fffffff, 0x0fffc000, 0x4000, 3, 11);
    assert_region(0x1ff81000, 0x1ff80000, 0x2000, 1, 11);
    assert_region(0x1ff82000, 0x1ff82000, 0x1000, 3, 11);
    assert_region(0x3fffffff, 0x1ff83000, 0x2007d000, 0, 0);
    assert_result(guest_query_memory(record, 0x40000000), 0xe0e01bf5);
    assert_result(guest_query_memory(record, 0xffffffff), 0xe0e01bf5);
}

static const struct {
    struct guest_layout layout;
    const char *error;
} bad_layouts[] = {
    {{.text = {0x100800, 1}}, "text at 0x00100800 is not aligned"},
    {{.text = {0x100000, 0x1001}, .rodata = {0x101000, 1}}, "rodata at 0x00101000 overlaps text"},
    {{.data = {0x0fffb000, 1}, .bss_size = 0x1000}, "data at 0x0fffb000 overlaps stack"},
    {{.text = {0x1ff81000, 1}}, "overlaps time"},
    {{.profile = GUEST_OLD3DS, .text = {0x1ff85000, 1}}, "overlaps tls"},
    {{.data = {0x3ffff000, 0xffffffff}, .bss_size = 0xffffffff}, "ends above"},
    {{.data = {0x100000, 64 << 20}}, "of a budget of 67108864"},
    {{.stack_size = 0xffffffff}, "does not fit"},
    {{.budget_size = 65 << 20}, "at most 64 MiB"},
    {{.profile = GUEST_CUSTOM, .stack_size = 1}, "no image or stack"},
    {{.profile = 4}, "no profile 4"},
};

TEST_LOOP(a_bad_layout_is_refused_by_name, COUNT_OF(bad_layouts))
{
    char error[GUEST_ERROR_SIZE] = "";

    ck_assert(!guest_init(guest_idle(record), &bad_layouts[_i].layout, error));
    ck_assert_msg(strstr(error, bad_layouts[_i].error), "%s", error);
}

/* Most rows are wrong in a later way too. 08001000 is allocated. */
static const struct {
    struct guest_control call;
    guest_result result;
    bool unsupported;
} refusals[] = {
    {{9, 0x08002001, 0, 1, 9}, 0xe0e01bf1, false},
    {{9, 0x08002000, 1, 1, 9}, 0xe0e01bf1, false},
    {{9, 0x08002000, 0, 0, 9}, 0xe0e01bf2, false},
    {{9, 0x08002000, 0, 0x1001, 9}, 0xe0e01bf2, false},
    {{9, 0x08002000, 0, 0x1000, 4}, 0xe0e01bee, false},
    {{2, 0x08002000, 0, 0x1000, 3}, 0xe0e01bee, true},
    {{4, 0x08002000, 0x08001000, 0x1000, 3}, 0xe0e01bee, true},
    {{0x203, 0x08002000, 0, 0x1000, 3}, 0xe0e01bee, true},
    {{0x10001, 0x08001000, 0, 0x1000, 0}, 0xe0e01bee, true},
    {{3, 0x01000000, 0x1000, 0x1000, 3}, 0xe0e01bee, false},
    {{3, 0x07fff000, 0, 0x2000, 3}, 0xe0e01bf5, false},
    {{3, 0x0ffff000, 0, 0x2000, 3}, 0xe0e01bf5, false},
    {{3, 0x08002000, 0, 0xfffff000, 3}, 0xe0e01bf5, false},
    {{0x10003, 0x08002000, 0, 0x1000, 3}, 0xe0e01bf5, false},
    {{0x10003, 0x30000000, 0, 0x1000, 3}, 0xe0e01bf5, false},
    {{3, 0, 0, 0x08000000, 3}, 0xd86007f3, false},
    {{3, 0x08001000, 0, 0x05000000, 3}, 0xe0a01bf5, false},
    {{3, 0x08002000, 0, 0x04000000, 3}, 0xd86007f3, false},
    {{1, 0x3ffff000, 0, 0x2000, 3}, 0xe0e01bf5, false},
    {{6, 0xfffff000, 0, 0x2000, 3}, 0xe0e01bf5, false},
    {{1, 0x08001000, 0, 0x2000, 3}, 0xe0a01bf5, false},
    {{1, 0x08001000, 0, 0x1000, 3}, 0xe0e01bee, false},
};

TEST_LOOP(the_first_matching_error_wins, COUNT_OF(refusals))
{
    alloc(0, 0x1000);

    struct guest_answer answer = CALL(guest_control_memory, refusals[_i].call);
    assert_result(answer, refusals[_i].result);
    ck_assert_int_eq(answer.unsupported, refusals[_i].unsupported);
}

TEST(guard_and_write_only_pages_are_enforced)
{
    for (uint32_t permissions = 0; permissions <= 3; permissions++) {
        uint32_t address = succeed(control(0x103, 0, 0, 0x1000, permissions));

        ck_assert_int_eq(allows(address, GUEST_READ), permissions == 1 || permissions == 3);
        ck_assert_int_eq(allows(address, GUEST_WRITE), permissions >= 2);
    }
}

TEST(a_write_that_faults_names_the_address_and_writes_nothing)
{
    uint64_t ones = UINT64_MAX;
    uint32_t fault = 0;

    ck_assert(!guest_write(record, memory, (struct guest_access){0x08000ffc, 8, GUEST_WRITE, 0},
                           &ones, &fault));
    ck_assert_uint_eq(fault, 0x08001000);
    ck_assert_uint_eq(load(0x08000ffc), 0);
}

TEST(the_loaders_pages_cannot_be_freed_or_protected)
{
    const uint32_t pages[] = {0x100000, 0x08000000, 0x0ffff000, 0x1ff80000, 0x1ff82000};

    alloc(0, 0x1000);
    assert_result(control(1, 0x08000000, 0, 0x2000, 0), 0xe0a01bf5);
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        assert_result(control(1, pages[i], 0, 0x1000, 0), 0xe0a01bf5);
        assert_result(control(6, pages[i], 0, 0x1000, 1), 0xe0a01bf5);
    }
}

TEST(one_free_may_span_allocations_but_not_a_hole)
{
    alloc(0x08001000, 0x2000);
    alloc(0x08003000, 0x2000);
    succeed(control(1, 0x08002000, 0, 0x2000, 0));
    assert_result(control(1, 0x08001000, 0, 0x4000, 0), 0xe0a01bf5);
    assert_region(0x08003000, 0x08002000, 0x2000, 0, 0);
    ck_assert_uint_eq(alloc(0, 0x3000), 0x08005000);
    ck_assert_uint_eq(alloc(0, 0x2000), 0x08002000);
}

TEST(an_allocation_is_charged_in_full_until_its_last_page_is_freed)
{
    uint32_t rest = (64 << 20) - (36 << 10);

    assert_result(control(3, 0, 0, rest + 0x1000, 3), 0xd86007f3);
    alloc(0, rest);
    succeed(control(1, 0x08002000, 0, rest - 0x1000, 0));
    ck_assert_uint_eq(used(), 64 << 20);
    assert_result(control(3, 0, 0, 0x1000, 3), 0xd86007f3);
    succeed(control(1, 0x08001000, 0, 0x1000, 0));
    ck_assert_uint_eq(used(), 36 << 10);
}

TEST(there_are_sixteen_allocations)
{
    for (int i = 0; i < 16; i++)
        alloc(0, 0x1000);
    assert_result(control(3, 0, 0, 0x1000, 3), 0xd86007f3);
    succeed(control(1, 0x08004000, 0, 0x1000, 0));
    ck_assert_uint_eq(alloc(0, 0x1000), 0x08004000);
}

TEST(running_out_of_fragments_changes_nothing)
{
    alloc(0x08010000, 0x40000); /* the seventh fragment */
    for (uint32_t i = 0; i < 12; i++)
        succeed(control(6, 0x08011000 + i * 0x2000, 0, 0x1000, 1));
    assert_result(control(6, 0x08040000, 0, 0x1000, 1), 0xd86007f3);
    succeed(control(6, 0x0804f000, 0, 0x1000, 1)); /* the 32nd */

    uint64_t generation = record->counters.generation;
    assert_result(control(1, 0x08040000, 0, 0x1000, 0), 0xd86007f3);
    assert_result(control(3, 0, 0, 0x1000, 3), 0xd86007f3);
    assert_region(0x08040000, 0x08028000, 0x27000, 3, 5);
    ck_assert_uint_eq(record->counters.generation, generation);
    succeed(control(6, 0x08011000, 0, 0x1000, 3));
    succeed(control(1, 0x08040000, 0, 0x1000, 0));
}

TEST(heap_changes_leave_the_executable_generation_alone)
{
    alloc(0, 0x2000);
    succeed(control(6, 0x08001000, 0, 0x1000, 1));
    succeed(control(1, 0x08001000, 0, 0x2000, 0));
    ck_assert_uint_eq(record->counters.generation, 3);
    ck_assert_uint_eq(record->counters.exec_generation, 0);
}

TEST(the_configuration_page_holds_the_version_and_the_budget)
{
    const uint32_t expected[1024] = {[0x00 / 4] = 0x023a0000,
                                     [0x60 / 4] = 0x023a0000,
                                     [0x10 / 4] = 2,
                                     [0x64 / 4] = 2,
                                     [0x40 / 4] = 64 << 20};

    ck_assert_mem_eq(memory + 0x1ff80000, expected, sizeof(expected));
}

TEST(ticks_go_to_the_idle_bank_of_the_time_page)
{
    const uint64_t start[] = {2208988800000, 0, 268111856, 0};
    const uint64_t later[] = {2208988801500, 402167784, 268111856, 0};
    const uint64_t last[] = {2208988800000 + 68802418322409, UINT64_MAX, 268111856, 0};

    guest_set_ticks(memory, 402167784);
    ck_assert_uint_eq(load(0x1ff81000), 1);
    ck_assert_mem_eq(memory + 0x1ff81020, start, sizeof(start));
    ck_assert_mem_eq(memory + 0x1ff81040, later, sizeof(later));
    guest_set_ticks(memory, UINT64_MAX);
    ck_assert_uint_eq(load(0x1ff81000), 2);
    ck_assert_mem_eq(memory + 0x1ff81020, last, sizeof(last));
}

TEST(a_stack_pins_its_whole_allocation_until_the_thread_exits)
{
    alloc(0, 0x4000);
    uint32_t tls = succeed(CALL(guest_thread_start, 0x08002000));

    assert_result(control(1, 0x08004000, 0, 0x1000, 0), 0xe0a01bf5);
    assert_result(control(6, 0x08004000, 0, 0x1000, 1), 0xe0a01bf5);
    succeed(CALL(guest_thread_exit, tls));
    assert_result(CALL(guest_thread_exit, tls), 0xd8e007f7);
    succeed(control(1, 0x08001000, 0, 0x4000, 0));
}

TEST(eight_threads_share_the_tls_page)
{
    for (uint32_t i = 0; i < 8; i++)
        ck_assert_uint_eq(succeed(CALL(guest_thread_start, 0x10000000)), 0x1ff82000 + i * 512);
    assert_result(CALL(guest_thread_start, 0x10000000), 0xd86007f3);
    ck_assert_uint_eq(used(), 36 << 10);
}

TEST(a_block_pins_its_source_until_its_last_mapping_and_handle_are_gone)
{
    alloc(0, 0x2000);
    alloc(0, 0x1000);
    assert_result(block_create(0x08002000, 0x2000, 3), 0xe0a01bf5);
    uint32_t first = succeed(block_create(0x08001000, 0x1000, 3));
    uint32_t second = succeed(block_create(0x08003000, 0x1000, 3));

    succeed(CALL(guest_block_map, first, 0x10000000, 3));
    store(0x10000000, 7);
    ck_assert_uint_eq(load(0x08001000), 7);
    assert_region(0x10000000, 0x10000000, 0x1000, 3, 6);
    succeed(CALL(guest_block_close, first));
    succeed(CALL(guest_block_close, second));
    assert_result(control(1, 0x08002000, 0, 0x1000, 0), 0xe0a01bf5);
    succeed(control(1, 0x08003000, 0, 0x1000, 0));
}

TEST(eight_blocks_of_four_mappings_draw_on_the_budget)
{
    uint32_t handle = 0;

    assert_result(block_create(0, 64 << 20, 3), 0xd86007f3);
    for (int i = 0; i < 8; i++)
        handle = succeed(block_create(0, 0x1000, 1));
    ck_assert_uint_eq(used(), (36 + 32) << 10);
    assert_result(block_create(0, 0x1000, 1), 0xd86007f3);

    assert_result(CALL(guest_block_map, handle + 1, 1, 3), 0xd8e007f7);
    assert_result(CALL(guest_block_map, handle, 1, 3), 0xe0e01bf1);
    assert_result(CALL(guest_block_map, handle, 0x14000000, 3), 0xe0e01bf5);
    assert_result(CALL(guest_block_map, handle, 0x10000000, 3), 0xe0e01bee);
    for (uint32_t i = 0; i < 4; i++)
        succeed(CALL(guest_block_map, handle, 0x10000000 + i * 0x1000, 1));
    assert_result(CALL(guest_block_map, handle, 0x10000000, 1), 0xd86007f3);
    assert_result(CALL(guest_block_unmap, handle, 0x10004000), 0xe0a01bf5);
    succeed(CALL(guest_block_unmap, handle, 0x10003000));
    assert_result(CALL(guest_block_map, handle, 0x10000000, 1), 0xe0a01bf5);
}

TEST(a_change_that_was_not_committed_is_rolled_back)
{
    succeed(guest_control_memory(guest_draft(record), (struct guest_control){3, 0, 0, 0x1000, 3}));
    guest_accept(record, &record_file);
    ck_assert_uint_eq(used(), 40 << 10);
    ck_assert(!allows(0x08001000, 0));

    journal_undo(&record_file);
    guest_publish(record);
    ck_assert_uint_eq(used(), 36 << 10);
    ck_assert_uint_eq(record->counters.generation, 0);
    ck_assert_uint_eq(alloc(0, 0x1000), 0x08001000);
}
