/* What a send does when the queue is full. */
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

TEST_LOOP(a_send_that_finds_no_room_leaves_the_block_to_its_caller, 4)
{
    heapd_heap *in = heap_for(_i % 2);
    bool fails = _i / 2;
    heapd_queue *queue = queue_with(in, 3, fails ? HEAPD_QUEUE_FAIL : HEAPD_QUEUE_WAIT);
    heapd_subscriber *subscriber = must_subscribe(queue, NULL);
    void *block = pattern_new(in, MESSAGE_SIZE, 4);

    send_numbers(in, queue, 1, 3);
    expect_numbers(subscriber, 1, 3);

    uint64_t start = clock_now_ns();
    EXPECT(heapd_send(queue, block, fails ? -1 : 20), fails ? HEAPD_E_QUEUE_FULL : HEAPD_E_TIMEOUT);
    ck_assert(fails || clock_now_ns() - start >= 20000000);
    OK(heapd_ack(subscriber));
    OK(heapd_send(queue, block, 0));
    expect_numbers(subscriber, 4, 4);
}

TEST_LOOP(a_queue_that_drops_keeps_the_newest_and_counts_the_rest, 2)
{
    heapd_heap *in = heap_for(_i);
    heapd_queue *queue = queue_with(in, 4, HEAPD_QUEUE_DROP);
    heapd_subscriber *slow = must_subscribe(queue, NULL);
    heapd_subscriber *quick = must_subscribe(queue, NULL);

    for (uint64_t number = 1; number <= 2000; number++) {
        send_numbers(in, queue, number, number);
        expect_numbers(quick, number, number);
        OK(heapd_ack(quick));
    }
    ck_assert(queue_info()->depth == 4 && queue_info()->dropped == 1996);
    ck_assert_uint_eq(summary_of(in).live_blocks, 4);
    expect_numbers(slow, 1997, 2000);
    ck_assert(heapd_subscriber_dropped(slow) == 1996 && heapd_subscriber_dropped(quick) == 0);
    heapd_subscriber_close(slow);
    ck_assert_uint_eq(queue_info()->dropped, 1996);
}

TEST_LOOP(a_message_that_is_being_read_stays_whole_and_holds_up_no_sender, 2)
{
    size_t size = _i ? MIB(8) : MESSAGE_SIZE;
    uint64_t last = _i ? 40 : 5000;
    heapd_queue *queue = queue_with(heap, 2, HEAPD_QUEUE_DROP);
    heapd_subscriber *subscriber = peer_subscribe(HEAPD_READ_ONLY, NULL, NULL);
    const void *first = NULL;

    OK(heapd_send(queue, pattern_new(heap, size, 1), 0));
    OK(heapd_receive(subscriber, 0, &first, NULL));
    for (uint64_t number = 2; number <= last; number++) {
        OK(heapd_send(queue, pattern_new(heap, size, number), 0));
        if (number == last / 2)
            server_crash();
    }
    pattern_expect(first, size, 1);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 3);
    OK(heapd_ack(subscriber));
    ck_assert_uint_eq(summary_of(heap).live_blocks, 2);
    expect_numbers(subscriber, last - 1, last);
    ck_assert_uint_eq(heapd_subscriber_dropped(subscriber), last - 3);
}

TEST(a_subscriber_that_never_acknowledges_fills_even_a_queue_that_drops)
{
    heapd_queue *queue = queue_with(heap, 2, HEAPD_QUEUE_DROP);
    heapd_subscriber *subscriber = must_subscribe(queue, NULL);
    uint64_t sent = 0;

    while (heapd_send(queue, pattern_new(heap, MESSAGE_SIZE, sent), 0) == 0 && sent < 10000)
        ck_assert_uint_eq(receive_number(subscriber), sent++);
    ck_assert_int_eq(heapd_last_error(), HEAPD_E_TIMEOUT);
    ck_assert(sent >= 1024 && sent < 10000);
    OK(heapd_ack(subscriber));
    send_numbers(heap, queue, 1, 1000);
}
