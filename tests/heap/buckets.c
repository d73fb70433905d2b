/* The buckets' policy: activation, caps, warm drains, cold retirement, and fallbacks. */
#include "tests/heap/fixture.h"

enum {
    SIZE = 48,
    CLASS = 2,
    WINDOW = 4096
}; /* 64 bytes in all */

TEST_FIXTURE(NULL, fixture_destroy)

static struct heap_bucket_info bucket(void)
{
    return picture_take()->summary.buckets[CLASS];
}

static void allocate_then_free(unsigned count, unsigned freed)
{
    struct block *blocks[512];

    for (unsigned i = 0; i < count; i++)
        blocks[i] = alloc(SIZE);
    for (unsigned i = 0; i < freed; i++)
        release(blocks[i]);
}

/* With blocks too large for any bucket, and small enough to fit without growth. */
static void tick_until(uint64_t tick)
{
    const struct heap_totals *totals = &heap.header->totals;

    if ((tick - totals->allocs - totals->frees) % 2)
        alloc(17000);
    while (totals->allocs + totals->frees < tick)
        release(alloc(17000));
}

/* Leaves the class active, with no demand and nothing parked. */
static void activate_in_an_earlier_window(void)
{
    allocate_then_free(16, 0);
    tick_until(WINDOW);
    release(alloc(17000));
}

TEST(the_sixteenth_request_activates_a_class)
{
    fixture_create(MIB(1), false);
    allocate_then_free(15, 1);
    ck_assert(!bucket().active);
    ck_assert_uint_eq(bucket().length, 0);
    allocate_then_free(1, 1);
    ck_assert(bucket().active);
    ck_assert_uint_eq(bucket().length, 1);
}

TEST(a_parked_block_is_reused_first_and_is_not_live)
{
    struct block *found = NULL;

    fixture_create(MIB(1), false);
    allocate_then_free(16, 3);
    ck_assert_uint_eq(picture_take()->summary.live_blocks, 13);
    ck_assert_int_eq(heap_find_at(&heap, 0, &found), HEAP_PARKED);
    ck_assert_uint_eq(block_offset(alloc(SIZE)), 2 * 64ULL);
}

static const struct {
    unsigned demand, cap, keep;
} policy[] = {{0, 4, 0}, {12, 16, 2}, {100, 104, 13}, {256, 256, 32}};

TEST_LOOP(demand_sets_the_cap_and_a_warm_drain_keeps_an_eighth_of_it, COUNT_OF(policy))
{
    struct block *blocks[300];

    fixture_create(MIB(1), false);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = alloc(SIZE);
    tick_until(WINDOW);
    release(alloc(17000));
    allocate_then_free(policy[_i].demand, 0);
    ck_assert_uint_eq(bucket().cap, policy[_i].cap);

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        release(blocks[i]);
    ck_assert_uint_eq(bucket().length, policy[_i].cap);
    alloc(KIB(200));
    ck_assert_uint_eq(bucket().length, policy[_i].keep);
}

TEST(with_a_demand_of_12_a_warm_drain_returns_8_of_10)
{
    fixture_create(MIB(1), false);
    activate_in_an_earlier_window();
    allocate_then_free(12, 10);
    ck_assert_uint_eq(bucket().length, 10);
    alloc(KIB(200));
    ck_assert_uint_eq(bucket().length, 2);
    ck_assert(bucket().active);
}

TEST(cold_retirement_returns_all_10_and_the_next_request_reactivates)
{
    fixture_create(MIB(1), false);
    activate_in_an_earlier_window();
    allocate_then_free(12, 10);
    tick_until(2ULL * WINDOW);
    release(alloc(17000));
    ck_assert_uint_eq(bucket().length, 10); /* it was used less than a window ago */
    ck_assert_uint_eq(bucket().cap, 4);     /* and a lower cap evicts nothing */

    tick_until(3ULL * WINDOW);
    release(alloc(17000));
    ck_assert_uint_eq(bucket().length, 0);
    ck_assert(!bucket().active);
    allocate_then_free(1, 1);
    ck_assert_uint_eq(bucket().length, 1);
}

TEST(a_cold_bucket_is_retired_before_the_heap_grows)
{
    fixture_create(MIB(1), false);
    allocate_then_free(256, 256);
    tick_until(WINDOW + 600);
    ck_assert_uint_eq(bucket().length, 256);
    ck_assert_uint_eq(block_offset(alloc(KIB(60))), 0);
    ck_assert_uint_eq(heap.header->committed, KIB(64));
}

TEST(a_warm_drain_comes_before_growth)
{
    fixture_create(MIB(1), false);
    allocate_then_free(256, 256);
    alloc(KIB(56));
    ck_assert_uint_eq(bucket().length, 32);
    ck_assert_uint_eq(heap.header->committed, KIB(64));
}

TEST(every_bucket_is_emptied_before_a_refusal)
{
    fixture_create(KIB(64), false);
    allocate_then_free(256, 256);
    ck_assert_uint_eq(block_size(alloc(KIB(64) - 16)), KIB(64));
}

TEST(a_block_that_is_not_exactly_a_class_is_not_parked)
{
    fixture_create(MIB(1), false);
    for (int i = 0; i < 16; i++)
        alloc(304);

    struct block *parts[] = {alloc(160), alloc(144)}; /* a gap of 336, between the classes */
    alloc(1);
    release(parts[0]);
    release(parts[1]);

    struct block *block = alloc(304);
    ck_assert_uint_eq(block_size(block), 336);
    release(block);
    ck_assert_int_eq(heap_covering(&heap, 16 * 320ULL)->state, BLOCK_FREE);
}

TEST(only_a_bucket_that_was_idle_for_a_whole_period_decays)
{
    fixture_create(MIB(1), false);
    allocate_then_free(20, 10);
    heap_drain_buckets(&heap, false);
    alloc(SIZE);
    heap_drain_buckets(&heap, false);
    ck_assert_uint_eq(bucket().length, 9);
    heap_drain_buckets(&heap, false);
    ck_assert_uint_eq(bucket().length, 0);
}
