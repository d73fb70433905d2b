/* Sharing and holding blocks between clients. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

static const size_t sizes[] = {100, 100000, MIB(20)};

static heapd_ref share_text(heapd_heap *in, size_t size, const char *text)
{
    return heapd_share(in, memcpy(must_malloc(in, size), text, strlen(text) + 1));
}

TEST_LOOP(a_shared_block_outlives_its_creator_as_an_orphan, COUNT_OF(sizes))
{
    struct peer creator = peer_open(HEAP, 0);
    void *block = NULL;
    size_t size = 0;

    must_malloc(creator.heap, sizes[_i]);

    heapd_ref ref = share_text(creator.heap, sizes[_i], "handed over");
    peer_end(creator);
    WAIT_UNTIL(summary_of(heap).live_blocks == 1);
    ck_assert_int_eq(view_find(view_of(heap), ref)->flags, HEAPD_BLOCK_SHARED | HEAPD_BLOCK_ORPHAN);
    ck_assert_int_eq(heapd_hold(heap, ref, &block, &size), 0);
    ck_assert_str_eq(block, "handed over");
    ck_assert_uint_eq(size, sizes[_i]);
    ck_assert_int_eq(heapd_release(heap, ref), 0);
    ck_assert_int_eq(heapd_free(heap, block), 0);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST_LOOP(a_free_takes_effect_when_the_last_hold_ends, COUNT_OF(sizes))
{
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    struct peer second = peer_open(HEAP, 0);
    heapd_ref ref = share_text(heap, sizes[_i], "pinned");
    void *block = NULL;

    ck_assert_int_eq(heapd_hold(reader.heap, ref, &block, NULL), 0);
    ck_assert_int_eq(heapd_hold(reader.heap, ref, NULL, NULL), 0);
    ck_assert_int_eq(heapd_hold(second.heap, ref, NULL, NULL), 0);
    assert_refused(heapd_realloc(heap, heapd_resolve(heap, ref), 8), HEAPD_E_HELD);
    ck_assert_int_eq(heapd_free(heap, heapd_resolve(heap, ref)), 0);
    ck_assert_int_eq(heapd_hold(heap, ref, NULL, NULL), HEAPD_E_STALE);
    memset(must_malloc(heap, sizes[_i]), 0, sizes[_i]);
    ck_assert_uint_eq(view_find(view_of(heap), ref)->holders, 2);

    peer_end(second);
    ck_assert_int_eq(heapd_release(reader.heap, ref), 0);
    ck_assert_str_eq(block, "pinned");
    ck_assert_uint_eq(summary_of(heap).live_blocks, 2);
    ck_assert_int_eq(heapd_release(reader.heap, ref), 0);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    ck_assert_int_eq(heapd_release(reader.heap, ref), HEAPD_E_NOT_HELD);
}

TEST(a_stuck_reader_pays_for_what_it_holds_and_starves_nobody)
{
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    unsigned held = 0;

    for (int frame = 0; frame < 20; frame++) {
        heapd_ref ref = share_text(heap, MIB(20), "frame");
        int error = heapd_hold(reader.heap, ref, NULL, NULL);

        ck_assert_int_eq(error, frame < 3 ? 0 : HEAPD_E_QUOTA);
        ck_assert_uint_eq(status_of(reader.client).charged, held * (MIB(20) + 16));
        held += !error;
        ck_assert_int_eq(heapd_ref_free(heap, ref), 0);
        ck_assert_uint_eq(status_of(client).charged, 0);
    }
}

TEST(handed_over_slots_come_back_to_their_producer)
{
    struct peer consumer = peer_open(HEAP, 0);

    for (int i = 0; i < 1000000; i++)
        REQUIRE(heapd_free_ref(consumer.heap, heapd_share(heap, must_malloc(heap, 200))) == 0);
    ck_assert_int_eq(heapd_sync(consumer.client), 0);
    ck_assert_uint_eq(view_of(heap)->summary.live_blocks, 0);
    ck_assert_uint_lt(summary_of(heap).committed, MIB(8));
}

TEST(a_shared_block_stays_shared_when_it_moves)
{
    heapd_ref ref = share_text(heap, 100, "moving");
    heapd_block moved;

    must_malloc(heap, 100);

    char *block = heapd_realloc(heap, heapd_resolve(heap, ref), 5000);
    ck_assert_str_eq(block, "moving");
    ck_assert_int_eq(heapd_ref_query(heap, ref, &moved), HEAPD_E_STALE);

    const struct view *view = view_of(heap);
    ck_assert_uint_eq(view_find(view, heapd_share(heap, block))->requested, 5000);
}

TEST(a_shared_block_too_large_for_the_daemon_to_move_is_moved_by_the_library)
{
    fixture_configure("[quotas]\nclient-quota = 100M\n");

    char *block = heapd_resolve(heap, share_text(heap, MIB(40), "large"));
    must_malloc(heap, MIB(1));
    assert_refused(heapd_realloc(heap, block, MIB(60)), HEAPD_E_QUOTA);
    ck_assert_str_eq(heapd_realloc(heap, block, MIB(50)), "large");

    const struct view *view = view_of(heap);
    ck_assert_uint_eq(view->summary.requested_bytes, MIB(51));
    ck_assert_uint_ne(view->blocks[view->summary.block_count - 2].ref, 0);
}

TEST(whoever_grows_an_orphan_pays_for_it)
{
    struct peer creator = peer_open(HEAP, 0);
    heapd_block block;

    ck_assert_int_eq(heapd_ref_alloc(creator.heap, 100, 0, false, &block), 0);
    peer_end(creator);
    ck_assert_int_eq(heapd_ref_realloc(heap, block.ref, 20000, &block), 0);
    ck_assert_uint_eq(status_of(client).charged, 20016);
}

TEST(a_sweep_frees_only_orphans_that_are_old_enough)
{
    struct peer creator = peer_open(HEAP, 0);
    uint64_t blocks = 0;

    share_text(heap, 100, "its creator lives");
    share_text(creator.heap, 100, "orphan");
    heapd_publish(creator.heap, "named", must_malloc(creator.heap, 100));
    peer_end(creator);
    EXPECT(heapd_sweep(heap, 0, &blocks, NULL), HEAPD_E_PUBLISHED);
    OK(heapd_sweep_with(heap, 0, HEAPD_SWEEP_DRY_RUN, &blocks, NULL));
    ck_assert_uint_eq(blocks, 1);
    OK(heapd_sweep_with(heap, 3600000, HEAPD_SWEEP_FORCE, &blocks, NULL));
    ck_assert_uint_eq(blocks, 0);
    OK(heapd_sweep_with(heap, 0, HEAPD_SWEEP_FORCE, &blocks, NULL));
    ck_assert_uint_eq(blocks, 1);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 2);
}

TEST(the_listing_names_a_leak)
{
    heapd_client_options options = {.struct_size = sizeof(options), .label = "leaky\033"};
    heapd_client *leaky = NULL;
    heapd_heap *opened = NULL;
    heapd_listing *listing = NULL;

    ck_assert_int_eq(heapd_connect(server->socket, &options, &leaky), 0);
    ck_assert_int_eq(heapd_open(leaky, HEAP, 0, NULL, &opened), 0);
    ck_assert_int_eq(heapd_hold(heap, share_text(opened, 20000, "leak"), NULL, NULL), 0);
    heapd_disconnect(leaky);

    ck_assert_int_eq(heapd_list(client, &listing), 0);
    ck_assert_uint_eq(listing->client_count, 2);
    ck_assert_uint_eq(listing->clients[0].usage.held, 20016);
    ck_assert_str_eq(listing->clients[1].label, "leaky?");
    ck_assert(listing->clients[1].ended);
    ck_assert_uint_eq(listing->clients[1].usage.orphaned, 20016);
    ck_assert_uint_eq(listing->heaps[0].usage.orphaned, 20016);
    ck_assert_uint_eq(listing->users[0].usage.charged, 20016);
    free(listing);
}
