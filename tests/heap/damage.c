/* Damages each kind of metadata, and sees the validator notice. */
#include "heap/run.h"
#include "tests/heap/fixture.h"

static struct block *live, *neighbour, *gap, *cached, *piece;

static void setup(void)
{
    struct block *blocks[20];

    fixture_create(MIB(1), false);
    piece = run_place(&heap, OTHER_OWNER, 256, 256);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = alloc(48);
    gap = alloc(500);

    struct block *merged = alloc(500);
    live = alloc(100);
    neighbour = alloc(100);
    release(gap);
    release(merged);
    release(blocks[3]);
    release(cached = blocks[7]);
    REQUIRE(heap_validate(&heap, NULL) == HEAP_OK && heap.spares);
    fixture_expect_damage();
}

TEST_FIXTURE(setup, fixture_destroy)

#define DAMAGE(name, change)                                                                       \
    TEST(the_validator_notices_##name)                                                             \
    {                                                                                              \
        struct heap_fault fault;                                                                   \
                                                                                                   \
        change;                                                                                    \
        ck_assert_int_eq(heap_validate(&heap, &fault), HEAP_CORRUPT);                              \
        ck_assert_ptr_nonnull(fault.what);                                                         \
    }

DAMAGE(a_wrong_size, live->units++)
DAMAGE(a_wrong_offset, live->start++)
DAMAGE(a_size_below_the_minimum, live->units = 1)
DAMAGE(a_request_larger_than_its_block, live->requested = 113)
DAMAGE(a_free_block_with_a_request, gap->requested = 1)
DAMAGE(an_unknown_state, live->state = 99)
DAMAGE(an_unknown_flag, live->flags = 0x80)
DAMAGE(a_missing_generation, live->generation = 0)
DAMAGE(a_wrong_successor, live->after = heap_block_id(&heap, gap))
DAMAGE(a_successor_that_does_not_exist, live->after = UINT32_MAX)
DAMAGE(a_wrong_predecessor, neighbour->before = heap_block_id(&heap, gap))
DAMAGE(adjacent_free_blocks, (live->state = BLOCK_FREE, live->requested = live->owner = 0))
DAMAGE(a_cycle_in_a_bin, gap->next = heap_block_id(&heap, gap))
DAMAGE(a_link_out_of_a_bin, gap->next = UINT32_MAX)
DAMAGE(a_free_block_in_no_bin, memset(heap.bins, 0, sizeof(heap.bins)))
DAMAGE(a_wrong_bitmap, heap.bins_in_use[0] ^= 1)
DAMAGE(a_wrong_level_bitmap, heap.levels_in_use = 0)
DAMAGE(a_wrong_free_total, heap.free_bytes += 16)
DAMAGE(a_cycle_in_a_bucket, cached->next = heap_block_id(&heap, cached))
DAMAGE(a_wrong_back_link, cached->previous = heap_block_id(&heap, live))
DAMAGE(a_cached_block_in_no_bucket, (cached->next = 0, heap.header->buckets[2].length = 1))
DAMAGE(a_wrong_bucket_length, heap.header->buckets[2].length++)
DAMAGE(an_inactive_bucket_with_blocks, heap.header->buckets[2].active = false)
DAMAGE(a_block_in_the_wrong_bucket, (heap.header->buckets[3] = heap.header->buckets[2],
                                     heap.header->buckets[2] = (struct bucket){0}))
DAMAGE(a_wrong_owner, live->owner = OTHER_OWNER)
DAMAGE(a_block_cut_from_its_owners_list, neighbour->next = 0)
DAMAGE(a_wrong_charge, owners[OWNER].account.bytes += 16)
DAMAGE(a_block_missing_from_the_index, memset(heap.index, 0, heap.index_slots * sizeof(block_id)))
DAMAGE(a_wrong_first_block_of_a_chunk, heap.chunk_firsts[0] = heap_block_id(&heap, live))
DAMAGE(a_lost_spare_record, heap.spares = 0)
DAMAGE(a_run_of_broken_slots, piece->requested = 272)
DAMAGE(a_wrong_allocation_count, heap.header->totals.allocs++)
DAMAGE(a_wrong_live_count, heap.live_blocks++)
DAMAGE(blocks_that_do_not_cover_the_extent, heap.header->committed += HEAP_CHUNK)
DAMAGE(an_extent_beyond_the_reservation, heap.header->reserved = HEAP_CHUNK)

TEST(a_damaged_heap_gives_no_snapshot)
{
    static struct heap_block_info blocks[1000];
    struct heap_summary summary;

    live->units++;
    ck_assert_int_eq(heap_snapshot(&heap, NULL, &summary, blocks, COUNT_OF(blocks), NULL),
                     HEAP_CORRUPT);
}
