/* Who gets which messages, and how long queues and subscribers last. */
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"

#include <signal.h>

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

static const unsigned accesses[] = {0, HEAPD_READ_ONLY};

TEST_LOOP(every_subscriber_gets_the_very_block_in_order, 2)
{
    heapd_heap *in = heap_for(_i);
    heapd_queue *queue = queue_with(in, 0, 0);
    heapd_subscriber *subscribers[] = {must_subscribe(queue, NULL), must_subscribe(queue, "named")};
    void *sent = must_malloc(in, 100);

    OK(heapd_send(queue, sent, 0));
    send_numbers(in, queue, 1, 255);
    for (size_t i = 0; i < COUNT_OF(subscribers); i++) {
        const void *block = NULL;
        size_t size = 0;

        OK(heapd_receive(subscribers[i], 0, &block, &size));
        ck_assert(block == sent && size == 100);
        expect_numbers(subscribers[i], 1, 255);
    }
}

TEST_LOOP(a_subscriber_starts_at_the_next_message, 2)
{
    heapd_queue *queue = queue_with(heap, 0, 0);

    send_numbers(heap, queue, 1, 5000);

    heapd_subscriber *subscriber = peer_subscribe(accesses[_i], NULL, NULL);
    expect_nothing(subscriber);
    send_numbers(heap, queue, 5001, 5003);
    expect_numbers(subscriber, 5001, 5003);
}

TEST_LOOP(a_stream_needs_no_daemon, 2)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = peer_subscribe(accesses[_i], NULL, NULL);

    for (uint64_t number = 1; number < 20000; number += 10) {
        if (number == 5001)
            kill(server->pid, SIGSTOP);
        send_numbers(heap, queue, number, number + 9);
        expect_numbers(subscriber, number, number + 9);
        OK(heapd_ack(subscriber));
    }
    kill(server->pid, SIGCONT);
}

/* If each grant had the daemon free the last message, the sender would never get a slot back. A
 * third of the quota leaves no room for a grant to include a spare one. */
TEST(large_messages_soon_need_no_request)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = peer_subscribe(0, NULL, NULL);
    uint64_t requests = status_of(client).requests;

    for (uint64_t number = 1; number <= 500; number++) {
        OK(heapd_send(queue, pattern_new(heap, QUOTA / 3, number), 0));
        expect_numbers(subscriber, number, number);
        OK(heapd_ack(subscriber));
    }
    ck_assert_uint_lt(status_of(client).requests - requests, 20);
}

TEST(senders_take_turns_in_one_order_even_when_some_fall_idle)
{
    struct rng rng = rng_seed(0);
    struct peer peers[] = {peer_open(HEAP, 0), peer_open(HEAP, 0), peer_open(HEAP, 0)};
    heapd_queue *queues[COUNT_OF(peers)];

    for (size_t i = 0; i < COUNT_OF(peers); i++)
        queues[i] = queue_with(peers[i].heap, 4, 0);

    heapd_subscriber *subscriber = must_subscribe(queues[0], NULL);
    for (uint64_t number = 1, sender = 0; number < 12000; number++) {
        if (rng_below(&rng, number < 3000 ? 2 : 1000) == 0)
            sender = rng_below(&rng, COUNT_OF(peers));
        send_numbers(peers[sender].heap, queues[sender], number, number);
        expect_numbers(subscriber, number, number);
        OK(heapd_ack(subscriber));
    }
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST(there_may_be_more_senders_than_seats)
{
    heapd_subscriber *subscriber = must_subscribe(queue_with(heap, 1000, 0), NULL);

    for (uint64_t number = 1; number <= 300; number++)
        send_numbers(heap, queue_with(heap, 0, 0), number, number);
    expect_numbers(subscriber, 1, 300);
}

TEST_LOOP(a_named_subscriber_goes_on_from_what_it_had_not_acknowledged, 4)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    struct peer peer;
    heapd_subscriber *subscriber = peer_subscribe(accesses[_i % 2], "worker", &peer);

    send_numbers(heap, queue, 1, 2);
    expect_numbers(subscriber, 1, 2);
    OK(heapd_ack(subscriber));
    send_numbers(heap, queue, 3, 4);
    ck_assert_uint_eq(receive_number(subscriber), 3);
    EXPECT(heapd_subscribe(queue, "worker", &subscriber), HEAPD_E_BUSY);
    peer_end(peer);
    send_numbers(heap, queue, 5, 6);
    server_crash();

    subscriber = peer_subscribe(accesses[_i / 2], "worker", NULL);
    send_numbers(heap, queue, 7, 7);
    expect_numbers(subscriber, 3, 7);
}

TEST(a_named_subscriber_keeps_its_heap_and_an_unnamed_one_does_not)
{
    heapd_queue *queue = queue_with(heap, 0, 0);

    must_subscribe(queue, "absent");
    must_subscribe(queue, NULL);
    heapd_close(heap);
    ck_assert_uint_eq(queue_info()->subscriber_count, 1);
    ck_assert(!queue_info()->subscribers[0].is_present);

    OK(heapd_open(client, HEAP, 0, NULL, &heap));
    OK(heapd_subscriber_remove(heap, QUEUE, "absent", 0));
    must_subscribe(queue_with(heap, 0, 0), NULL);
    heapd_close(heap);
    heap = NULL;
    WAIT_UNTIL(listing_of(client)->heap_count == 0);
    WAIT_UNTIL(test_daemon_stored(server) == STORED_FOR_ONE_CLIENT);
}

