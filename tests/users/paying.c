/* Who pays for what, and that being over a cap or out of a pool ends nobody. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <unistd.h>

enum {
    ALICE = 61001,
    BOB = 61002,
    CAROL = 61003,
    GAMERS = 61100
};

static void setup(void)
{
    server_start((struct test_daemon_options){
        .store_size = TEST_STORE_SIZE,
        .config = "[quotas]\nuser-quota = 300M\n[group 61100]\nuser-quota = 500M\n"});
}

/* The tests leave their clients connected. While they are listed here, they have not leaked. */
static heapd_client *volatile connected[2048];
static size_t connected_count;

TEST_FIXTURE(setup, server_stop)

/* The kernel takes the credentials at the connect, so root need only lend them for that long. */
static heapd_client *client_as(uid_t uid, gid_t gid, uint64_t quota)
{
    heapd_client_options options = {.struct_size = sizeof(options), .quota = quota};
    heapd_client *client = NULL;

    REQUIRE(setegid(gid) == 0 && seteuid(uid) == 0);
    heapd_connect(server->socket, &options, &client);
    REQUIRE(seteuid(0) == 0 && setegid(0) == 0);
    return connected[connected_count++] = client;
}

static heapd_client *client_of(uid_t uid)
{
    heapd_client *client = client_as(uid, uid, 0);

    OK(RESULT_OF(client));
    return client;
}

static heapd_heap *heap_for_readers(heapd_client *client)
{
    heapd_heap *heap = must_open(client, "shown", HEAPD_PERSISTENT);

    OK(heapd_chmod(client, "shown", 0644));
    return heap;
}

static heapd_heap *reader_open(heapd_client *client)
{
    heapd_heap *heap = NULL;

    OK(heapd_open(client, "61001/shown", HEAPD_READ_ONLY, NULL, &heap));
    return heap;
}

static heapd_ref ref_new(heapd_heap *heap, uint64_t size)
{
    heapd_block block;

    OK(heapd_ref_alloc(heap, size, 0, 0, &block));
    return block.ref;
}

static uint64_t mib_charged(heapd_client *client)
{
    return status_of(client).user_charged / MIB(1);
}

TEST_AS_ROOT(a_users_cap_is_the_most_generous_among_their_live_clients)
{
    heapd_client *gamer = client_as(ALICE, GAMERS, 0);
    heapd_client *plain = client_of(ALICE);

    ck_assert_uint_eq(status_of(plain).user_cap, MIB(500));
    heapd_disconnect(gamer);
    ck_assert_uint_eq(status_of(plain).user_cap, MIB(300));
}

TEST_AS_ROOT(a_client_may_ask_for_more_within_its_users_cap)
{
    ck_assert_uint_eq(status_of(client_as(ALICE, ALICE, MIB(300))).quota, MIB(300));
    EXPECT(RESULT_OF(client_as(ALICE, ALICE, MIB(301))), HEAPD_E_QUOTA);
}

TEST_AS_ROOT(a_user_far_over_their_cap_can_still_write_connect_resume_and_free)
{
    static char bytes[MIB(1)];
    heapd_client *client = client_as(ALICE, ALICE, MIB(290));
    heapd_heap *heap = must_open(client, "big", 0);
    heapd_ref ref = ref_new(heap, MIB(280));

    test_daemon_reload(server, "[quotas]\nuser-quota = 8M\n");
    WAIT_UNTIL(status_of(client).user_cap == MIB(8));
    OK(heapd_ref_write(heap, ref, 0, bytes, sizeof(bytes)));
    OK(heapd_ref_read(heap, ref, 0, bytes, sizeof(bytes)));
    server_crash();
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    OK(heapd_ref_free(must_open(client_of(ALICE), "big", 0), ref));
}

TEST_AS_ROOT(a_held_block_counts_once_for_each_user_who_holds_it)
{
    heapd_client *alice = client_as(ALICE, ALICE, MIB(250));
    heapd_heap *heap = heap_for_readers(alice);
    heapd_ref ref = ref_new(heap, MIB(200));
    heapd_client *readers[40];

    /* Each reader's first hold is three times its quota. */
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        OK(heapd_hold(reader_open(readers[i] = client_of(i % 2 ? BOB : ALICE)), ref, NULL, NULL));
    ck_assert_uint_eq(mib_charged(readers[1]), 200);
    OK(heapd_ref_free(heap, ref));
    for (int round = 0; round < 2; round++) {
        ck_assert_uint_eq(mib_charged(alice), 200);
        ck_assert_uint_eq(mib_charged(readers[1]), 200);
        server_crash();
    }
    for (size_t i = 0; i < COUNT_OF(readers) - 1; i++)
        heapd_disconnect(readers[i]);
    WAIT_UNTIL(mib_charged(alice) == 0);
    ck_assert_uint_eq(mib_charged(readers[COUNT_OF(readers) - 1]), 200);
}

