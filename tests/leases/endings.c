/* Leases when their client or their daemon ends. */
#include "proto/lease_page.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

enum {
    SMALL = 64,
    LARGE = 100000,
    MOST_UNCHECKED = 256, /* allocations that a busy thread makes between two looks at the clock */
};

TEST_FIXTURE(NULL, server_stop)

static void lease_warm(heapd_heap *heap, size_t size)
{
    for (int i = 0; i < 1000; i++)
        OK(heapd_free(heap, must_malloc(heap, size)));
}

TEST_LOOP(the_lease_of_a_client_that_is_ended_stops_at_once, 4)
{
    const size_t size = _i % 2 ? LARGE : SMALL;

    server_start((struct test_daemon_options){0});

    heapd_client *client = client_new();
    heapd_client *administrator = client_new();
    heapd_heap *heap = must_open(client, "shared", 0);
    void *live = must_malloc(heap, size);
    lease_warm(heap, size);
    OK(heapd_end_client(administrator, status_of(client).client_id));
    EXPECT(_i / 2 ? heapd_free(heap, live) : RESULT_OF(heapd_malloc(heap, size)), HEAPD_E_GONE);
    EXPECT(RESULT_OF(heapd_malloc(heap, size)), HEAPD_E_GONE);
    heapd_disconnect(client);
    heapd_disconnect(administrator);
}

TEST_LOOP(a_lease_stops_when_a_daemon_with_no_store_is_killed, 2)
{
    const size_t size = _i ? LARGE : SMALL;
    unsigned count = 0;

    server_start((struct test_daemon_options){0});

    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "alone", 0);
    lease_warm(heap, size);
    test_daemon_kill(server);
    sleep_us(120000);
    for (void *block; (block = heapd_malloc(heap, size)) && heapd_free(heap, block) == 0;)
        REQUIRE(++count <= MOST_UNCHECKED);
    ck_assert_int_eq(heapd_last_error(), HEAPD_E_GONE);
    heapd_disconnect(client);
}

/* The wrapper renames the lease in the list of stored files, so the daemon cannot find it. */
TEST(a_client_whose_lease_was_lost_keeps_its_slots_until_it_ends)
{
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});

    heapd_client *client = client_new();
    heapd_client *other = client_new();
    heapd_heap *heap = must_open(client, "shared", 0);
    heapd_heap *theirs = must_open(other, "shared", 0);
    void *small = pattern_new(heap, SMALL, 1);
    void *large = pattern_new(heap, LARGE, 2);
    uint64_t charged = status_of(client).charged;

    server->options.wrapper = STRINGS(
        "sh", "-c", "LISTEN_FDNAMES=$(echo $LISTEN_FDNAMES | sed s/:l1/:x1/) exec \"$@\"", "sh");
    server_crash();
    ck_assert_ptr_nonnull(strstr(test_daemon_log(server), "lacks its lease"));
    OK(heapd_trim(theirs));
    ck_assert_uint_eq(status_of(client).charged, charged);
    for (int i = 0; i < 1000; i++) {
        pattern_new(theirs, i % 100 ? SMALL : LARGE, 3);
        pattern_new(heap, SMALL, 4);
    }
    pattern_expect(small, SMALL, 1);
    pattern_expect(large, LARGE, 2);
    heapd_disconnect(client);
    WAIT_UNTIL(summary_of(theirs).live_blocks == 1000);
    heapd_disconnect(other);
}

/* The daemon died after it freed the block, and before it moved the head of the queue. */
TEST(a_free_by_pointer_that_is_served_again_spares_the_next_block_there)
{
    heapd_block first;
    heapd_block second;
    struct wire wire;
    size_t size;

    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});

    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "common", HEAPD_COMMON);
    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, 0);

    struct lease_page *page =
        wire_map(&wire, BODY(MAP_LEASE), wire_open(&wire, "common", 0), &size);
    OK(heapd_ref_alloc(heap, LARGE, 0, false, &first));
    page->queue[0] = ref_make(first.offset, 0);
    page->queue_tail = 1;
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
    OK(heapd_ref_alloc(heap, LARGE, 0, false, &second));
    REQUIRE(second.offset == first.offset);

    test_daemon_kill(server);
    page->queue_head = 0;
    test_daemon_restart(server);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    ck_assert_uint_eq(page->queue_head, 1);
    wire_deinit(&wire);
    heapd_disconnect(client);
}
