/* Sizes, splitting, merging, growth, resizing and snapshots, to the byte. */
#include "tests/heap/fixture.h"

TEST_FIXTURE(NULL, fixture_destroy)

static void assert_block(uint64_t offset, uint64_t size, enum block_state state)
{
    const struct block *block = heap_covering(&heap, offset);

    ck_assert_uint_eq(block_offset(block), offset);
    ck_assert_uint_eq(block_size(block), size);
    ck_assert_int_eq(block->state, state);
}

TEST(the_51_classes_step_by_16_64_256_and_1024)
{
    const struct {
        unsigned first, last, size, step;
    } bands[] = {{0, 14, 32, 16}, {15, 26, 320, 64}, {27, 38, 1280, 256}, {39, 50, 5120, 1024}};

    for (size_t b = 0; b < COUNT_OF(bands); b++)
        for (unsigned i = bands[b].first; i <= bands[b].last; i++)
            ck_assert_uint_eq(size_class_size(i),
                              bands[b].size + (i - bands[b].first) * bands[b].step);
    for (unsigned size = 32, expected = 0; size <= SIZE_CLASS_MAX; size++) {
        expected += size > size_class_size(expected);
        REQUIRE(size_class_of(size) == expected);
    }
}

TEST(a_request_is_not_its_block_size)
{
    const uint64_t sizes[][2] = {{2, 48},    {24, 48},       {25, 48},       {40, 64},
                                 {241, 320}, {16368, 16384}, {16369, 16400}, {20000, 20016}};

    fixture_create(MIB(1), false);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct block *block = alloc(sizes[i][0]);

        ck_assert_uint_eq(block_size(block), sizes[i][1]);
        ck_assert_uint_eq(block->requested, sizes[i][0]);
    }
}

TEST_LOOP(the_header_and_the_minimum_block_are_16_and_48_or_in_debug_32_and_64, 2)
{
    fixture_create(MIB(1), _i);

    const struct heap_summary *summary = &picture_take()->summary;
    ck_assert_uint_eq(summary->header_size, _i ? 32 : 16);
    ck_assert_uint_eq(summary->min_block, _i ? 64 : 48);
    ck_assert_uint_eq(summary->guard_size, _i ? 8 : 0);
    ck_assert_uint_eq(block_size(alloc(1)), summary->min_block);
}

TEST(a_48_byte_block_at_4096_has_its_payload_at_4112_and_its_successor_at_4144)
{
    fixture_create(MIB(1), false);
    alloc(4080);

    const struct block *block = alloc(24);
    ck_assert_uint_eq(block_offset(block), 4096);
    ck_assert_uint_eq(heap_payload_offset(&heap, block), 4112);
    ck_assert_uint_eq(block_offset(alloc(24)), 4144);
}

TEST(a_48_byte_block_keeps_its_size_when_used_and_when_parked)
{
    struct block *block = NULL;

    fixture_create(MIB(1), false);
    for (int i = 0; i < 16; i++)
        block = alloc(24);
    assert_block(15 * 48ULL, 48, BLOCK_LIVE);
    ck_assert_int_eq(heap_block(&heap, block->before)->state, BLOCK_LIVE);
    release(block);
    assert_block(15 * 48ULL, 48, BLOCK_CACHED);
}

TEST(a_gap_of_256_splits_into_48_and_208)
{
    fixture_create(MIB(1), false);

    struct block *gap = alloc(240);
    alloc(1);
    release(gap);
    alloc(24);
    assert_block(0, 48, BLOCK_LIVE);
    assert_block(48, 208, BLOCK_FREE);
}

TEST(a_gap_of_64_is_handed_out_whole_for_48)
{
    fixture_create(MIB(1), false);

    struct block *gap = alloc(48);
    alloc(100);
    release(gap);
    alloc(24);
    assert_block(0, 64, BLOCK_LIVE);
}

TEST(slack_never_takes_a_block_above_the_most_that_its_owner_can_pay)
{
    struct block *block = NULL;

    fixture_create(MIB(1), false);

    struct block *gap = alloc(48);
    alloc(100);
    release(gap);
    ck_assert_int_eq(try_alloc((struct heap_request){.size = 24, .max_size = 48}, &block), HEAP_OK);
    ck_assert_uint_eq(block_size(block), 48);
}

TEST(freeing_48_between_free_64_and_80_leaves_one_block_of_192)
{
    fixture_create(MIB(1), false);

    struct block *a = alloc(48);
    struct block *b = alloc(32);
    struct block *c = alloc(64);
    alloc(1);
    release(a);
    release(c);
    release(b);
    assert_block(0, 192, BLOCK_FREE);
}

TEST(a_reservation_is_whole_chunks_of_which_one_is_committed)
{
    ck_assert_uint_eq(heap_round_reserve(0), KIB(64));
    ck_assert_uint_eq(heap_round_reserve(KIB(64) + 1), KIB(128));
    fixture_create(100000, false);
    ck_assert_uint_eq(picture_take()->summary.reserved, KIB(128));
    ck_assert_uint_eq(picture_take()->summary.committed, KIB(64));
    assert_block(0, KIB(64), BLOCK_FREE);
}

