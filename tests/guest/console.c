/* Where the old3ds, new3ds and custom profiles differ from hle. */
#include "tests/guest/fixture.h"

static void setup(void)
{
    fixture_start_with(
        &(struct guest_layout){.profile = GUEST_OLD3DS, .text = {0x100000, (1 << 20) - 0x4000}});
}

TEST_FIXTURE(setup, NULL)

TEST(a_program_can_start_and_exit_as_libctru_does)
{
    ck_assert_uint_eq(used(), 1 << 20);
    alloc(0x08000000, 0x01f00000);
    ck_assert_uint_eq(succeed(control(0x10003, 0, 0, 0x02000000, 3)), 0x14000000);
    assert_result(control(3, 0x0a000000, 0, 0x1000, 3), 0xc860180a);
    succeed(CALL(guest_thread_start, 0x08010000));
    assert_region(0x10000000, 0x10000000, 0x04000000, 0, 0);

    uint32_t block = succeed(service_create(0x1000, 1));
    assert_result(CALL(guest_block_map, block, 0x10000000, 3), 0xe0e01bee);
    succeed(CALL(guest_block_map, block, 0x10000000, 1));
    assert_result(CALL(guest_block_unmap, block, 0x10001000), 0xe0a01835);
    succeed(CALL(guest_block_unmap, block, 0x10000000));
    succeed(control(1, 0x14000000, 0, 0x02000000, 0));
    succeed(control(1, 0x08000000, 0, 0x01f00000, 0));
    ck_assert_uint_eq(used(), 1 << 20);
}

TEST(free_is_lenient_and_refunds_each_page_at_once)
{
    assert_result(control(3, 0, 0, 0x1000, 3), 0xe0e01bf5);
    alloc(0x08000000, 0x3000);
    succeed(control(0x301, 0x08001000, 0x123, 0x1000, 0x10000000));
    succeed(control(1, 0x09000000, 0, 0, 0));
    ck_assert_uint_eq(used(), (1 << 20) + 0x2000);
}

TEST(an_alias_shows_the_same_bytes_at_no_charge)
{
    alloc(0x08000000, 63 << 20);
    store(0x08001000, 42);
    succeed(control(4, 0x0e000000, 0x08000000, 0x2000, 1));
    ck_assert_uint_eq(load(0x0e001000), 42);
    assert_region(0x08000000, 0x08000000, 0x2000, 3, 8);
    assert_region(0x0e000000, 0x0e000000, 0x2000, 1, 9);
    assert_result(control(1, 0x08000000, 0, 0x1000, 0), 0xe0a01bf5);
    assert_result(control(4, 0x0f000000, 0x08001000, 0x2000, 3), 0xe0a01bf5);
    assert_result(control(5, 0x0e000000, 0x08001000, 0x1000, 3), 0xe0a01bf5);
    succeed(control(5, 0x0e000000, 0x08000000, 0x2000, 1));
    assert_region(0x08000000, 0x08000000, 0x2000, 1, 5);
    ck_assert(!allows(0x0e000000, 0));
}

TEST(a_block_locks_only_its_own_pages)
{
    alloc(0x08000000, 0x2000);
    alloc(0x08002000, 0x2000);
    uint32_t block = succeed(block_create(0x08001000, 0x2000, 1));

    assert_region(0x08001000, 0x08001000, 0x2000, 1, 11);
    succeed(control(1, 0x08003000, 0, 0x1000, 0));
    succeed(CALL(guest_block_close, block));
    assert_region(0x08001000, 0x08000000, 0x3000, 3, 5);
}

TEST(threads_and_services_are_outside_the_budget_but_bounded)
{
    for (uint32_t i = 0; i < 32; i++)
        ck_assert_uint_eq(succeed(CALL(guest_thread_start, 0x10000000)), 0x1ff82000 + i * 512);
    assert_result(CALL(guest_thread_start, 0x10000000), 0xd86007f3);
    assert_region(0x1ff82000, 0x1ff82000, 0x4000, 3, 11);
    succeed(service_create(8 << 20, 3));
    assert_result(service_create(0x1000, 3), 0xd86007f3);
    ck_assert_uint_eq(used(), 1 << 20);
    for (int i = 0; i < 16; i++)
        succeed(block_create(0, 0x1000, 3));
    assert_result(block_create(0, 0x1000, 3), 0xd86007f3);
}

