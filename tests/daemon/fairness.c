/* One client's behaviour does not hold up the others. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

/* Connects, and gives the handle of the fixture's heap. */
static uint32_t wire_join(struct wire *wire)
{
    wire_init(wire, test_daemon_connect(server), NULL);
    wire_hello(wire, 0);
    return wire_open(wire, HEAP, 0);
}

static uint64_t requests_of(uint32_t index)
{
    const heapd_listing *listing = listing_of(client);

    REQUIRE(index < listing->client_count);
    return listing->clients[index].requests;
}

TEST(a_client_that_never_reads_is_paused_and_loses_nothing)
{
    struct wire wire;
    uint32_t handle = wire_join(&wire);
    Heapd__Allocate allocate = {.heap = handle, .size = MIB(1)};
    Heapd__Read read = {0};

    read.heap = handle;
    read.ref = wire_must(&wire, BODY(ALLOCATE), &allocate)->block->ref;
    read.length = KIB(100);

    uint64_t spent = status_of(client).user_charged;
    for (int i = 0; i < 2000; i++)
        wire_put(&wire, BODY(READ), &read);
    wire_flush(&wire);
    WAIT_UNTIL(status_of(client).user_charged > spent);
    for (int i = 0; i < 500; i++)
        REQUIRE(heapd_sync(client) == 0);
    ck_assert_uint_lt(requests_of(1), 20);
    ck_assert_uint_lt(status_of(client).user_charged, spent + MIB(1));

    for (int i = 0; i < 2000; i++)
        REQUIRE(!wire_await(&wire) && wire.reply.data->data.len == read.length);
    wire_deinit(&wire);
}

TEST(a_flood_of_snapshots_gets_only_its_share)
{
    enum {
        FLOOD = 3000
    };
    struct wire wire;
    uint32_t handle = wire_join(&wire);
    Heapd__TakeSnapshot take = {0};

    for (int i = 0; i < 500000; i++)
        must_malloc(heap, 16);
    take.heap = handle;
    take.capacity = UINT64_MAX;
    for (int i = 0; i < FLOOD; i++)
        wire_put(&wire, BODY(SNAPSHOT), &take);
    wire_flush(&wire);

    /* Counted in turns, not in time. The flood's replies stay below what would pause it. */
    REQUIRE(!wire_await(&wire));
    for (int i = 0; i < 20; i++)
        REQUIRE(heapd_sync(client) == 0);
    ck_assert_uint_lt(requests_of(1), 150);
    wire_deinit(&wire);
}

TEST(a_large_snapshot_is_of_one_moment_and_may_be_abandoned)
{
    static uint64_t sizes[MAX_BATCH];
    struct wire wire;
    uint32_t handle = wire_join(&wire);
    Heapd__AllocateBatch batch = {0};
    Heapd__TakeSnapshot take = {0};

    for (size_t i = 0; i < MAX_BATCH; i++)
        sizes[i] = 1 + i % 100;
    batch.heap = take.heap = handle;
    batch.n_sizes = MAX_BATCH;
    batch.sizes = sizes;
    take.capacity = UINT64_MAX;
    for (int i = 0; i < 100; i++)
        wire_call(&wire, BODY(ALLOCATE_BATCH), &batch);

    uint64_t id = wire_put(&wire, BODY(SNAPSHOT), &take);
    wire_put(&wire, BODY(ALLOCATE_BATCH), &batch);
    REQUIRE(!wire_await(&wire));
    ck_assert_uint_eq(wire.reply.snapshot->live_blocks, 100ULL * MAX_BATCH);
    REQUIRE(!wire_await(&wire));
    ck_assert_uint_eq(wire.reply.id, id + 1);
    ck_assert_uint_eq(view_of(heap)->summary.live_blocks, 101ULL * MAX_BATCH);

    wire_put(&wire, BODY(SNAPSHOT), &take);
    wire_flush(&wire);
    wire_deinit(&wire);
    WAIT_UNTIL(summary_of(heap).live_blocks == 0);
}

TEST(descriptors_cannot_be_left_to_pile_up)
{
    struct wire wire;
    uint32_t handle = wire_join(&wire);
    Heapd__Handle map = {.heap = handle};

    for (int i = 0; i < 3; i++)
        wire_put(&wire, BODY(MAP_HEAP), &map);
    wire_flush(&wire);
    WAIT_UNTIL(requests_of(1) == 4);
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__OK);
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__BUSY);
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__BUSY);
    ck_assert_int_eq(wire_call(&wire, BODY(MAP_HEAP), &map), HEAPD__ERROR__OK);
    wire_deinit(&wire);
}

TEST(a_users_connections_are_limited)
{
    heapd_client *third = NULL;

    fixture_configure("[limits]\nconnections = 2\n");

    struct peer second = peer_open(HEAP, 0);
    ck_assert_int_eq(heapd_connect(server->socket, NULL, &third), HEAPD_E_LIMIT);
    peer_end(second);
    peer_open(HEAP, 0);

    struct wire silent[3];
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        wire_init(&silent[i], test_daemon_connect(server), NULL);
    ck_assert_int_eq(wire_await(&silent[2]), HEAPD__ERROR__LIMIT);
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        wire_deinit(&silent[i]);
}

TEST(a_thousand_clients_work_at_once_and_leave_nothing)
{
    static struct wire wires[1000];
    uint64_t before = status_of(client).user_charged;

    process_raise_descriptor_limit();
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        Heapd__Allocate allocate = {.heap = wire_join(&wires[i]), .size = 100};

        wire_put(&wires[i], BODY(ALLOCATE), &allocate);
        wire_flush(&wires[i]);
    }
    for (size_t i = 0; i < COUNT_OF(wires); i++)
        REQUIRE(!wire_await(&wires[i]));
    ck_assert_uint_eq(summary_of(heap).live_blocks, COUNT_OF(wires));
    for (size_t i = 0; i < COUNT_OF(wires); i++)
        wire_deinit(&wires[i]);
    WAIT_UNTIL(status_of(client).user_charged == before);
}
