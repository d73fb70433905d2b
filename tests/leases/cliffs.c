/* Work outside the usual stays in the lease. These count requests and bytes, not time. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <pthread.h>

enum {
    CROWD = 200,
    BLOCKS_EACH = 300,
    FEW_REQUESTS = 100,
};

TEST_FIXTURE(fixture_setup, fixture_teardown)

static heapd_heap *heap_of(uint64_t reserve)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = reserve};
    heapd_heap *made = NULL;

    OK(heapd_open(client, "sized", HEAPD_CREATE, &options, &made));
    return made;
}

static const struct {
    uint64_t reserve, ballast, size, alignment;
    unsigned guests;
} pairs[] = {
    {0, 0, 64, 16, 2},
    {0, 0, KIB(64), 16, 2},
    {MIB(1), 0, 64, 16, 0},
    {MIB(16), 0, KIB(64), 16, 0},
    {MIB(64), MIB(50), 64, 16, 0},
    {0, 0, 64, KIB(4), 0},
    {0, 0, KIB(16), KIB(4), 0},
    {0, 0, 64, MIB(2), 0},
    {0, 0, MIB(60), 16, 0},
};

TEST_LOOP(a_malloc_and_a_free_make_no_request, COUNT_OF(pairs))
{
    heapd_space_options options = {.struct_size = sizeof(options), .heap = "sized"};
    heapd_heap *sized = heap_of(pairs[_i].reserve);
    heapd_space *space = NULL;

    for (unsigned i = 0; i < pairs[_i].guests; i++)
        OK(heapd_space_create(client, i ? "second" : "first", &options, &space));
    if (pairs[_i].ballast)
        must_malloc(sized, pairs[_i].ballast);
    for (int i = 0; i < 5000; i++) {
        void *block = heapd_aligned_alloc(sized, pairs[_i].alignment, pairs[_i].size);

        REQUIRE(block && (uintptr_t)block % pairs[_i].alignment == 0);
        OK(heapd_free(sized, block));
    }
    ck_assert_uint_lt(status_of(client).requests, FEW_REQUESTS);
}

TEST(a_heap_with_fewer_chunks_than_classes_still_leases_every_size)
{
    heapd_heap *small = heap_of(MIB(2));
    struct rng rng = rng_seed(0);
    void *blocks[20] = {NULL};

    must_malloc(small, KIB(300));
    for (int step = 0; step < 50000; step++) {
        void **block = &blocks[rng_below(&rng, COUNT_OF(blocks))];

        OK(heapd_free(small, *block));
        *block = must_malloc(small, rng_between(&rng, 1, 1U << rng_between(&rng, 6, 14)));
    }
    ck_assert_uint_lt(status_of(client).requests, 1000);
}

static pthread_barrier_t all_there;

static void *churn_in_a_crowd(void *seed)
{
    struct rng rng = *(struct rng *)seed;
    void *blocks[BLOCKS_EACH] = {NULL};

    for (int step = 0; step < 10 * BLOCKS_EACH; step++) {
        OK(heapd_free(heap, blocks[step % BLOCKS_EACH]));
        blocks[step % BLOCKS_EACH] =
            must_malloc(heap, rng_between(&rng, 16, step % 16 ? 1024 : 8000));
        if (step % BLOCKS_EACH == 0)
            pthread_barrier_wait(&all_there);
    }
    return NULL;
}

TEST(many_threads_do_not_use_up_the_quota_with_their_caches)
{
    pthread_t threads[CROWD];
    struct rng rng = rng_seed(0);
    struct rng seeds[CROWD];

    REQUIRE(pthread_barrier_init(&all_there, NULL, CROWD) == 0);
    for (size_t i = 0; i < CROWD; i++) {
        seeds[i].state = rng_next(&rng);
        REQUIRE(pthread_create(&threads[i], NULL, churn_in_a_crowd, &seeds[i]) == 0);
    }
    for (size_t i = 0; i < CROWD; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    ck_assert_uint_ge(summary_of(heap).live_bytes, MIB(45));
    ck_assert_uint_lt(status_of(client).requests, 3000);
}

/* A trim makes the blocks the daemon's, and they find their way back. */
TEST_LOOP(blocks_that_grow_in_small_steps_seldom_ask_or_move, 2)
{
    uint64_t *blocks[2] = {NULL};
    uint64_t copied = 0;
    const uint64_t count = MIB(2) / sizeof(uint64_t);

    for (uint64_t step = 0; step < 2 * count; step++) {
        uint64_t *grown = heapd_realloc(heap, blocks[step % 2], (step / 2 + 1) * sizeof(uint64_t));

        REQUIRE(grown);
        copied += grown == blocks[step % 2] ? 0 : step / 2;
        blocks[step % 2] = grown;
        grown[step / 2] = step;
        if (_i && step == count / 2)
            OK(heapd_trim(heap));
    }
    for (uint64_t step = 0; step < 2 * count; step++)
        REQUIRE(blocks[step % 2][step / 2] == step);
    ck_assert_uint_lt(status_of(client).requests, 1000);
    ck_assert_uint_lt(copied, 20 * count);
}

TEST(many_small_blocks_that_grow_together_do_not_fill_every_class)
{
    static char *blocks[5000];

    for (size_t size = 16; size <= 640; size += 16)
        for (size_t i = 0; i < COUNT_OF(blocks); i++) {
            REQUIRE(blocks[i] = heapd_realloc(heap, blocks[i], size));
            blocks[i][size - 1] = 1;
        }
    ck_assert_uint_le(summary_of(heap).resident, 3 * COUNT_OF(blocks) * 640);
}

