/* Large slots near the quota, where they serve more sizes and any thread. */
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

TEST(waste_is_taken_back_from_a_block_that_lasts)
{
    fixture_configure("[daemon]\ndecay = 1000s\n");
    park_most_of_the_quota();
    must_malloc(heap, KIB(100)); /* too small for these slots, but it shows how much is parked */
    char *block = must_malloc(heap, KIB(400));
    heapd_ref ref = heapd_share(heap, memset(block, 7, KIB(400)));
    ck_assert_uint_eq(view_find(view_of(heap), ref)->size, MIB(1) + 16);

    test_daemon_reload(server, "[daemon]\ndecay = 1ms\n");
    WAIT_UNTIL(status_of(client).charged == KIB(500) + 32);
    ck_assert_int_eq(block[KIB(400) - 1], 7);
    ck_assert_int_eq(heapd_free(heap, block), 0);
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
        fixture_configure("[daemon]\ndecay = 1ms\n"); /* which trims the live slots meanwhile */
    run_threads(churn);
    ck_assert_uint_eq(view_of(heap)->summary.live_blocks, (uint64_t)THREADS * LIVE_EACH);
}
