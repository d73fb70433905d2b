/* One client's behaviour does not hold up the others. */
#include "tests/daemon/wire.h"
#include "tests/support/suite.h"

#include <sys/resource.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

static uint64_t requests_of(uint32_t index)
{
    heapd_listing *listing = NULL;

    REQUIRE(heapd_list(client, &listing) == 0 && index < listing->client_count);

    uint64_t requests = listing->clients[index].requests;
    free(listing);
    return requests;
}

TEST(a_client_that_never_reads_is_paused_and_loses_nothing)
{
    struct wire *wire = wire_open();
    Heapd__Allocate allocate = allocate_of(wire, MIB(1));
    Heapd__Read read = HEAPD__READ__INIT;

    read.heap = wire->heap;
    read.ref = wire_call(wire, HEAPD__REQUEST__BODY_ALLOCATE, &allocate).block->ref;
    read.length = KIB(100);

    uint64_t spent = status_of(client).user_charged;
    for (int i = 0; i < 2000; i++)
        wire_put(wire, HEAPD__REQUEST__BODY_READ, &read);
    wire_flush(wire);
    WAIT_UNTIL(status_of(client).user_charged > spent);
    for (int i = 0; i < 500; i++)
        REQUIRE(heapd_sync(client) == 0);
    ck_assert_uint_lt(requests_of(1), 20);
    ck_assert_uint_lt(status_of(client).user_charged, spent + MIB(1));

    for (int i = 0; i < 2000; i++)
        REQUIRE(wire_reply(wire).data->data.len == read.length);
    wire_free(wire);
}

TEST(a_flood_of_snapshots_gets_only_its_share)
{
    enum {
        FLOOD = 3000
    };
    struct wire *wire = wire_open();
    Heapd__TakeSnapshot take = HEAPD__TAKE_SNAPSHOT__INIT;

    for (int i = 0; i < 500000; i++)
        must_malloc(heap, 16);
    take.heap = wire->heap;
    take.capacity = UINT64_MAX;
    for (int i = 0; i < FLOOD; i++)
        wire_put(wire, HEAPD__REQUEST__BODY_SNAPSHOT, &take);
    wire_flush(wire);

    /* Counted in turns, not in time. The flood's replies stay below what would pause it. */
    wire_reply(wire);
    for (int i = 0; i < 20; i++)
        REQUIRE(heapd_sync(client) == 0);
    ck_assert_uint_lt(requests_of(1), 150);
    wire_free(wire);
}

TEST(a_large_snapshot_is_of_one_moment_and_may_be_abandoned)
{
    static uint64_t sizes[MAX_BATCH];
    struct wire *wire = wire_open();
    Heapd__AllocateBatch batch = HEAPD__ALLOCATE_BATCH__INIT;
    Heapd__TakeSnapshot take = HEAPD__TAKE_SNAPSHOT__INIT;

    for (size_t i = 0; i < MAX_BATCH; i++)
        sizes[i] = 1 + i % 100;
    batch.heap = take.heap = wire->heap;
    batch.n_sizes = MAX_BATCH;
    batch.sizes = sizes;
    take.capacity = UINT64_MAX;
    for (int i = 0; i < 100; i++)
        wire_call(wire, HEAPD__REQUEST__BODY_ALLOCATE_BATCH, &batch);

    uint64_t id = wire_put(wire, HEAPD__REQUEST__BODY_SNAPSHOT, &take);
    wire_put(wire, HEAPD__REQUEST__BODY_ALLOCATE_BATCH, &batch);
    ck_assert_uint_eq(wire_reply(wire).snapshot->live_blocks, 100ULL * MAX_BATCH);
    ck_assert_uint_eq(wire_reply(wire).id, id + 1);
    ck_assert_uint_eq(view_of(heap)->summary.live_blocks, 101ULL * MAX_BATCH);

    wire_put(wire, HEAPD__REQUEST__BODY_SNAPSHOT, &take);
    wire_flush(wire);
    wire_free(wire);
    WAIT_UNTIL(summary_of(heap).live_blocks == 0);
}

TEST(descriptors_cannot_be_left_to_pile_up)
{
    struct wire *wire = wire_open();
    Heapd__Handle handle = HEAPD__HANDLE__INIT;

    handle.heap = wire->heap;
    for (int i = 0; i < 3; i++)
        wire_put(wire, HEAPD__REQUEST__BODY_MAP_HEAP, &handle);
    wire_flush(wire);
    WAIT_UNTIL(requests_of(1) == 4);
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__OK);
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__BUSY);
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__BUSY);
    ck_assert_int_eq(reply_error(wire_call(wire, HEAPD__REQUEST__BODY_MAP_HEAP, &handle)),
                     HEAPD__ERROR__OK);
    wire_free(wire);
}

TEST(a_users_connections_are_limited)
{
    heapd_client *third = NULL;

    fixture_configure("[limits]\nconnections = 2\n");

    struct peer second = peer_open(HEAP, 0);
    ck_assert_int_eq(heapd_connect(server->socket, NULL, &third), HEAPD_E_LIMIT);
    peer_end(second);
    peer_open(HEAP, 0);

    struct wire *silent[] = {wire_connect(), wire_connect(), wire_connect()};
    ck_assert_int_eq(reply_error(wire_reply(silent[2])), HEAPD__ERROR__LIMIT);
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        wire_free(silent[i]);
}

TEST(a_thousand_clients_work_at_once_and_leave_nothing)
{
    static struct wire *wires[1000];
    uint64_t before = status_of(client).user_charged;
    struct rlimit limit;

    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        wires[i] = wire_open();

        Heapd__Allocate allocate = allocate_of(wires[i], 100);
        wire_put(wires[i], HEAPD__REQUEST__BODY_ALLOCATE, &allocate);
        wire_flush(wires[i]);
    }
    for (size_t i = 0; i < COUNT_OF(wires); i++)
        REQUIRE(wire_reply(wires[i]).body_case == HEAPD__REPLY__BODY_BLOCK);
    ck_assert_uint_eq(summary_of(heap).live_blocks, COUNT_OF(wires));
    for (size_t i = 0; i < COUNT_OF(wires); i++)
        wire_free(wires[i]);
    WAIT_UNTIL(status_of(client).user_charged == before);
}
