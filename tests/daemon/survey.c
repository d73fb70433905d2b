/* Snapshots of heaps that are too large to copy at once. */
#include "tests/support/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#include "heap/inspect.h"

enum {
    BATCHES = 1500
};

static uint64_t refs[BATCHES][MAX_BATCH];

static void batch_allocate(struct wire *wire, uint32_t heap, uint64_t size, uint64_t *out)
{
    uint64_t sizes[MAX_BATCH];
    Heapd__AllocateBatch batch = {.heap = heap, .n_sizes = MAX_BATCH, .sizes = sizes};

    for (size_t i = 0; i < MAX_BATCH; i++)
        sizes[i] = size;
    memcpy(out, wire_must(wire, BODY(ALLOCATE_BATCH), &batch)->batch->refs, sizeof(*refs));
}

/* The daemon validates the copy, so a record from a later moment would get the snapshot refused. */
TEST(a_snapshot_that_is_copied_in_slices_shows_one_moment)
{
    struct rng rng = rng_seed(0);
    struct wire writer;
    struct wire reader;

    server_start((struct test_daemon_options){0});
    heapd_client *client = client_new();
    heapd_heap *mapped = must_open(client, "large", HEAPD_DEBUG | HEAPD_TEMPORARY);
    memset(must_malloc(mapped, 8), 1, 9);
    wire_init(&writer, test_daemon_connect(server), NULL);
    wire_init(&reader, test_daemon_connect(server), NULL);
    wire_hello(&writer, MIB(200));
    wire_hello(&reader, 0);
    uint32_t heap = wire_open(&writer, "large", 0);
    for (size_t i = 0; i < BATCHES; i++)
        batch_allocate(&writer, heap, 8, refs[i]);

    Heapd__TakeSnapshot take = {.heap = wire_open(&reader, "large", 0), .capacity = UINT32_MAX};
    wire_put(&reader, BODY(SNAPSHOT), &take);
    wire_flush(&reader);
    while (!wire_poll(&reader)) {
        uint64_t *some = refs[rng_below(&rng, BATCHES)];

        wire_must(&writer, BODY(FREE_BATCH),
                  &(Heapd__FreeBatch){.heap = heap, .n_refs = MAX_BATCH, .refs = some});
        batch_allocate(&writer, heap, rng_between(&rng, 1, 100), some);
    }
    ck_assert_int_eq(reader.reply.body_case, HEAPD__REPLY__BODY_SNAPSHOT);
    ck_assert_uint_ge(reader.reply.snapshot->live_blocks, (BATCHES - 1) * MAX_BATCH);
    ck_assert_uint_eq(reader.reply.snapshot->live_blocks % MAX_BATCH, 1);

    struct heap_block_info first;
    memcpy(&first, wire_must(&reader, BODY(SNAPSHOT_PAGE), NULL)->data->data.data, sizeof(first));
    ck_assert_uint_eq(first.flags, BLOCK_DAMAGED);
    wire_deinit(&reader);
    wire_deinit(&writer);
    heapd_disconnect(client);
    server_stop();
}
