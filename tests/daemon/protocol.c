/* Framing, pipelining, batches, and what a malformed or oversized request gets. */
#include "tests/daemon/wire.h"
#include "tests/support/suite.h"

#include <sys/socket.h>
#include <unistd.h>

static struct wire *wire;

static void setup(void)
{
    fixture_setup();
    wire = wire_open();
}

static void teardown(void)
{
    wire_free(wire);
    fixture_teardown();
}

TEST_FIXTURE(setup, teardown)

static void assert_still_served(void)
{
    ck_assert_int_eq(wire_call(wire, HEAPD__REQUEST__BODY_STATUS, NULL).body_case,
                     HEAPD__REPLY__BODY_STATUS);
}

TEST(the_envelope_is_ordinary_protobuf)
{
    Heapd__Allocate allocate = allocate_of(wire, 300);

    wire->last_id = UINT64_C(1) << 40;

    uint64_t id = wire_put(wire, HEAPD__REQUEST__BODY_ALLOCATE, &allocate);
    const unsigned char *ours = wire->output.data + wire->output.start + ENVELOPE_PREFIX;
    size_t size = buffer_length(&wire->output) - ENVELOPE_PREFIX;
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

    wire_put_frame(wire, field_1000, sizeof(field_1000));

    Heapd__Reply reply = wire_reply(wire);
    ck_assert_uint_eq(reply.id, 0x63);
    ck_assert_int_eq(reply_error(reply), HEAPD__ERROR__UNSUPPORTED);
    assert_still_served();
}

TEST(a_malformed_request_is_refused_and_no_hang_up)
{
    const unsigned char cut_short[] = {0x08, 0x01, 0x1a, 0x7f, 0x08};

    wire_put_frame(wire, cut_short, sizeof(cut_short));
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__PROTOCOL);
    assert_still_served();
}

TEST(a_hello_of_the_right_version_must_come_first_and_once)
{
    struct wire *stranger = wire_connect();
    Heapd__Hello hello = HEAPD__HELLO__INIT;

    ck_assert_int_eq(reply_error(wire_call(stranger, HEAPD__REQUEST__BODY_LIST, NULL)),
                     HEAPD__ERROR__PROTOCOL);
    hello.protocol = 2;
    ck_assert_int_eq(reply_error(wire_call(stranger, HEAPD__REQUEST__BODY_HELLO, &hello)),
                     HEAPD__ERROR__VERSION);
    hello.protocol = 1;
    ck_assert_uint_eq(wire_call(stranger, HEAPD__REQUEST__BODY_HELLO, &hello).status->quota, QUOTA);
    ck_assert_int_eq(reply_error(wire_call(stranger, HEAPD__REQUEST__BODY_HELLO, &hello)),
                     HEAPD__ERROR__PROTOCOL);
    wire_free(stranger);
}

TEST(a_wrong_token_resumes_nobody)
{
    struct wire *stranger = wire_connect();
    Heapd__Hello hello = HEAPD__HELLO__INIT;

    hello.protocol = 1;
    hello.token = wire_call(wire, HEAPD__REQUEST__BODY_STATUS, NULL).status->token;
    hello.token.data[TOKEN_SIZE - 1] ^= 1;
    ck_assert_int_eq(reply_error(wire_call(stranger, HEAPD__REQUEST__BODY_HELLO, &hello)),
                     HEAPD__ERROR__GONE);
    wire_free(stranger);
    assert_still_served();
}

TEST(another_clients_handle_opens_nothing)
{
    struct wire *other = wire_open();
    Heapd__Allocate allocate = allocate_of(other, 100);

    ck_assert_int_eq(reply_error(wire_call(wire, HEAPD__REQUEST__BODY_ALLOCATE, &allocate)),
                     HEAPD__ERROR__INVALID);
    wire_free(other);
}

TEST(pipelined_requests_are_answered_in_order_however_they_are_cut)
{
    uint64_t first = wire->last_id + 1;

    for (uint64_t i = 0; i < MAX_PIPELINE; i++) {
        Heapd__Allocate allocate = allocate_of(wire, i);

        wire_put(wire, HEAPD__REQUEST__BODY_ALLOCATE, &allocate);
    }
    for (int i = 0; i < 100; i++)
        REQUIRE(write(wire->socket, wire->output.data + wire->output.start++, 1) == 1);
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__INVALID);
    for (uint64_t i = 1; i < MAX_PIPELINE; i++) {
        Heapd__Reply reply = wire_reply(wire);

        REQUIRE(reply.id == first + i && reply.block->requested == i);
    }
}

