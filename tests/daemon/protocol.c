/* Envelopes, pipelining, batches, and what a malformed or oversized request gets. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#include <sys/socket.h>
#include <unistd.h>

static struct wire wire;
static uint32_t handle;

static void setup(void)
{
    fixture_setup();
    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, 0);
    handle = wire_open(&wire, HEAP, 0);
}

static void teardown(void)
{
    wire_deinit(&wire);
    fixture_teardown();
}

TEST_FIXTURE(setup, teardown)

static void assert_still_served(void)
{
    ck_assert_int_eq(wire_must(&wire, BODY(STATUS), NULL)->body_case, HEAPD__REPLY__BODY_STATUS);
}

TEST(the_envelope_is_ordinary_protobuf)
{
    Heapd__Allocate allocate = {.heap = handle, .size = 300};

    wire.last_id = UINT64_C(1) << 40;

    uint64_t id = wire_put(&wire, BODY(ALLOCATE), &allocate);
    const unsigned char *ours = wire.output.data + wire.output.start + ENVELOPE_PREFIX;
    size_t size = buffer_length(&wire.output) - ENVELOPE_PREFIX;
    Heapd__Request *request = heapd__request__unpack(NULL, size, ours);
    unsigned char theirs[64];

    ck_assert(request && request->id == id && request->allocate->size == 300);
    ck_assert_uint_eq(heapd__request__pack(request, theirs), size);
    ck_assert_mem_eq(ours, theirs, size);
    heapd__request__free_unpacked(request, NULL);
}

TEST(an_unknown_request_is_unsupported_and_no_hang_up)
{
    const unsigned char field_1000[] = {0x08, 0x63, 0xc2, 0x3e, 0x02, 0x08, 0x01};

    wire_put_envelope(&wire, field_1000, sizeof(field_1000));

    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__UNSUPPORTED);
    ck_assert_uint_eq(wire.reply.id, 0x63);
    assert_still_served();
}

TEST(a_malformed_request_is_refused_and_no_hang_up)
{
    const unsigned char cut_short[] = {0x08, 0x01, 0x1a, 0x7f, 0x08};

    wire_put_envelope(&wire, cut_short, sizeof(cut_short));
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__PROTOCOL);
    assert_still_served();
}

TEST(a_hello_of_the_right_version_must_come_first_and_once)
{
    struct wire stranger;
    Heapd__Hello hello = {0};

    wire_init(&stranger, test_daemon_connect(server), NULL);
    ck_assert_int_eq(wire_call(&stranger, BODY(LIST), NULL), HEAPD__ERROR__PROTOCOL);
    hello.protocol = 2;
    ck_assert_int_eq(wire_call(&stranger, BODY(HELLO), &hello), HEAPD__ERROR__VERSION);
    hello.protocol = 1;
    ck_assert_uint_eq(wire_must(&stranger, BODY(HELLO), &hello)->status->quota, QUOTA);
    ck_assert_int_eq(wire_call(&stranger, BODY(HELLO), &hello), HEAPD__ERROR__PROTOCOL);
    wire_deinit(&stranger);
}

TEST(a_wrong_token_resumes_nobody)
{
    struct wire stranger;
    Heapd__Hello hello = {0};

    wire_init(&stranger, test_daemon_connect(server), NULL);
    hello.protocol = 1;
    hello.token = wire_must(&wire, BODY(STATUS), NULL)->status->token;
    hello.token.data[TOKEN_SIZE - 1] ^= 1;
    ck_assert_int_eq(wire_call(&stranger, BODY(HELLO), &hello), HEAPD__ERROR__GONE);
    wire_deinit(&stranger);
    assert_still_served();
}

TEST(another_clients_handle_opens_nothing)
{
    struct wire other;

    wire_init(&other, test_daemon_connect(server), NULL);
    wire_hello(&other, 0);

    Heapd__Allocate allocate = {.heap = wire_open(&other, HEAP, 0), .size = 100};
    ck_assert_int_eq(wire_call(&wire, BODY(ALLOCATE), &allocate), HEAPD__ERROR__INVALID);
    wire_deinit(&other);
}

TEST(pipelined_requests_are_answered_in_order_however_they_are_cut)
{
    uint64_t first = wire.last_id + 1;

    for (uint64_t i = 0; i < MAX_PIPELINE; i++) {
        Heapd__Allocate allocate = {.heap = handle, .size = i};

        wire_put(&wire, BODY(ALLOCATE), &allocate);
    }
    for (int i = 0; i < 100; i++)
        REQUIRE(write(wire.socket, wire.output.data + wire.output.start++, 1) == 1);
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__INVALID);
    for (uint64_t i = 1; i < MAX_PIPELINE; i++) {
        REQUIRE(!wire_await(&wire));
        REQUIRE(wire.reply.id == first + i && wire.reply.block->requested == i);
    }
}

TEST(a_batch_has_a_status_for_each_item)
{
    uint64_t sizes[] = {100, 0, MIB(65), 200, UINT64_MAX, MIB(66)};
    const uint8_t expected[] = {0, HEAPD__ERROR__INVALID,  HEAPD__ERROR__QUOTA,
                                0, HEAPD__ERROR__OVERFLOW, HEAPD__ERROR__QUOTA};
    Heapd__AllocateBatch allocate = {0};
    Heapd__FreeBatch release = {0};

    allocate.heap = release.heap = handle;
    allocate.n_sizes = COUNT_OF(sizes);
    allocate.sizes = sizes;

    const Heapd__Batch *batch = wire_must(&wire, BODY(ALLOCATE_BATCH), &allocate)->batch;
    ck_assert_mem_eq(batch->errors.data, expected, sizeof(expected));

    uint64_t refs[] = {batch->refs[0], batch->refs[0], batch->refs[1], batch->refs[3]};
    const uint8_t freed[] = {0, HEAPD__ERROR__STALE, HEAPD__ERROR__STALE, 0};
    release.n_refs = COUNT_OF(refs);
    release.refs = refs;
    batch = wire_must(&wire, BODY(FREE_BATCH), &release)->batch;
    ck_assert_mem_eq(batch->errors.data, freed, sizeof(freed));
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST(a_batch_above_the_limit_is_refused_whole)
{
    static uint64_t sizes[MAX_BATCH + 1] = {100};
    Heapd__AllocateBatch allocate = {0};

    allocate.heap = handle;
    allocate.n_sizes = COUNT_OF(sizes);
    allocate.sizes = sizes;
    ck_assert_int_eq(wire_call(&wire, BODY(ALLOCATE_BATCH), &allocate), HEAPD__ERROR__LIMIT);
    ck_assert_uint_eq(summary_of(heap).total_allocs, 0);
}

TEST(a_request_that_would_take_much_memory_to_decode_is_refused)
{
    /* An allocate whose body is 2^19 bytes of unknown fields. */
    static unsigned char bytes[4 + (1 << 19)] = {0x1a, 0x80, 0x80, 0x20};

    for (size_t i = 4; i < sizeof(bytes); i += 2)
        bytes[i] = 15 << 3;
    wire_put_envelope(&wire, bytes, sizeof(bytes));
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__LIMIT);
    assert_still_served();
}

TEST(an_envelope_above_the_limit_is_refused_before_it_arrives)
{
    uint32_t length = MAX_REQUEST + 1;

    REQUIRE(buffer_append(&wire.output, &length, sizeof(length)));
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__LIMIT);
    ck_assert(wire_has_ended(&wire));
}

TEST(requests_before_a_half_close_are_answered)
{
    for (int i = 0; i < 3; i++)
        wire_put(&wire, BODY(SYNC), NULL);
    wire_flush(&wire);
    shutdown(wire.socket, SHUT_WR);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__OK);
    ck_assert(wire_has_ended(&wire));
}

TEST(descriptors_that_a_client_sends_are_not_kept)
{
    int ends[2];
    char byte;

    REQUIRE(pipe(ends) == 0);
    wire_put(&wire, BODY(SYNC), NULL);
    REQUIRE(buffer_send(&wire.output, wire.socket, ends[1], 0) > 0);
    close(ends[1]);
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__OK);
    ck_assert_int_eq(read(ends[0], &byte, 1), 0);
}
