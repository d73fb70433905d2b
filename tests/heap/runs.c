/* Runs of leased slots. */
#include "heap/run.h"
#include "tests/heap/fixture.h"

static void setup(void)
{
    fixture_create(MIB(4), false);
}

TEST_FIXTURE(setup, fixture_destroy)

static void note_claimed(void *context, uint32_t first, uint32_t count)
{
    *(uint64_t *)context |= ((UINT64_C(1) << count) - 1) << first;
}

TEST(a_run_is_one_record_on_a_free_chunk_and_is_charged_by_the_slot)
{
    alloc(1);

    const struct block *piece = run_place(&heap, OTHER_OWNER, 80, 10000);
    ck_assert_uint_eq(heap_payload_offset(&heap, piece), KIB(64));
    ck_assert_uint_eq(piece_slots(piece), 818); /* the last would leave 16 bytes */
    ck_assert_uint_eq(owners[OTHER_OWNER].account.bytes, 818 * 80ULL);
    ck_assert_uint_eq(owners[OTHER_OWNER].account.blocks, 818);
    ck_assert_uint_eq(heap_block_count(&heap), 818 + 3);
}

TEST(two_runs_never_share_a_chunk)
{
    run_place(&heap, OWNER, 100000, 1);
    ck_assert_uint_eq(piece_chunk(run_place(&heap, OWNER, 48, 1)), 3);
    ck_assert_uint_eq(piece_chunk(run_place(&heap, OWNER, 48, 1)), 4);
}

TEST(the_chunk_of_a_run_that_ended_is_used_again)
{
    struct block *first = run_place(&heap, OWNER, 1024, 64);

    run_place(&heap, OWNER, 1024, 64);
    release(first);
    ck_assert_uint_eq(piece_chunk(run_place(&heap, OWNER, 256, 256)), 1);
}

TEST(an_adopted_slot_is_a_live_block_between_two_pieces)
{
    struct block *slot = run_cut(&heap, run_place(&heap, OWNER, 1024, 64), 5, 1);

    run_adopt(&heap, slot, 77, 1000, BLOCK_SHARED);
    ck_assert_ptr_eq(heap_find(&heap, ref_make(KIB(69) - 16, 77)), slot);
    ck_assert_uint_eq(piece_slots(run_first_piece(&heap, 1)), 5);
    ck_assert_uint_eq(piece_first_slot(run_next_piece(&heap, run_first_piece(&heap, 1))), 6);
    ck_assert_uint_eq(owners[OWNER].account.bytes, KIB(64));
}

TEST(a_run_claims_back_the_whole_slots_of_its_holes)
{
    uint64_t claimed = 0;

    release(run_cut(&heap, run_place(&heap, OWNER, 2048, 32), 4, 6));
    ck_assert_uint_eq(block_offset(alloc(100)), KIB(72) - 16);
    ck_assert_uint_eq(run_claim(&heap, run_first_piece(&heap, 1), 32, note_claimed, &claimed), 5);
    ck_assert_uint_eq(claimed, 0x3e0);
    ck_assert_uint_eq(piece_slots(run_next_piece(&heap, run_first_piece(&heap, 1))), 27);
}

TEST(an_adopted_large_slot_gives_up_what_it_does_not_need)
{
    struct block *block = run_place(&heap, OWNER, 100000, 1);

    run_adopt(&heap, block, 1, 90000, 0);
    run_trim_adopted(&heap, block);
    ck_assert_uint_eq(owners[OWNER].account.bytes, 90016);
}