TEST_AS_ROOT(a_hold_is_admitted_against_the_cap_and_a_second_against_the_quota)
{
    heapd_heap *heap = heap_for_readers(client_as(ALICE, ALICE, MIB(290)));
    heapd_ref large = ref_new(heap, MIB(200));
    heapd_ref other = ref_new(heap, MIB(80));
    heapd_heap *reader = reader_open(client_of(BOB));

    OK(heapd_hold(reader, large, NULL, NULL));
    EXPECT(heapd_hold(reader, other, NULL, NULL), HEAPD_E_QUOTA);
    ref_new(must_open(client_of(BOB), "own", 0), MIB(50));
    EXPECT(heapd_hold(reader_open(client_of(BOB)), other, NULL, NULL), HEAPD_E_QUOTA);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "the user's cap"));
}

TEST_AS_ROOT(whoever_keeps_a_destroyed_heap_open_pays_and_it_stays_listed)
{
    heapd_client *alice = client_of(ALICE);
    heapd_client *bob = client_of(BOB);
    heapd_heap *heap = heap_for_readers(alice);

    OK(RESULT_OF(heapd_publish(heap, "value", must_malloc(heap, MIB(40)))));
    heapd_heap *kept = reader_open(bob);
    OK(heapd_destroy(alice, "shown"));
    ck_assert_uint_eq(mib_charged(alice), 40);
    heapd_close(heap);
    for (int round = 0; round < 2; round++) {
        WAIT_UNTIL(mib_charged(alice) == 0 && mib_charged(bob) == 40);
        ck_assert_uint_eq(listing_of(bob)->heap_count, 1);
        ck_assert_str_eq(listing_of(bob)->heaps[0].name, "shown");
        server_crash();
    }
    heapd_close(kept);
    WAIT_UNTIL(mib_charged(bob) == 0 && listing_of(bob)->heap_count == 0);
}

TEST_AS_ROOT(widening_access_does_not_show_what_was_freed)
{
    heapd_client *alice = client_of(ALICE);
    heapd_heap *heap = must_open(alice, "shown", HEAPD_PERSISTENT);
    void *blocks[600];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = memset(must_malloc(heap, 32 + i * 40), i % 2 ? 'S' : 0, 32 + i * 40);
    for (size_t i = 1; i < COUNT_OF(blocks); i += 2)
        OK(heapd_free(heap, blocks[i]));
    OK(heapd_chmod(alice, "shown", 0644));
    for (size_t i = 1; i < COUNT_OF(blocks); i += 2)
        ck_assert_ptr_null(memchr(blocks[i], 'S', 32 + i * 40));
}

TEST_AS_ROOT(one_user_has_a_thousand_leases_through_a_kill_and_leaves_room_for_others)
{
    static void *blocks[1000];
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = MIB(256)};
    heapd_heap *heap = NULL;

    process_raise_descriptor_limit();
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        OK(heapd_open(client_of(ALICE), "many", HEAPD_CREATE, &options, &heap));
        blocks[i] = pattern_new(heap, 64, i);
    }
    ck_assert_uint_lt(test_daemon_stored(server), 1030);
    for (uid_t greedy = ALICE; greedy <= BOB; greedy++)
        while (client_as(greedy, greedy, 0))
            ;
    EXPECT(heapd_last_error(), HEAPD_E_LIMIT);
    ck_assert_uint_lt(test_daemon_stored(server), 1800);

    server_crash();
    must_malloc(must_open(client_of(CAROL), "modest", 0), 64);
    must_malloc(must_open(client_of(0), "roots", 0), 64);
    ck_assert_uint_eq(summary_of(heap).live_blocks, COUNT_OF(blocks));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        pattern_expect(blocks[i], 64, i);
}

TEST_AS_ROOT(a_user_sets_only_their_own_clients_quotas_and_only_as_high_as_they_could_ask)
{
    heapd_client *alice = client_of(ALICE);
    heapd_client *admin = client_of(ALICE);
    uint32_t id = status_of(alice).client_id;

    EXPECT(heapd_set_quota(client_of(BOB), id, MIB(1)), HEAPD_E_NOT_FOUND);
    EXPECT(heapd_end_client(client_of(BOB), id), HEAPD_E_NOT_FOUND);
    EXPECT(heapd_set_quota(admin, id, MIB(301)), HEAPD_E_QUOTA);
    OK(heapd_set_quota(admin, id, MIB(100)));
    ck_assert_uint_eq(status_of(alice).quota, MIB(100));
    OK(heapd_set_quota(client_of(0), id, MIB(2000)));
    server_crash();
    ck_assert_uint_eq(status_of(alice).quota, MIB(2000));
    OK(heapd_set_quota(admin, id, 0));
    ck_assert_uint_eq(status_of(alice).quota, MIB(64));
}
