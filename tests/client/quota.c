/* Quotas can be used to their end, and not beyond. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <inttypes.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

/* A request, and its total size. */
static const uint64_t sizes[][2] = {
    {1, 48},        {100, 128},     {3000, 3072},          {16368, 16384},
    {20000, 20016}, {70000, 70016}, {MIB(1), MIB(1) + 16}, {MIB(17), MIB(17) + 16}};

static void churn(void)
{
    static void *blocks[600];
    struct rng rng = rng_seed(0);

    for (int step = 0; step < 20000; step++) {
        void **block = &blocks[rng_below(&rng, COUNT_OF(blocks))];

        heapd_free(heap, *block);
        *block = must_malloc(heap, rng_between(&rng, 1, 1U << rng_between(&rng, 4, 20)));
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        heapd_free(heap, blocks[i]);
}

static uint64_t fill(heapd_heap *in, size_t size)
{
    uint64_t count = 0;

    while (heapd_malloc(in, size))
        count++;
    ck_assert_int_eq(heapd_last_error(), HEAPD_E_QUOTA);
    return count;
}

static void assert_message_has(uint64_t number)
{
    char *text = text_format("%" PRIu64 " ", number);

    ck_assert_msg(strstr(heapd_last_message(), text), "%s lacks %s", heapd_last_message(), text);
    free(text);
}

TEST_LOOP(less_than_one_block_of_the_quota_is_left_even_after_churn, 2 * COUNT_OF(sizes))
{
    const uint64_t total = sizes[_i / 2][1];
    struct peer other = peer_open(HEAP, 0);

    if (_i % 2)
        churn();

    uint64_t count = fill(heap, sizes[_i / 2][0]);
    heapd_snapshot_summary summary = summary_of(other.heap);
    /* A block may include a remainder that was too small to split off. */
    ck_assert_uint_ge(count, QUOTA / total - (_i % 2 ? 1 : 0));
    ck_assert_uint_le(summary.live_bytes, QUOTA);
    ck_assert_uint_gt(summary.live_bytes + total, QUOTA);

    assert_refused(heapd_malloc(heap, sizes[_i / 2][0]), HEAPD_E_QUOTA);
    assert_message_has(QUOTA);
    assert_message_has(summary.live_bytes);
    assert_message_has(total);
    must_malloc(other.heap, MIB(60));
}

TEST(one_quota_covers_all_of_a_clients_heaps)
{
    heapd_heap *second = NULL;

    ck_assert_int_eq(heapd_open(client, "second", HEAPD_CREATE, NULL, &second), 0);
    churn();
    must_malloc(heap, MIB(24) - 16);
    ck_assert_uint_eq(fill(second, MIB(1) - 16), 40);
}

TEST(a_queued_free_by_another_client_makes_room)
{
    struct peer other = peer_open(HEAP, 0);
    heapd_ref refs[64];

    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT_OF(refs); i++)
            refs[i] = heapd_share(heap, must_malloc(heap, MIB(1) - 16));
        for (size_t i = 0; i < COUNT_OF(refs); i++)
            ck_assert_int_eq(heapd_free_ref(other.heap, refs[i]), 0);
    }
}

TEST(the_users_cap_covers_every_connection_and_the_orphans)
{
    fixture_configure("[quotas]\nuser-quota = 100M\n");

    struct peer first = peer_open(HEAP, 0);
    churn();
    heapd_share(first.heap, must_malloc(first.heap, MIB(60)));
    peer_end(first);
    ck_assert_uint_eq(fill(peer_open(HEAP, 0).heap, MIB(1)), 39);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "the user's cap"));

    uint64_t bytes = 0;
    ck_assert_int_eq(heapd_sweep(peer_open(HEAP, 0).heap, 0, NULL, &bytes), 0);
    ck_assert_uint_eq(bytes, MIB(60) + 16);
    must_malloc(heap, MIB(50));
}

TEST(empty_heaps_count_toward_the_users_cap)
{
    heapd_heap *opened = NULL;
    int error = 0;

    fixture_configure("[quotas]\nuser-quota = 1M\n");
    for (char name[] = "a"; name[0] < 'z' && !error; name[0]++)
        error = heapd_open(client, name, HEAPD_CREATE, NULL, &opened);
    ck_assert_int_eq(error, HEAPD_E_QUOTA);
    ck_assert_uint_le(status_of(client).user_charged, MIB(1));
}

TEST(the_daemons_cap_covers_every_user)
{
    fixture_configure("[daemon]\ntotal-quota = 10M\n");
    ck_assert_uint_eq(fill(heap, MIB(1)), 9);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "the daemon's cap"));
}

TEST(the_daemons_own_user_may_ask_for_any_quota)
{
    heapd_client_options options = {.struct_size = sizeof(options), .quota = MIB(200)};
    heapd_client *greedy = NULL;
    heapd_heap *opened = NULL;

    ck_assert_int_eq(heapd_connect(server->socket, &options, &greedy), 0);
    ck_assert_int_eq(heapd_open(greedy, HEAP, 0, NULL, &opened), 0);
    ck_assert_uint_eq(fill(opened, MIB(10) - 16), 20);
    heapd_disconnect(greedy);
}

TEST(a_reload_applies_to_live_clients_and_a_bad_one_changes_nothing)
{
    fixture_configure("[quotas]\nclient-quota = 1M\n");
    ck_assert_uint_eq(fill(heap, 1008), 1024);
    test_daemon_reload(server, "[quotas]\nclient-quota = 2M\n");
    WAIT_UNTIL(status_of(client).quota == MIB(2));
    ck_assert_uint_eq(fill(heap, 1008), 1024);

    test_daemon_reload(server, "[quotas]\nclient-quota = lots\n");
    WAIT_UNTIL(strstr(test_daemon_log(server), "the last good settings stay"));
    ck_assert_uint_eq(status_of(client).quota, MIB(2));
}

TEST(refusals_are_logged_with_the_client_but_not_without_end)
{
    unsigned lines = 0;

    for (int i = 0; i < 2000; i++)
        REQUIRE(!heapd_malloc(heap, QUOTA));
    for (const char *at = test_daemon_log(server); (at = strstr(at + 1, "\"test_client\" (pid"));)
        lines++;
    ck_assert_uint_gt(lines, 0);
    ck_assert_uint_lt(lines, 200);
}
