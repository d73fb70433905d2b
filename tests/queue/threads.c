/* Threads that share a queue's handle, and threads with one each. */
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"

#include <pthread.h>

enum {
    MESSAGES = 5000
};

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

static heapd_queue *queues[THREADS];

static void *send_all(void *argument)
{
    uint64_t thread = *(uint64_t *)argument;

    for (uint64_t i = 1; i <= MESSAGES; i++)
        OK(heapd_send(queues[thread], pattern_new(heap, MESSAGE_SIZE, i * THREADS + thread), -1));
    return NULL;
}

/* Every message is either received, in its sender's order, or counted as dropped. */
static void *receive_all(void *subscriber)
{
    uint64_t latest[THREADS] = {0};

    for (uint64_t count = 0; count + heapd_subscriber_dropped(subscriber) < THREADS * MESSAGES;
         count++) {
        uint64_t number = receive_number(subscriber);

        REQUIRE(number > latest[number % THREADS]);
        latest[number % THREADS] = number;
        OK(heapd_ack(subscriber));
    }
    expect_nothing(subscriber);
    return NULL;
}

TEST_LOOP(each_threads_messages_arrive_in_order, 2)
{
    pthread_t receivers[2];

    for (size_t i = 0; i < THREADS; i++)
        queues[i] = i % 2 ? queues[i - 1] : queue_with(heap, 16, _i ? HEAPD_QUEUE_DROP : 0);
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        pthread_create(&receivers[i], NULL, receive_all, must_subscribe(queues[0], NULL));
    run_threads(send_all);
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        pthread_join(receivers[i], NULL);
    ck_assert(_i || queue_info()->dropped == 0);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}
