/* Work on leases and new blocks that outlasts a slice. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#include <poll.h>

TEST_FIXTURE(NULL, server_stop)

/* Sends a request, and returns how many of another client's are answered before it is. */
static unsigned answers_during(struct wire *wire, Heapd__Request__BodyCase kind, void *body,
                               heapd_client *other)
{
    struct pollfd answer = {.fd = wire->socket, .events = POLLIN};
    unsigned answers = 0;

    wire_put(wire, kind, body);
    wire_flush(wire);
    for (; poll(&answer, 1, 0) == 0; answers++)
        OK(heapd_sync(other));
    return answers;
}

/* Either takes several slices on any machine. In one turn, at most two answers could slip past. */
TEST_LOOP(others_are_served_while_a_request_recalls_or_zeroes_much, 2)
{
    static void *blocks[1300000];
    Heapd__Allocate allocate = HEAPD__ALLOCATE__INIT;
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = MIB(400)};
    heapd_heap *heap = NULL;
    struct wire wire;

    server_start((struct test_daemon_options){.config = "[daemon]\ndecay = 1000s\n"});

    heapd_client *client = client_with_quota(MIB(400));
    OK(heapd_open(client, "large", HEAPD_CREATE, &options, &heap));
    for (size_t i = 0; i < COUNT_OF(blocks) && !_i; i++)
        blocks[i] = must_malloc(heap, 16);
    for (size_t i = 0; i < COUNT_OF(blocks) && !_i; i += 2)
        OK(heapd_free(heap, blocks[i]));
    if (_i)
        OK(heapd_free(heap, memset(must_malloc(heap, MIB(390)), 1, MIB(390))));

    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, MIB(400));
    allocate.heap = wire_open(&wire, "large", 0);
    allocate.size = MIB(390);
    allocate.zero = allocate.share = true;
    ck_assert_uint_gt(answers_during(&wire, BODY(ALLOCATE), &allocate, client), 2);
    ck_assert_int_eq(wire_await(&wire), _i ? HEAPD__ERROR__OK : HEAPD__ERROR__HEAP_FULL);
    if (_i) {
        const char *block = heapd_resolve(heap, wire.reply.block->ref);

        for (size_t at = 0; at < allocate.size; at += MIB(1) - 1)
            REQUIRE(block[at] == 0);
        ck_assert_uint_eq(summary_of(heap).total_allocs, 2);
    } else {
        ck_assert_uint_eq(status_of(client).charged, COUNT_OF(blocks) / 2 * 48);
    }
    wire_deinit(&wire);
    heapd_disconnect(client);
}

/* A batch that runs out of its slice is undone, and tried again. */
TEST(a_batch_that_zeroes_much_takes_effect_once)
{
    uint64_t sizes[100];
    Heapd__AllocateBatch batch = HEAPD__ALLOCATE_BATCH__INIT;
    struct wire wire;

    server_start((struct test_daemon_options){.config = "[daemon]\ndecay = 1000s\n"});

    heapd_client *client = client_with_quota(MIB(400));
    heapd_heap *heap = must_open(client, "large", 0);
    heapd_block dirty;
    OK(heapd_ref_alloc(heap, MIB(250), 0, false, &dirty));
    memset(heapd_resolve(heap, dirty.ref), 1, MIB(250));
    OK(heapd_ref_free(heap, dirty.ref));

    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, MIB(400));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = MIB(2);
    batch.heap = wire_open(&wire, "large", 0);
    batch.n_sizes = COUNT_OF(sizes);
    batch.sizes = sizes;
    batch.zero = batch.share = true;
    ck_assert_uint_gt(answers_during(&wire, BODY(ALLOCATE_BATCH), &batch, client), 2);
    REQUIRE(wire_await(&wire) == 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *block = heapd_resolve(heap, wire.reply.batch->refs[i]);

        REQUIRE(block && !block[0] && !block[MIB(1)] && !block[MIB(2) - 1]);
    }
    ck_assert_uint_eq(summary_of(heap).live_blocks, COUNT_OF(sizes));
    ck_assert_uint_eq(summary_of(heap).total_allocs, 1 + COUNT_OF(sizes));
    wire_deinit(&wire);
    heapd_disconnect(client);
}