TEST(a_free_tail_of_8_kib_and_a_new_chunk_make_72_kib)
{
    fixture_create(MIB(1), false);
    alloc(KIB(56) - 16);

    struct block *block = alloc(20000);
    ck_assert_uint_eq(block_offset(block), KIB(56));
    release(block);
    assert_block(KIB(56), KIB(72), BLOCK_FREE);
}

TEST(after_a_live_tail_the_new_chunk_is_a_block_of_its_own)
{
    fixture_create(MIB(1), false);
    alloc(KIB(64) - 16);
    release(alloc(20000));
    assert_block(KIB(64), KIB(64), BLOCK_FREE);
}

TEST(growth_is_limited_by_what_is_left_of_the_reservation)
{
    struct block *block = NULL;

    fixture_create(KIB(128), false);
    ck_assert_uint_eq(block_size(alloc(KIB(128) - 16)), KIB(128));
    ck_assert_int_eq(try_alloc((struct heap_request){.size = 1}, &block), HEAP_FULL);
}

TEST(the_largest_reservation_can_be_filled_and_emptied)
{
    struct block *blocks[16];
    struct block *extra = NULL;

    fixture_create(HEAP_MAX_RESERVE, false);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = alloc(HEAP_MAX_REQUEST - MIB(1));
    ck_assert_int_eq(try_alloc((struct heap_request){.size = MIB(32)}, &extra), HEAP_FULL);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        release(blocks[i]);
    ck_assert_uint_eq(heap_block_count(&heap), 1);
}

TEST(bad_sizes_and_alignments_are_refused_and_change_nothing)
{
    const struct {
        uint64_t size, alignment;
        heap_status status;
    } cases[] = {{0, 0, HEAP_ZERO_SIZE},
                 {UINT64_MAX, 0, HEAP_OVERFLOW},
                 {UINT64_MAX - 15, 0, HEAP_OVERFLOW},
                 {MIB(2), 0, HEAP_FULL},
                 {MIB(1) - 15, 0, HEAP_FULL},
                 {8, 24, HEAP_BAD_ALIGNMENT},
                 {8, MIB(4), HEAP_BAD_ALIGNMENT}};
    struct block *block = NULL;

    fixture_create(MIB(1), false);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct picture *before = picture_take();
        struct heap_request request = {.size = cases[i].size, .alignment = cases[i].alignment};

        ck_assert_int_eq(try_alloc(request, &block), cases[i].status);
        ck_assert(pictures_equal(before, picture_take()));
    }
}

TEST(payloads_can_be_aligned_up_to_2_mib)
{
    struct block *block = NULL;

    fixture_create(MIB(16), false);
    for (uint64_t alignment = 1; alignment <= MIB(2); alignment *= 2) {
        ck_assert_int_eq(
            try_alloc((struct heap_request){.size = 100, .alignment = alignment}, &block), HEAP_OK);
        ck_assert_uint_eq(heap_payload_offset(&heap, block) % alignment, 0);
    }
}

TEST_LOOP(zeroing_clears_exactly_the_requested_bytes, 2)
{
    const uint64_t size = _i ? 100001 : 25;
    struct block *block = NULL;

    fixture_create(MIB(1), false);
    memset(heap.host.contents, 0xaa, MIB(1));
    ck_assert_int_eq(try_alloc((struct heap_request){.size = size, .zero = true}, &block), HEAP_OK);
    for (uint64_t i = 0; i < size; i++)
        REQUIRE(payload(block)[i] == 0);
    ck_assert_int_eq(payload(block)[size], 0xaa);
    ck_assert_int_eq(payload(block)[-1], 0xaa);
}

TEST(a_block_that_fits_is_resized_without_splitting)
{
    fixture_create(MIB(1), false);

    struct block *block = alloc(1000);
    ck_assert(heap_resize(&heap, block, 10, UINT64_MAX));
    ck_assert_uint_eq(block->requested, 10);
    ck_assert(heap_resize(&heap, block, 1008, UINT64_MAX));
    assert_block(0, 1024, BLOCK_LIVE);
}

TEST(a_block_grows_into_a_free_successor_but_not_past_a_live_one)
{
    fixture_create(MIB(1), false);

    struct block *block = alloc(48);
    struct block *gap = alloc(240);
    alloc(1);
    ck_assert(!heap_resize(&heap, block, 100, UINT64_MAX));
    release(gap);
    ck_assert(!heap_resize(&heap, block, 100, 127));
    ck_assert(heap_resize(&heap, block, 100, 128));
    assert_block(0, 128, BLOCK_LIVE);
    assert_block(128, 192, BLOCK_FREE);
    ck_assert_uint_eq(owners[OWNER].account.bytes, 128 + 48);
}

TEST(the_last_block_grows_across_the_committed_extent)
{
    fixture_create(MIB(1), false);

    struct block *block = alloc(100);
    ck_assert(heap_resize(&heap, block, 500000, UINT64_MAX));
    ck_assert(!heap_resize(&heap, block, MIB(1), UINT64_MAX));
    assert_block(0, 500016, BLOCK_LIVE);
}

