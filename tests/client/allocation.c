/* Allocating through the library: leases, calloc, realloc, and giving memory back. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

static bool is_filled(const unsigned char *bytes, size_t size, unsigned char value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

TEST_LOOP(allocating_and_freeing_make_no_requests, 4)
{
    const size_t size = _i % 2 ? 300000 : 64;
    uint64_t before = status_of(client).requests;

    for (int i = 0; i < 100000; i++)
        REQUIRE(heapd_free(heap, _i / 2 ? heapd_aligned_alloc(heap, 64, size)
                                        : heapd_malloc(heap, size)) == 0);
    ck_assert_uint_lt(status_of(client).requests - before, 20);
    ck_assert_uint_eq(summary_of(heap).total_frees, 100000);
}

TEST(a_snapshot_shows_leased_blocks_exactly)
{
    void *freed = must_malloc(heap, 40);
    heapd_ref ref = heapd_share(heap, must_malloc(heap, 41));

    heapd_free(heap, freed);

    const struct view *view = view_of(heap);
    ck_assert_int_eq(view->blocks[1].state, HEAPD_BLOCK_LEASED);
    ck_assert_uint_eq(view_find(view, ref)->size, 64);
    ck_assert_uint_eq(view_find(view, ref)->owner, status_of(client).client_id);
    ck_assert_uint_eq(view->summary.requested_bytes, 41);
    ck_assert_uint_eq(view->summary.total_allocs, 2);
}

TEST(calloc_clears_a_block_that_is_used_again)
{
    for (size_t size = 1; size < MIB(30); size *= 7) {
        heapd_free(heap, memset(must_malloc(heap, size), 0xff, size));

        void *block = heapd_calloc(heap, size, 1);
        ck_assert(is_filled(block, size, 0));
        heapd_free(heap, block);
    }
}

TEST(pointers_are_aligned_as_asked)
{
    struct rng rng = rng_seed(0);
    void *blocks[50] = {NULL};

    for (int step = 0; step < 20000; step++) {
        size_t alignment = UINT64_C(1) << rng_below(&rng, step % 20 ? 11 : 22);
        void **block = &blocks[rng_below(&rng, COUNT_OF(blocks))];

        REQUIRE(heapd_free(heap, *block) == 0);
        *block =
            heapd_aligned_alloc(heap, alignment, rng_between(&rng, 1, 1U << rng_below(&rng, 18)));
        REQUIRE(*block && (uintptr_t)*block % alignment == 0);
    }
}

TEST(realloc_keeps_the_contents_from_a_byte_to_most_of_the_quota)
{
    unsigned char *block = heapd_realloc(heap, NULL, 1);

    block[0] = 7;
    for (size_t size = 1; size < MIB(40); size = size * 3 / 2 + 1) {
        size_t larger = size * 3 / 2 + 1;

        block = heapd_realloc(heap, block, larger);
        ck_assert_msg(block, "%s", heapd_last_message());
        ck_assert(is_filled(block, size, 7));
        ck_assert_uint_eq(heapd_block_size(heap, block), larger);
        memset(block, 7, larger);
    }
    ck_assert_ptr_eq(heapd_realloc(heap, block, 5), block);
    ck_assert_ptr_null(heapd_realloc(heap, block, 0));
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST(a_refused_realloc_leaves_the_block)
{
    unsigned char *block = memset(must_malloc(heap, 100), 3, 100);

    assert_refused(heapd_realloc(heap, block, QUOTA), HEAPD_E_QUOTA);
    ck_assert(is_filled(block, 100, 3));
    ck_assert_uint_eq(heapd_block_size(heap, block), 100);
}

TEST(random_calls_agree_with_a_model)
{
    static struct {
        unsigned char *block;
        size_t size;
    } model[2000];
    struct rng rng = rng_seed(0);
    uint64_t requested = 0;

    for (int step = 0; step < 60000; step++) {
        size_t i = rng_below(&rng, COUNT_OF(model));
        size_t size = rng_below(&rng, 3) ? rng_between(&rng, 1, 1U << rng_between(&rng, 2, 16)) : 0;

        REQUIRE(!model[i].block || is_filled(model[i].block, model[i].size, (unsigned char)i));
        if (model[i].block && rng_below(&rng, 50) == 0)
            REQUIRE(heapd_share(heap, model[i].block));
        if (!size && !model[i].block)
            continue;
        model[i].block = heapd_realloc(heap, model[i].block, size);
        REQUIRE(!size || is_filled(memset(model[i].block, (int)i, size), size, (unsigned char)i));
        requested += size - model[i].size;
        model[i].size = size;
        if (step % 2000 == 0)
            REQUIRE(view_of(heap)->summary.requested_bytes == requested && heapd_trim(heap) == 0);
    }
}

TEST(leases_do_not_scatter_a_few_blocks_over_a_small_heap)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = MIB(4)};
    heapd_heap *small = NULL;

    ck_assert_int_eq(heapd_open(client, "small", HEAPD_CREATE, &options, &small), 0);
    for (size_t i = 1; i <= 50; i++)
        must_malloc(small, i * i * 6);
    must_malloc(small, KIB(3700));
}

TEST(a_heap_is_full_only_when_no_gap_is_left)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = MIB(32)};
    heapd_heap *small = NULL;
    void *blocks[4000];
    unsigned count = 0;

    ck_assert_int_eq(heapd_open(client, "small", HEAPD_CREATE, &options, &small), 0);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = must_malloc(small, 100);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        heapd_free(small, blocks[i]);

    heapd_heap *theirs = peer_open("small", 0).heap;
    ck_assert_int_eq(heapd_free(theirs, must_malloc(theirs, MIB(32) - 16)), 0);
    while (heapd_malloc(small, 1008))
        count++;
    ck_assert_int_eq(heapd_last_error(), HEAPD_E_HEAP_FULL);
    ck_assert_uint_ge(count, 32767); /* the gaps on either side of the runs make up the last */
}

