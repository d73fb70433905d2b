/* Debug heaps: magic, guards and allocation ids. */
#include "tests/heap/fixture.h"

static void setup(void)
{
    fixture_create(MIB(1), true);
}

TEST_FIXTURE(setup, fixture_destroy)

TEST(a_request_of_25_needs_65_and_gets_80)
{
    ck_assert_uint_eq(block_size(alloc(25)), 80);
}

TEST(the_guard_is_the_8_bytes_right_after_the_request_and_the_header_is_checked_too)
{
    const struct block *block = alloc(25);

    for (int at = -32; at < 48; at++) {
        payload(block)[at] ^= 1;
        ck_assert_int_eq(heap_guards_intact(&heap, block), (at >= 0 && at < 25) || at >= 33);
        payload(block)[at] ^= 1;
    }
}

TEST(damage_fails_validation_and_is_marked_in_a_snapshot)
{
    struct heap_fault fault;

    alloc(25);

    struct block *block = alloc(25);
    payload(block)[25] = 0;
    ck_assert_int_eq(heap_validate(&heap, &fault), HEAP_BAD_GUARD);
    ck_assert_uint_eq(fault.offset, 80);
    ck_assert_int_eq(picture_take()->blocks[0].flags, 0);
    ck_assert_int_eq(picture_take()->blocks[1].flags, BLOCK_DAMAGED);
    release(block);
}

TEST(resizing_moves_the_guard)
{
    struct block *block = alloc(25);

    ck_assert(heap_resize(&heap, block, 40, UINT64_MAX));
    memset(payload(block), 0, 40);
    ck_assert(heap_guards_intact(&heap, block));
    ck_assert_uint_eq(block_size(block), 80);
    ck_assert(heap_resize(&heap, block, 41, UINT64_MAX));
    ck_assert_uint_eq(block_size(block), 96);
}

TEST(allocation_ids_count_from_one_and_name_the_leaks)
{
    alloc(1);
    release(alloc(1));
    alloc(1);
    ck_assert_uint_eq(picture_take()->blocks[0].alloc_id, 1);
    ck_assert_uint_eq(picture_take()->blocks[1].alloc_id, 3);
}
