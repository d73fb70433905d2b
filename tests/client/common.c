/* Common heaps, which own their blocks. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#define COMMON "common"

enum {
    BLOCKS = 3000
};

TEST_FIXTURE(fixture_setup, fixture_teardown)

static size_t size_of_block(size_t number)
{
    return number % 500 ? 8 + number % 300 : KIB(100);
}

/* Allocates blocks with a client of its own, and gives their offsets. */
static struct peer leave_blocks(size_t offsets[BLOCKS])
{
    struct peer peer = peer_open(COMMON, HEAPD_CREATE | HEAPD_COMMON);
    const char *base = heapd_get_properties(peer.heap)->base;

    for (size_t i = 0; i < BLOCKS; i++)
        offsets[i] = (size_t)((char *)pattern_new(peer.heap, size_of_block(i), i) - base);
    return peer;
}

static void *pointer_to(heapd_heap *in, size_t offset)
{
    return (char *)heapd_get_properties(in)->base + offset;
}

TEST(blocks_outlive_their_client_and_are_never_orphans)
{
    static size_t offsets[BLOCKS];
    uint64_t swept = 1;

    peer_end(leave_blocks(offsets));
    WAIT_UNTIL(listing_of(client)->client_count == 1);

    heapd_heap *common = must_open(client, COMMON, 0);
    ck_assert_uint_eq(heapd_get_properties(common)->flags, HEAPD_COMMON);
    OK(heapd_sweep(common, 0, &swept, NULL));
    ck_assert_uint_eq(swept, 0);
    for (size_t i = 0; i < BLOCKS; i++)
        pattern_expect(pointer_to(common, offsets[i]), size_of_block(i), i);

    const struct view *view = view_of(common);
    ck_assert_uint_eq(view->summary.live_blocks, BLOCKS);
    for (uint64_t i = 0; i < view->summary.block_count; i++)
        if (view->blocks[i].state == HEAPD_BLOCK_LIVE)
            REQUIRE(view->blocks[i].flags == HEAPD_BLOCK_SHARED && view->blocks[i].owner == 0);
    ck_assert_uint_eq(listing_of(client)->users[0].usage.orphaned, 0);
    ck_assert_uint_eq(listing_of(client)->users[0].usage.charged, view->summary.live_bytes);
    ck_assert_uint_eq(status_of(client).charged, 0);
}

TEST(a_client_that_has_closed_the_heap_pays_until_it_ends)
{
    static size_t offsets[BLOCKS];
    struct peer peer = leave_blocks(offsets);
    heapd_heap *common = must_open(client, COMMON, 0);

    heapd_close(peer.heap);
    WAIT_UNTIL(status_of(peer.client).charged == summary_of(common).live_bytes);
    peer_end(peer);
    WAIT_UNTIL(listing_of(client)->client_count == 1);
    ck_assert_uint_eq(summary_of(common).live_blocks, BLOCKS);
}

TEST(ended_clients_leave_nothing_but_their_blocks)
{
    enum {
        VISITORS = 200
    };
    heapd_heap *common = must_open(client, COMMON, HEAPD_COMMON);
    uint64_t before = listing_of(client)->users[0].overhead;
    heapd_block block;

    for (int i = 0; i < VISITORS; i++) {
        struct peer peer = peer_open(COMMON, 0);

        OK(heapd_ref_alloc(peer.heap, 8, 0, false, &block));
        REQUIRE(heapd_publish(peer.heap, "latest", heapd_resolve(peer.heap, block.ref)));
        OK(heapd_ref_alloc(peer.heap, 8, 0, false, &block));
        peer_end(peer);
    }
    WAIT_UNTIL(listing_of(client)->client_count == 1);
    ck_assert_uint_eq(summary_of(common).live_blocks, VISITORS + 1);
    ck_assert_uint_lt(listing_of(client)->users[0].overhead - before, (uint64_t)VISITORS * 128);
}

TEST_LOOP(any_writer_frees_or_reallocates_any_block, 2)
{
    static size_t offsets[BLOCKS];
    struct peer creator = leave_blocks(offsets);
    heapd_heap *common = must_open(client, COMMON, 0);

    if (_i == 1)
        peer_end(creator);
    for (size_t i = 0; i < BLOCKS; i++) {
        void *block = pointer_to(common, offsets[i]);

        if (i % 3 == 0) {
            REQUIRE(block = heapd_realloc(common, block, 2 * size_of_block(i)));
            pattern_expect(block, size_of_block(i), i);
        }
        OK(heapd_free(common, block));
    }
    OK(heapd_sync(client));
    ck_assert_uint_eq(summary_of(common).live_blocks, 0);
}

TEST(a_common_heap_ends_with_its_last_block_and_client)
{
    struct peer creator = peer_open(COMMON, HEAPD_CREATE | HEAPD_COMMON);
    heapd_ref ref = heapd_share(creator.heap, must_malloc(creator.heap, 8));

    peer_end(creator);
    WAIT_UNTIL(listing_of(client)->client_count == 1);

    heapd_heap *common = must_open(client, COMMON, 0);
    OK(heapd_ref_free(common, ref));
    heapd_close(common);
    WAIT_UNTIL(listing_of(client)->heap_count == 1);
    ck_assert_uint_eq(listing_of(client)->users[0].usage.charged, 0);
}

TEST(blocks_pass_to_their_user_whenever_the_daemon_is_killed)
{
    enum {
        ROUNDS = 6,
        MANY = 8000
    };
    struct rng rng = rng_seed(0);

    fixture_teardown();
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});
    client = peer_open(COMMON, HEAPD_CREATE | HEAPD_COMMON).client;
    heap = must_open(client, COMMON, 0);
    for (int round = 1; round <= ROUNDS; round++) {
        struct peer peer = peer_open(COMMON, 0);

        for (int i = 0; i < MANY; i++)
            must_malloc(peer.heap, 8);
        peer_end(peer);
        sleep_us(rng_below(&rng, UINT64_C(500) * (uint64_t)round));
        server_crash();
        WAIT_UNTIL(listing_of(client)->client_count == 1);

        heapd_snapshot_summary summary = summary_of(heap);
        ck_assert_uint_eq(summary.live_blocks, (uint64_t)round * MANY);
        ck_assert_uint_eq(listing_of(client)->users[0].usage.charged, summary.live_bytes);
    }
}