TEST(a_batch_has_a_status_for_each_item)
{
    uint64_t sizes[] = {100, 0, MIB(65), 200, UINT64_MAX, MIB(66)};
    const uint8_t expected[] = {0, HEAPD__ERROR__INVALID,  HEAPD__ERROR__QUOTA,
                                0, HEAPD__ERROR__OVERFLOW, HEAPD__ERROR__QUOTA};
    Heapd__AllocateBatch allocate = HEAPD__ALLOCATE_BATCH__INIT;
    Heapd__FreeBatch release = HEAPD__FREE_BATCH__INIT;

    allocate.heap = release.heap = wire->heap;
    allocate.n_sizes = COUNT_OF(sizes);
    allocate.sizes = sizes;

    const Heapd__Batch *batch =
        wire_call(wire, HEAPD__REQUEST__BODY_ALLOCATE_BATCH, &allocate).batch;
    ck_assert_mem_eq(batch->errors.data, expected, sizeof(expected));

    uint64_t refs[] = {batch->refs[0], batch->refs[0], batch->refs[1], batch->refs[3]};
    const uint8_t freed[] = {0, HEAPD__ERROR__STALE, HEAPD__ERROR__STALE, 0};
    release.n_refs = COUNT_OF(refs);
    release.refs = refs;
    batch = wire_call(wire, HEAPD__REQUEST__BODY_FREE_BATCH, &release).batch;
    ck_assert_mem_eq(batch->errors.data, freed, sizeof(freed));
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST(a_batch_above_the_limit_is_refused_whole)
{
    static uint64_t sizes[MAX_BATCH + 1] = {100};
    Heapd__AllocateBatch allocate = HEAPD__ALLOCATE_BATCH__INIT;

    allocate.heap = wire->heap;
    allocate.n_sizes = COUNT_OF(sizes);
    allocate.sizes = sizes;
    ck_assert_int_eq(reply_error(wire_call(wire, HEAPD__REQUEST__BODY_ALLOCATE_BATCH, &allocate)),
                     HEAPD__ERROR__LIMIT);
    ck_assert_uint_eq(summary_of(heap).total_allocs, 0);
}

TEST(a_request_that_would_take_much_memory_to_decode_is_refused)
{
    /* An allocate whose body is 2^19 bytes of unknown fields. */
    static unsigned char bytes[4 + (1 << 19)] = {0x1a, 0x80, 0x80, 0x20};

    for (size_t i = 4; i < sizeof(bytes); i += 2)
        bytes[i] = 15 << 3;
    wire_put_frame(wire, bytes, sizeof(bytes));
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__LIMIT);
    assert_still_served();
}

TEST(a_frame_above_the_limit_is_refused_before_it_arrives)
{
    uint32_t length = MAX_REQUEST + 1;

    REQUIRE(buffer_append(&wire->output, &length, sizeof(length)));
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__LIMIT);
    ck_assert(wire_has_ended(wire));
}

TEST(requests_before_a_half_close_are_answered)
{
    for (int i = 0; i < 3; i++)
        wire_put(wire, HEAPD__REQUEST__BODY_SYNC, NULL);
    wire_flush(wire);
    shutdown(wire->socket, SHUT_WR);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__OK);
    ck_assert(wire_has_ended(wire));
}

TEST(descriptors_that_a_client_sends_are_not_kept)
{
    int ends[2];
    char byte;

    REQUIRE(pipe(ends) == 0);
    wire_put(wire, HEAPD__REQUEST__BODY_SYNC, NULL);
    REQUIRE(buffer_send(&wire->output, wire->socket, ends[1], 0) > 0);
    close(ends[1]);
    ck_assert_int_eq(reply_error(wire_reply(wire)), HEAPD__ERROR__OK);
    ck_assert_int_eq(read(ends[0], &byte, 1), 0);
}