TEST(new3ds_has_a_higher_linear_window_and_budget)
{
    fixture_start(GUEST_NEW3DS, 0);
    assert_result(control(0x10003, 0x14000000, 0, 0x1000, 3), 0xe0e01bf5);
    ck_assert_uint_eq(succeed(control(0x10003, 0, 0, (124 << 20) - 0x6000, 3)), 0x30000000);
    assert_result(control(0x10003, 0, 0, 0x1000, 3), 0xc860180a);
    assert_result(control(6, 0x30000000, 0, 0x1000, 1), 0xe0a01bf5);
}

static uint32_t bank_start(uint64_t size)
{
    fixture_start(GUEST_CUSTOM, 0);
    return succeed(
        CALL(guest_block_create, (struct guest_block_request){.size = size, .name = "ram"}));
}

static guest_result edit(struct guest_edit change)
{
    struct guest *draft = guest_draft(record);

    ck_assert_pstr_eq(guest_edit(draft, &change), NULL);
    return fixture_settle(guest_answer(draft, GUEST_OK, 0)).result;
}

TEST(a_bank_can_be_mapped_at_both_ends_of_the_address_space)
{
    uint32_t bank = bank_start(0x2000);

    edit((struct guest_edit){GUEST_EDIT_MAP, 0, 0x2000, 3, bank, 0, ""});
    edit((struct guest_edit){GUEST_EDIT_MAP, 0xfffff000, 0x1000, 3, bank, 0x1000, "mirror"});
    store(0x1ffc, 9);
    ck_assert_uint_eq(load(0xfffffffc), 9);
    ck_assert(!allows(0xfffffffe, 0));
    assert_region(0x80000000, 0x2000, 0xffffd000, 0, 0);
}

TEST(only_executable_mappings_move_the_executable_generation)
{
    uint32_t bank = bank_start(0x2000);

    edit((struct guest_edit){GUEST_EDIT_MAP, 0, 0x2000, 3, bank, 0, ""});
    ck_assert_uint_eq(record->counters.exec_generation, 0);
    edit((struct guest_edit){.kind = GUEST_EDIT_PROTECT, .size = 0x1000, .permissions = 5});
    edit((struct guest_edit){.kind = GUEST_EDIT_UNMAP, .address = 0x1000, .size = 0x1000});
    ck_assert_uint_eq(record->counters.exec_generation, 1);
    edit((struct guest_edit){.kind = GUEST_EDIT_UNMAP, .size = 0x1000});
    ck_assert_uint_eq(record->counters.exec_generation, 2);
}

TEST(a_map_holds_8192_fragments)
{
    struct guest_edit change = {GUEST_EDIT_MAP, 0, 0x1000, 3, bank_start(0x1000), 0, ""};
    struct guest *draft = guest_draft(record);

    for (int i = 0; i < 8192; i++, change.address += 0x1000)
        REQUIRE(!guest_edit(draft, &change));
    succeed(fixture_settle(guest_answer(draft, GUEST_OK, 0)));
    assert_region(0x1234000, 0, 0x2000000, 3, 5);
    ck_assert_uint_eq(edit(change), 0xd86007f3);
}

TEST(a_services_block_at_address_0_takes_a_gap_of_the_old_linear_window)
{
    uint32_t linear = succeed(control(GUEST_OP_ALLOC_LINEAR, 0, 0, 0x3000, 3));
    uint32_t font = succeed(service_create(0x2000, 1));
    uint32_t address = succeed(CALL(guest_block_map, font, 0, 1));

    ck_assert_uint_eq(address, linear + 0x3000);
    assert_region(address, address, 0x2000, 1, GUEST_SHARED);
    succeed(CALL(guest_block_unmap, font, address));
    assert_result(CALL(guest_block_map, succeed(block_create(0, 0x1000, 3)), 0, 3),
                  GUEST_OUT_OF_RANGE);
}

TEST(a_block_is_made_of_the_images_data_and_mapped_in_the_heaps_window)
{
    fixture_start(GUEST_OLD3DS, 0);

    uint32_t block = succeed(block_create(0x08000000, 0x1000, 1));
    assert_region(0x08000000, 0x08000000, 0x1000, 1, GUEST_LOCKED);
    succeed(CALL(guest_block_map, block, 0x09000000, 1));
    store(0x08000000, 7);
    ck_assert_uint_eq(load(0x09000000), 7);
    succeed(CALL(guest_block_unmap, block, 0x09000000));
    succeed(CALL(guest_block_close, block));
    assert_region(0x08000000, 0x08000000, 0x1000, 3, GUEST_PRIVATE);
    assert_result(block_create(0x00100000, 0x1000, 1), GUEST_WRONG_STATE);
    assert_result(block_create(0x0ffff000, 0x1000, 1), GUEST_WRONG_STATE);
}