TEST(the_memory_of_a_size_that_is_no_longer_used_serves_the_next)
{
    static void *blocks[MIB(4) / 1000];

    for (size_t size = 1000; size < 16000; size += 1000) {
        for (size_t i = 0; i < MIB(4) / size; i++)
            blocks[i] = memset(must_malloc(heap, size), 1, size);
        for (size_t i = 0; i < MIB(4) / size; i++)
            OK(heapd_free(heap, blocks[i]));
    }
    ck_assert_uint_le(summary_of(heap).resident, MIB(10));
}

TEST_LOOP(a_block_that_shrinks_stays_and_gives_its_tail_back, 3)
{
    const size_t size = _i ? MIB(20) : 16000;
    const uint64_t count = 2 * QUOTA / size;

    for (uint64_t i = 0; i < count; i++) {
        heapd_block made;

        if (_i == 2)
            OK(heapd_ref_alloc(heap, size, 0, false, &made));

        void *block = _i == 2 ? heapd_resolve(heap, made.ref) : must_malloc(heap, size);
        pattern_write(block, 1000, i);
        REQUIRE(heapd_realloc(heap, block, 1000) == block);
        pattern_expect(block, 1000, i);
    }
    OK(heapd_trim(heap));
    ck_assert_uint_le(status_of(client).charged, count * (1024 + 32));
}

TEST(a_buffer_that_is_alone_grows_to_the_quota)
{
    size_t size = KIB(256);

    for (void *buffer = NULL; (buffer = heapd_realloc(heap, buffer, size));)
        size += KIB(256);
    ck_assert_uint_eq(size, QUOTA);
}

TEST_LOOP(a_buffer_that_cannot_move_is_told_why, 2)
{
    void *buffer = pattern_new(heap, MIB(40), 1);

    must_malloc(heap, MIB(1));
    if (_i)
        REQUIRE(heapd_share(heap, buffer));
    assert_refused(heapd_realloc(heap, buffer, MIB(45)), HEAPD_E_QUOTA);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "needs room for both"));
    pattern_expect(buffer, MIB(40), 1);
}

TEST(a_full_heap_tells_what_is_free_and_the_largest_gap)
{
    heapd_heap *small = heap_of(MIB(8));
    heapd_block blocks[8];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        OK(heapd_ref_alloc(small, MIB(1) - 16, 0, false, &blocks[i]));
    OK(heapd_ref_free(small, blocks[1].ref));
    OK(heapd_ref_free(small, blocks[3].ref));
    OK(heapd_ref_free(small, blocks[4].ref));
    assert_refused(heapd_malloc(small, MIB(3)), HEAPD_E_HEAP_FULL);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "3 MiB of the 8 MiB"));
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "largest gap is 2 MiB"));
}

/* The first editor makes the blocks. Each finds them by their distance from an anchor. */
TEST(a_common_heap_is_edited_from_any_client_with_few_requests_and_does_not_grow)
{
    static ptrdiff_t places[30000];
    heapd_heap *common = must_open(client, "common", HEAPD_COMMON);
    char *own_anchor = must_malloc(common, 1);
    struct rng rng = rng_seed(0);

    for (int round = 0; round < 12; round++) {
        struct peer editor = peer_open("common", 0);
        char *anchor = heapd_resolve(editor.heap, heapd_share(common, own_anchor));

        for (size_t i = 0; i < COUNT_OF(places); i++) {
            char *block = round == 0 ? pattern_new(editor.heap, 200, i)
                          : rng_below(&rng, 4)
                              ? anchor + places[i]
                              : heapd_realloc(editor.heap, anchor + places[i], 200);

            REQUIRE(block);
            places[i] = block - anchor;
        }
        OK(heapd_sync(editor.client));
        ck_assert_uint_lt(status_of(editor.client).requests, COUNT_OF(places) / 100);
        peer_end(editor);
    }
    for (size_t i = 0; i < COUNT_OF(places); i++)
        pattern_expect(own_anchor + places[i], 200, i);
    ck_assert_uint_eq(summary_of(common).live_blocks, COUNT_OF(places) + 1);
    ck_assert_uint_le(summary_of(common).committed, COUNT_OF(places) * 224 * 3 / 2);
}

TEST_LOOP(a_common_heaps_protected_or_published_block_is_not_moved_unasked, 2)
{
    heapd_heap *common = must_open(client, "common", HEAPD_COMMON);
    heapd_heap *theirs = peer_open("common", 0).heap;
    void *block = must_malloc(common, 64);
    heapd_ref ref = heapd_share(common, block);

    OK(_i ? RESULT_OF(heapd_publish(common, "root", block))
          : heapd_protect(common, block, HEAPD_PERM_READ));
    assert_refused(heapd_realloc(theirs, heapd_resolve(theirs, ref), 100),
                   _i ? HEAPD_E_PUBLISHED : HEAPD_E_READ_ONLY);
}

TEST(a_wrong_pointer_into_a_common_heap_is_reported_by_sync)
{
    heapd_heap *common = must_open(client, "common", HEAPD_COMMON);
    struct peer other = peer_open("common", 0);
    heapd_ref ref = heapd_share(common, must_malloc(common, 64));
    char *block = heapd_resolve(other.heap, ref);

    OK(heapd_free(other.heap, block + 16));
    EXPECT(heapd_sync(other.client), HEAPD_E_INTERIOR);
    OK(heapd_free(other.heap, block));
    OK(heapd_sync(other.client));
    OK(heapd_free(other.heap, block));
    EXPECT(heapd_sync(other.client), HEAPD_E_DOUBLE_FREE);
    ck_assert_uint_eq(summary_of(common).live_blocks, 0);
}
