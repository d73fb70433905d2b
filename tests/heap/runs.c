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
    span_place(&heap, OWNER, 129, 0);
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
    struct block *slot = piece_cut(&heap, run_place(&heap, OWNER, 1024, 64), KIB(69) - 16, 1024);

    piece_adopt(&heap, slot, 77, 1000, BLOCK_SHARED);
    ck_assert_ptr_eq(heap_find(&heap, ref_make(KIB(69) - 16, 77)), slot);
    ck_assert_uint_eq(piece_slots(run_first_piece(&heap, 1)), 5);
    ck_assert_uint_eq(piece_first_slot(run_next_piece(&heap, run_first_piece(&heap, 1))), 6);
    ck_assert_uint_eq(owners[OWNER].account.bytes, KIB(64));
}

TEST(a_run_claims_back_the_whole_slots_of_its_holes)
{
    uint64_t claimed = 0;

    release(piece_cut(&heap, run_place(&heap, OWNER, 2048, 32), KIB(72) - 16, KIB(12)));
    ck_assert_uint_eq(block_offset(alloc(100)), KIB(72) - 16);
    ck_assert_uint_eq(run_claim(&heap, run_first_piece(&heap, 1), 32, note_claimed, &claimed), 5);
    ck_assert_uint_eq(claimed, 0x3e0);
    ck_assert_uint_eq(piece_slots(run_next_piece(&heap, run_first_piece(&heap, 1))), 27);
}

TEST(an_owners_spans_join_when_they_touch)
{
    ck_assert_uint_eq(span_place(&heap, OWNER, 100, 0), 1);
    ck_assert_uint_eq(span_claim(&heap, OWNER, 101, 1, 200), 200);
    ck_assert_uint_eq(span_claim(&heap, OTHER_OWNER, 301, 1, 10), 10);
    ck_assert_uint_eq(block_size(heap_covering(&heap, KIB(1))), KIB(300));
    ck_assert_uint_eq(owners[OWNER].account.bytes, KIB(300));
}

TEST(a_span_claims_only_free_grains_and_all_that_it_needs_or_none)
{
    span_place(&heap, OWNER, 10, 0);
    ck_assert_uint_eq(span_place(&heap, OTHER_OWNER, 10, KIB(32)), 32);
    ck_assert_uint_eq(span_claim(&heap, OWNER, 10, 1, 5), 0);
    ck_assert_uint_eq(span_claim(&heap, OWNER, 11, 22, 30), 0);
    ck_assert_uint_eq(span_claim(&heap, OWNER, 11, 21, 30), 21);
    ck_assert_uint_eq(span_claim(&heap, OWNER, UINT32_MAX, 1, 1), 0);
    ck_assert_uint_eq(span_claim(&heap, OWNER, 42, 1, 100000), KIB(4) - 43);
}

TEST(an_adopted_slot_gives_up_what_it_does_not_need)
{
    struct block *block = heap_covering(&heap, grain_offset(span_place(&heap, OWNER, 100, 0)));

    piece_adopt(&heap, block, 1, 90000, 0);
    ck_assert_uint_eq(owners[OWNER].account.bytes, 90016);
}