TEST(a_move_copies_the_smaller_requested_size_and_no_padding)
{
    fixture_create(MIB(1), false);

    const struct block *from = alloc(5);
    const struct block *to = alloc(100);
    memset(payload(from), 1, 32);
    heap_copy(&heap, to, from);
    ck_assert_mem_eq(payload(to), "\1\1\1\1\1\0", 6);
}

TEST(a_stale_ref_does_not_find_a_reused_block)
{
    fixture_create(MIB(1), false);

    uint64_t stale = block_ref(alloc(4096));
    release(heap_find(&heap, stale));

    const struct block *live = alloc(4096);
    ck_assert_uint_eq(block_offset(live), ref_offset(stale));
    ck_assert_ptr_null(heap_find(&heap, stale));
    ck_assert_ptr_eq(heap_find(&heap, block_ref(live)), live);
}

TEST(each_bad_offset_has_its_own_verdict)
{
    struct block *block = NULL;

    fixture_create(MIB(1), false);
    alloc(200000);
    ck_assert_int_eq(heap_find_at(&heap, 0, &block), HEAP_OK);
    ck_assert_int_eq(heap_find_at(&heap, 1, &block), HEAP_INTERIOR);
    ck_assert_int_eq(heap_find_at(&heap, 150000, &block), HEAP_INTERIOR);
    ck_assert_int_eq(heap_find_at(&heap, 200016, &block), HEAP_ALREADY_FREE);
    ck_assert_int_eq(heap_find_at(&heap, MIB(1) - 16, &block), HEAP_FOREIGN);
}

TEST(a_short_buffer_gets_the_summary_and_is_left_alone)
{
    struct heap_block_info blocks[3];
    struct heap_summary summary;

    fixture_create(MIB(1), false);
    release(alloc(7));
    alloc(25);
    alloc(40);
    memset(blocks, 0x55, sizeof(blocks));
    ck_assert_int_eq(heap_snapshot(&heap, NULL, &summary, NULL, 0, NULL), HEAP_SHORT_BUFFER);
    ck_assert_int_eq(heap_snapshot(&heap, NULL, &summary, blocks, 2, NULL), HEAP_SHORT_BUFFER);
    ck_assert_int_eq(blocks[0].state, 0x55);
    ck_assert_uint_eq(summary.block_count, 3);
    ck_assert_uint_eq(summary.live_bytes, 48 + 64);
    ck_assert_uint_eq(summary.requested_bytes, 25 + 40);
    ck_assert_uint_eq(summary.total_allocs, 3);
    ck_assert_uint_eq(summary.total_frees, 1);

    ck_assert_int_eq(heap_snapshot(&heap, NULL, &summary, blocks, 3, NULL), HEAP_OK);
    ck_assert_uint_eq(blocks[1].offset, 48);
    ck_assert_uint_eq(blocks[1].requested, 40);
    ck_assert_uint_eq(blocks[2].offset + blocks[2].size, summary.committed);
}

TEST(whole_free_pages_are_discarded_once_after_a_whole_period)
{
    fixture_create(MIB(1), false);

    const struct block *before = alloc(100);
    struct block *gap = alloc(40000);
    const struct block *after = alloc(KIB(64) - 40016 - 128 - 16);
    memset(heap.host.contents, 1, KIB(64));
    release(gap);
    ck_assert(heap_discard_free(&heap, false));
    ck_assert_uint_eq(discarded_bytes, 0);
    ck_assert(heap_discard_free(&heap, false));
    ck_assert_uint_eq(discarded_bytes, 8ULL * PAGE);
    ck_assert(heap_discard_free(&heap, false));
    ck_assert_uint_eq(discarded_bytes, 8ULL * PAGE);
    ck_assert(heap_discard_free(&heap, true));
    ck_assert_uint_eq(discarded_bytes, 16ULL * PAGE);
    ck_assert_int_eq(payload(before)[99] + payload(after)[0], 2);
}

TEST(a_block_in_constant_reuse_keeps_its_pages_and_its_idle_neighbour_does_not)
{
    fixture_create(MIB(4), false);
    release(alloc(MIB(2) - 16));
    for (int period = 0; period < 3; period++) {
        struct block *block = alloc(MIB(1) - 16);

        ck_assert_int_eq(payload(block)[MIB(1) / 2], period);
        payload(block)[MIB(1) / 2]++;
        release(block);
        ck_assert(heap_discard_free(&heap, false));
    }
    ck_assert_uint_ge(discarded_bytes, MIB(1));
}

TEST(an_extent_is_aligned_uncharged_and_zero)
{
    struct block *extent = NULL;

    fixture_create(MIB(4), false);
    alloc(1);
    ck_assert_int_eq(heap_allocate_extent(&heap, MIB(1), &extent), HEAP_OK);
    assert_block(KIB(64), MIB(1), BLOCK_EXTENT);
    ck_assert_uint_eq(owners[OWNER].account.bytes, 48);
    ck_assert_int_eq(heap_allocate_extent(&heap, MIB(3), &extent), HEAP_FULL);
}
