/* One client in many threads. These also run under ThreadSanitizer. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <stdatomic.h>

enum {
    STEPS = 30000,
    PLACES = 512
};

TEST_FIXTURE(fixture_setup, fixture_teardown)

static _Atomic(uint64_t *) places[PLACES];

/* Blocks pass between threads through `places`, and each says where it is. */
static void *swap_blocks(void *number)
{
    struct rng rng = rng_seed(*(uint64_t *)number);

    for (int step = 0; step < STEPS; step++) {
        uint64_t place = rng_below(&rng, PLACES);
        uint64_t *block =
            must_malloc(heap, rng_between(&rng, 8, rng_below(&rng, 20) ? 500 : 40000));

        *block = place;
        block = atomic_exchange(&places[place], block);
        REQUIRE(!block || *block == place);
        if (block && step % 7 == 0)
            REQUIRE(heapd_free_ref(heap, heapd_share(heap, block)) == 0);
        else
            REQUIRE(heapd_free(heap, block) == 0);
        if (step % 1000 == 0)
            REQUIRE(heapd_trim(heap) == 0);
    }
    return NULL;
}

TEST(threads_free_each_others_blocks_while_slots_are_recalled)
{
    run_threads(swap_blocks);
    for (size_t i = 0; i < PLACES; i++)
        ck_assert_int_eq(heapd_free(heap, places[i]), 0);
    ck_assert_int_eq(heapd_sync(client), 0);
    ck_assert_uint_eq(view_of(heap)->summary.total_frees, (uint64_t)THREADS * STEPS);
}

static void *allocate_once(void *unused)
{
    REQUIRE(heapd_free(heap, must_malloc(heap, 100)) == 0);
    return unused;
}

TEST(a_cache_goes_back_when_its_thread_ends)
{
    for (int round = 0; round < 300; round++)
        run_threads(allocate_once);
    ck_assert_uint_le(status_of(client).charged, THREADS * KIB(256));
}

static void *use_handles(void *number)
{
    char *name = text_format("heap %d", (int)(*(uint64_t *)number % 2));

    for (int round = 0; round < 40; round++) {
        heapd_heap *opened = NULL;
        heapd_watch *watch = NULL;
        heapd_ref ref = 0;

        REQUIRE(heapd_open(client, name, HEAPD_CREATE | HEAPD_TEMPORARY, NULL, &opened) == 0);
        REQUIRE(heapd_watch_names(opened, NULL, &watch) == 0);
        REQUIRE(heapd_publish(opened, "latest", must_malloc(opened, 100)));
        REQUIRE(heapd_watch_wait(watch, -1) == 0);
        REQUIRE(heapd_lookup(opened, "latest", &ref, NULL, NULL) == 0 &&
                heapd_release(opened, ref) == 0);
        REQUIRE(summary_of(opened).live_blocks > 0);
        heapd_watch_close(watch);
        heapd_close(opened);
    }
    free(name);
    return NULL;
}

TEST(threads_open_watch_and_close_at_once)
{
    run_threads(use_handles);
    ck_assert_uint_eq(status_of(client).charged, 0);
}

static void *fail_in_own_way(void *number)
{
    bool overflows = *(uint64_t *)number % 2;

    for (int i = 0; i < 200; i++)
        REQUIRE(!heapd_malloc(heap, overflows ? SIZE_MAX : 0) &&
                heapd_last_error() == (overflows ? HEAPD_E_OVERFLOW : HEAPD_E_INVALID));
    return NULL;
}

TEST(each_thread_has_its_own_last_error)
{
    run_threads(fail_in_own_way);
    ck_assert_int_eq(heapd_last_error(), 0);
}
