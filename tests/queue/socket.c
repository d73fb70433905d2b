/* Queues and waiting for a name, for a client that takes no descriptor. */
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#include <sys/socket.h>

static struct wire wire;
static uint32_t handle;

static void setup(void)
{
    queue_fixture_setup();
    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, 0);
    handle = wire_open(&wire, HEAP, 0);
}

static void teardown(void)
{
    ck_assert_int_eq(wire.descriptor, -1);
    wire_deinit(&wire);
    fixture_teardown();
}

TEST_FIXTURE(setup, teardown)

static uint32_t wire_open_queue(void)
{
    Heapd__OpenQueue open = {.heap = handle, .name = bytes_of(QUEUE)};

    return wire_must(&wire, BODY(OPEN_QUEUE), &open)->opened_queue->queue;
}

static uint32_t wire_subscribe(void)
{
    Heapd__Subscribe subscribe = {.heap = handle, .queue = wire_open_queue()};

    return wire_must(&wire, BODY(SUBSCRIBE), &subscribe)->subscribed->subscriber;
}

static uint64_t wire_new_number(uint64_t number)
{
    Heapd__Allocate allocate = {.heap = handle, .size = sizeof(number)};
    Heapd__Write write = {.heap = handle,
                          .ref = wire_must(&wire, BODY(ALLOCATE), &allocate)->block->ref,
                          .data = {sizeof(number), (uint8_t *)&number}};

    wire_must(&wire, BODY(WRITE), &write);
    return write.ref;
}

/* Sends a request that must not be answered yet. */
static void wire_begin_wait(Heapd__Request__BodyCase kind, void *body)
{
    wire_put(&wire, kind, body);
    wire_flush(&wire);
    status_of(client);
    status_of(client);
    ck_assert(!wire_poll(&wire));
}

static void expect_message(uint64_t number)
{
    const Heapd__Message *message = wire.reply.message;

    ck_assert(message->number == number && message->size == MESSAGE_SIZE);
    pattern_expect(message->data.data, message->data.len, number);
}

TEST(a_receive_waits_for_a_sender_and_is_safe_to_repeat)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    Heapd__Receive receive = {
        .heap = handle, .subscriber = wire_subscribe(), .max_bytes = 1000, .timeout_ms = 10};

    ck_assert_int_eq(wire_call(&wire, BODY(RECEIVE), &receive), HEAPD__ERROR__TIMEOUT);
    receive.timeout_ms = -1;
    for (receive.after = 0; receive.after < 50; receive.after++) {
        wire_begin_wait(BODY(RECEIVE), &receive);
        send_numbers(heap, queue, receive.after + 1, receive.after + 1);
        ck_assert_int_eq(wire_await(&wire), 0);
        expect_message(receive.after + 1);
        wire_must(&wire, BODY(RECEIVE), &receive);
        expect_message(receive.after + 1);
    }
    wire_must(&wire, BODY(ACK),
              &(Heapd__Ack){.heap = handle, .subscriber = receive.subscriber, .number = 40});
    ck_assert_uint_eq(summary_of(heap).live_blocks, 10);
    receive.after = 0;
    wire_must(&wire, BODY(RECEIVE), &receive);
    expect_message(41);
}

TEST(a_send_waits_for_room_and_requests_behind_it_keep_their_order)
{
    heapd_subscriber *subscriber = must_subscribe(queue_with(heap, 1, 0), NULL);
    Heapd__Send send = {.heap = handle, .queue = wire_open_queue(), .ref = wire_new_number(1)};

    wire_must(&wire, BODY(SEND), &send);
    for (uint64_t number = 2; number <= 20; number++) {
        send.ref = wire_new_number(number);
        send.timeout_ms = 0;
        ck_assert_int_eq(wire_call(&wire, BODY(SEND), &send), HEAPD__ERROR__TIMEOUT);
        send.timeout_ms = PATIENCE_MS;
        wire_put(&wire, BODY(SEND), &send);
        wire_begin_wait(BODY(STATUS), NULL);
        expect_numbers(subscriber, number - 1, number - 1);
        OK(heapd_ack(subscriber));
        ck_assert(wire_await(&wire) == 0 && wire.reply.id == wire.last_id - 1);
        ck_assert(wire_await(&wire) == 0 && wire.reply.id == wire.last_id);
    }
    expect_numbers(subscriber, 20, 20);
}

TEST(a_wait_for_a_name_ends_with_each_change)
{
    Heapd__AwaitName await = {.heap = handle, .name = bytes_of("latest"), .timeout_ms = 5};

    ck_assert_int_eq(wire_call(&wire, BODY(AWAIT_NAME), &await), HEAPD__ERROR__TIMEOUT);
    await.timeout_ms = -1;
    for (int round = 0; round < 3; round++) {
        wire_begin_wait(BODY(AWAIT_NAME), &await);
        ck_assert(heapd_publish(heap, "another", must_malloc(heap, 1)));
        await.known_ref = heapd_publish(heap, "latest", must_malloc(heap, 1));
        ck_assert_int_eq(wire_await(&wire), 0);
        ck_assert_uint_eq(wire.reply.block->ref, await.known_ref);
        wire_must(&wire, BODY(RELEASE), &(Heapd__Target){.heap = handle, .ref = await.known_ref});
    }
    wire_begin_wait(BODY(AWAIT_NAME), &await);
    OK(heapd_unpublish(heap, "latest"));
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__NOT_FOUND);
}

static uint64_t daemon_wakings(void)
{
    char *path = text_format("/proc/%d/status", server->pid);
    char *status = file_read(path, NULL);
    const char *field = "\nvoluntary_ctxt_switches:";
    uint64_t count = strtoull(strstr(status, field) + strlen(field), NULL, 10);

    free(status);
    free(path);
    return count;
}

TEST(a_waiting_request_lets_the_daemon_sleep_and_ends_with_its_client)
{
    Heapd__Receive receive = {.heap = handle, .subscriber = wire_subscribe(), .timeout_ms = -1};

    wire_begin_wait(BODY(RECEIVE), &receive);

    uint64_t wakings = daemon_wakings();
    uint64_t cpu_us = status_of(client).cpu_us;
    sleep_us(200000);
    ck_assert_uint_lt(daemon_wakings() - wakings, 10);
    ck_assert_uint_lt(status_of(client).cpu_us - cpu_us, 50000);
    shutdown(wire.socket, SHUT_RDWR);
    WAIT_UNTIL(queue_info()->subscriber_count == 0);
}

TEST(a_waiting_receive_hears_of_its_removal_also_after_a_restart)
{
    Heapd__Receive receive = {.heap = handle, .subscriber = wire_subscribe(), .timeout_ms = -1};

    wire_begin_wait(BODY(RECEIVE), &receive);
    server_crash();
    wire_resume(&wire, test_daemon_connect(server));
    wire_begin_wait(BODY(RECEIVE), &receive);
    OK(heapd_queue_remove(heap, QUEUE));
    ck_assert_int_eq(wire_await(&wire), HEAPD__ERROR__ENDED);
}