TEST(subscribers_end_with_their_process_though_a_forked_child_lives)
{
    queue_with(heap, 0, 0);

    int ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t parent = process_fork();
    if (parent == 0) {
        peer_subscribe(0, NULL, NULL);
        close(ends[1]);
        _exit(fork() == 0 ? (int)read(ends[0], ends, 1) : 0);
    }
    ck_assert_int_eq(process_wait(parent), 0);
    WAIT_UNTIL(queue_info()->subscriber_count == 0);
    close(ends[1]);
}

TEST_LOOP(the_listing_shows_the_slowest_subscriber_which_can_be_removed, 2)
{
    heapd_queue *queue = queue_with(heap, 4, 0);
    heapd_subscriber *quick = must_subscribe(queue, "quick");
    heapd_subscriber *slow = peer_subscribe(accesses[_i], NULL, NULL);

    send_numbers(heap, queue, 1, 4);
    ck_assert_uint_eq(receive_number(quick), 1);
    OK(heapd_ack(quick));

    const heapd_queue_info *info = queue_info();
    ck_assert(info->depth == 4 && info->sent == 4 && info->subscriber_count == 2);
    ck_assert(info->subscribers[0].behind == 4 && info->subscribers[0].pid == (uint32_t)getpid());
    ck_assert_str_eq(info->subscribers[1].name, "quick");

    OK(heapd_subscriber_remove(heap, QUEUE, NULL, info->subscribers[0].id));
    EXPECT(heapd_ack(slow), HEAPD_E_ENDED);
    send_numbers(heap, queue, 5, 5);
    ck_assert_uint_eq(queue_info()->subscriber_count, 1);
    EXPECT(heapd_subscriber_remove(heap, QUEUE, "slow", 0), HEAPD_E_NOT_FOUND);
}

TEST(removing_a_queue_ends_its_handles_and_frees_its_messages_and_its_name)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = must_subscribe(queue, "worker");
    void *block = must_malloc(heap, 1);
    size_t stored = test_daemon_stored(server);

    send_numbers(heap, queue, 1, 10);
    OK(heapd_queue_remove(heap, QUEUE));
    EXPECT(heapd_send(queue, block, 0), HEAPD_E_ENDED);
    EXPECT(heapd_ack(subscriber), HEAPD_E_ENDED);
    EXPECT(heapd_subscribe(queue, NULL, &subscriber), HEAPD_E_ENDED);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    heapd_queue_close(queue);
    WAIT_UNTIL(test_daemon_stored(server) == stored - 1);

    queue_with(heap, 7, HEAPD_QUEUE_DROP);
    ck_assert(queue_info()->capacity == 7 && queue_info()->sent == 0);
}

TEST(bad_arguments_are_refused)
{
    heapd_heap *reading = peer_open(HEAP, HEAPD_READ_ONLY).heap;
    heapd_queue_options options = {.struct_size = sizeof(options), .capacity = 65537};
    heapd_subscriber *subscriber = NULL;
    heapd_queue *queue = NULL;

    EXPECT(heapd_queue_open(reading, QUEUE, NULL, &queue), HEAPD_E_NOT_FOUND);
    EXPECT(heapd_queue_open(heap, "", NULL, &queue), HEAPD_E_INVALID);
    EXPECT(heapd_queue_open(heap, QUEUE, &options, &queue), HEAPD_E_LIMIT);
    options = (heapd_queue_options){sizeof(options), 0, HEAPD_QUEUE_DROP + 1};
    EXPECT(heapd_queue_open(heap, QUEUE, &options, &queue), HEAPD_E_INVALID);

    queue = queue_with(heap, 0, 0);
    options.when_full = HEAPD_QUEUE_DROP;
    EXPECT(heapd_queue_open(heap, QUEUE, &options, &queue), HEAPD_E_EXISTS);
    EXPECT(heapd_subscribe(queue, "", &subscriber), HEAPD_E_INVALID);
    EXPECT(heapd_send(queue, &options, 0), HEAPD_E_FOREIGN);
    EXPECT(heapd_send(queue, (char *)must_malloc(heap, 99) + 16, 0), HEAPD_E_INTERIOR);
    EXPECT(heapd_send(queue_with(reading, 0, 0), must_malloc(heap, 1), 0), HEAPD_E_READ_ONLY);
    EXPECT(heapd_queue_remove(reading, QUEUE), HEAPD_E_READ_ONLY);
    for (int i = 0; i < 256; i++)
        must_subscribe(queue, NULL);
    EXPECT(heapd_subscribe(queue, NULL, &subscriber), HEAPD_E_LIMIT);
}

TEST_AS_ROOT(a_reader_cannot_take_or_remove_another_users_subscriber)
{
    heapd_subscriber *subscriber = NULL;

    heapd_subscriber_close(must_subscribe(queue_with(heap, 0, 0), "roots"));
    OK(heapd_chmod(client, HEAP, 0644));

    pid_t reader = process_fork();
    if (reader == 0) {
        process_become(60001, 0);
        OK(heapd_open(client_new(), "0/" HEAP, HEAPD_READ_ONLY, NULL, &heap));
        EXPECT(heapd_subscribe(queue_with(heap, 0, 0), "roots", &subscriber), HEAPD_E_DENIED);
        EXPECT(heapd_subscriber_remove(heap, QUEUE, "roots", 0), HEAPD_E_DENIED);
        must_subscribe(queue_with(heap, 0, 0), "mine");
        OK(heapd_subscriber_remove(heap, QUEUE, "mine", 0));
        _exit(0);
    }
    ck_assert_int_eq(process_wait(reader), 0);
}
