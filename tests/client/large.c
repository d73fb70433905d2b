/* Large blocks, which the library cuts from spans. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <pthread.h>

enum {
    PARKED = 56, /* slots of 1 MiB, which leave an eighth of the quota */
    LIVE_EACH = 20,
    STEPS = 3000,
};

TEST_FIXTURE(fixture_setup, fixture_teardown)

static void park_most_of_the_quota(void)
{
    void *blocks[PARKED];

    for (size_t i = 0; i < PARKED; i++)
        blocks[i] = must_malloc(heap, MIB(1));
    for (size_t i = 0; i < PARKED; i++)
        REQUIRE(heapd_free(heap, blocks[i]) == 0);
}

static void *allocate_one(void *unused)
{
    (void)unused;
    return must_malloc(heap, MIB(1));
}

TEST(a_thread_takes_a_slot_that_another_parked)
{
    pthread_t thread;
    void *taken;

    fixture_configure("[daemon]\ndecay = 1000s\n");
    park_most_of_the_quota();
    uint64_t charged = status_of(client).charged;
    REQUIRE(pthread_create(&thread, NULL, allocate_one, NULL) == 0);
    REQUIRE(pthread_join(thread, &taken) == 0);
    ck_assert_uint_eq(status_of(client).charged, charged);

    for (size_t i = 0; i < PARKED; i++)
        ck_assert_ptr_ne(must_malloc(heap, MIB(1)), taken);
}

static void *free_all(void *blocks)
{
    for (void **block = blocks; *block; block++)
        OK(heapd_free(heap, *block));
    return NULL;
}

TEST(blocks_that_another_thread_frees_are_used_again)
{
    struct rng rng = rng_seed(0);
    void *blocks[41] = {NULL};
    pthread_t thread;

    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i + 1 < COUNT_OF(blocks); i++) {
            size_t size = rng_between(&rng, 20000, 400000);

            blocks[i] = memset(must_malloc(heap, size), 1, size);
        }
        REQUIRE(pthread_create(&thread, NULL, free_all, blocks) == 0);
        REQUIRE(pthread_join(thread, NULL) == 0);
    }
    ck_assert_uint_le(summary_of(heap).resident, MIB(16));
}

TEST(few_requests_are_needed_with_four_fifths_of_the_quota_live)
{
    struct rng rng = rng_seed(0);
    void *blocks[200] = {NULL};

    for (int step = 0; step < 50000; step++) {
        void **block = &blocks[rng_below(&rng, COUNT_OF(blocks))];

        OK(heapd_free(heap, *block));
        *block = must_malloc(heap, rng_between(&rng, KIB(16), KIB(508)));
    }
    ck_assert_uint_lt(status_of(client).requests, 1000);
}

TEST(a_snapshot_shows_a_large_block_with_its_exact_size)
{
    heapd_ref refs[3];

    for (size_t i = 0; i < COUNT_OF(refs); i++)
        refs[i] = heapd_share(heap, must_malloc(heap, 20000));
    OK(heapd_free_ref(heap, refs[1]));
    ck_assert_uint_eq(view_find(view_of(heap), refs[2])->size, 20016);
    ck_assert_uint_eq(summary_of(heap).live_bytes, 2 * 20016ULL);
    OK(heapd_trim(heap));
    ck_assert_uint_eq(status_of(client).charged, 2 * 20016ULL);
}

TEST(a_wrong_pointer_into_a_span_is_refused)
{
    char *block = pattern_new(heap, KIB(100), 1);
    char *freed = must_malloc(heap, KIB(100));

    OK(heapd_free(heap, freed));
    EXPECT(heapd_free(heap, freed), HEAPD_E_DOUBLE_FREE);
    EXPECT(heapd_free(heap, block + KIB(50)), HEAPD_E_INTERIOR);
    EXPECT(heapd_free(heap, block + 16), HEAPD_E_INTERIOR);
    pattern_expect(block, KIB(100), 1);
    OK(heapd_free(heap, block));
}

TEST(a_ref_is_stale_once_its_grains_serve_another_block)
{
    heapd_ref refs[100];

    for (size_t i = 0; i < COUNT_OF(refs); i++) {
        refs[i] = heapd_share(heap, must_malloc(heap, i % 10 ? KIB(100) : MIB(40)));
        for (size_t earlier = 0; earlier < i; earlier++)
            REQUIRE(refs[earlier] != refs[i]);
        OK(heapd_free_ref(heap, refs[i]));
    }
    must_malloc(heap, KIB(100));
    EXPECT(heapd_ref_free(heap, refs[COUNT_OF(refs) - 1]), HEAPD_E_STALE);
}

/* Slots of other sizes come and go at the same addresses, so each block is marked throughout. */
static void *churn(void *number)
{
    struct rng rng = rng_seed(*(uint64_t *)number);
    struct {
        uint64_t *words, count, mark;
    } blocks[LIVE_EACH] = {0};

    for (int step = 0; step < STEPS; step++) {
        typeof(*blocks) *block = &blocks[rng_below(&rng, LIVE_EACH)];

        for (uint64_t i = 0; i < block->count; i += KIB(2))
            REQUIRE(block->words[i] == block->mark);
        REQUIRE(heapd_free(heap, block->words) == 0);
        block->count = rng_between(&rng, KIB(2), KIB(100));
        block->mark = rng_next(&rng);
        block->words = must_malloc(heap, block->count * sizeof(uint64_t));
        for (uint64_t i = 0; i < block->count; i += KIB(2))
            block->words[i] = block->mark;
    }
    return NULL;
}

TEST_LOOP(threads_that_compete_for_slots_never_get_the_same, 2)
{
    if (_i)
        fixture_configure("[daemon]\ndecay = 1ms\n"); /* which recalls the parked slots meanwhile */
    run_threads(churn);
    ck_assert_uint_eq(view_of(heap)->summary.live_blocks, (uint64_t)THREADS * LIVE_EACH);
}