static void use_and_free(size_t size)
{
    static void *blocks[100000];
    size_t count = MIB(8) / size;

    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(must_malloc(heap, size), 1, size);
    ck_assert_uint_ge(summary_of(heap).resident, MIB(7));
    for (size_t i = 0; i < count; i++)
        REQUIRE(heapd_free(heap, blocks[i]) == 0);
}

TEST_LOOP(freed_pages_go_back_to_the_kernel_with_no_further_call, 2)
{
    fixture_configure("[daemon]\ndecay = 20ms\n");

    struct peer watcher = peer_open(HEAP, HEAPD_READ_ONLY);
    use_and_free(_i ? 500000 : 100);
    WAIT_UNTIL(summary_of(watcher.heap).resident == 0);
    ck_assert_uint_eq(view_count(view_of(watcher.heap), HEAPD_BLOCK_LEASED), 0);
}

TEST(a_free_wakes_a_daemon_that_has_stopped_watching)
{
    fixture_configure("[daemon]\ndecay = 1ms\n");

    struct peer watcher = peer_open(HEAP, HEAPD_READ_ONLY);
    void *block = memset(must_malloc(heap, 500000), 1, 500000);
    sleep_us(100000);
    heapd_free(heap, block);
    WAIT_UNTIL(summary_of(watcher.heap).resident == 0);
}

TEST(trim_gives_everything_back_at_once)
{
    use_and_free(1000);
    ck_assert_int_eq(heapd_trim(heap), 0);
    ck_assert_uint_eq(summary_of(heap).resident, 0);
    ck_assert_uint_eq(status_of(client).charged, 0);
}

TEST(recalled_slots_between_live_ones_are_leased_again)
{
    static void *blocks[20000];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = must_malloc(heap, 200);

    uint64_t committed = summary_of(heap).committed;
    for (int round = 0; round < 5; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            REQUIRE(i % 50 == 0 || heapd_free(heap, blocks[i]) == 0);
        ck_assert_int_eq(heapd_trim(heap), 0);
        ck_assert_uint_eq(status_of(client).charged, COUNT_OF(blocks) / 50 * 224);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = i % 50 ? must_malloc(heap, 200) : blocks[i];
    }
    ck_assert_uint_le(summary_of(heap).committed, committed + MIB(1));
}

TEST(blocks_are_read_and_written_by_ref_within_their_bounds)
{
    static unsigned char bytes[3 << 20];
    heapd_block block;

    ck_assert_int_eq(heapd_ref_alloc(heap, sizeof(bytes) + 1, 0, true, &block), 0);
    memset(bytes, 9, sizeof(bytes));
    ck_assert_int_eq(heapd_ref_write(heap, block.ref, 2, bytes, sizeof(bytes)), HEAPD_E_RANGE);
    ck_assert_int_eq(heapd_ref_read(heap, block.ref, UINT64_MAX, bytes, 2), HEAPD_E_RANGE);
    ck_assert(is_filled(heapd_resolve(heap, block.ref), sizeof(bytes), 0));
    ck_assert_int_eq(heapd_ref_write(heap, block.ref, 1, bytes, sizeof(bytes)), 0);
    ck_assert_int_eq(heapd_ref_read(heap, block.ref, 0, bytes, sizeof(bytes)), 0);
    ck_assert(bytes[0] == 0 && is_filled(bytes + 1, sizeof(bytes) - 1, 9));
}
