/* Sleeping and polling subscribers, and senders that wait. */
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"

#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

static bool is_readable(int descriptor, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void wait_until_asleep(pid_t pid)
{
    char *path = text_format("/proc/%d/syscall", pid);
    char *wanted = text_format("%d ", SYS_futex);

    for (bool is_asleep = false; !is_asleep; sleep_us(200)) {
        char *call = file_read(path, NULL);

        is_asleep = strncmp(call, wanted, strlen(wanted)) == 0;
        free(call);
    }
    free(wanted);
    free(path);
}

/* A sleeper looks again by itself after a second, so a lost wake-up would only make this slow. With
 * this many, it would pass the test's time limit. */
TEST_LOOP(sleeping_subscribers_and_senders_wake_each_other, 2)
{
    enum {
        MESSAGES = 1000
    };

    setenv("HEAPD_POLL_US", "0", true);
    queue_with(heap, 1, 0);

    heapd_subscriber *subscriber = peer_subscribe(_i ? HEAPD_READ_ONLY : 0, NULL, NULL);
    pid_t sender = process_fork();
    if (sender == 0) {
        heapd_heap *from = peer_open(HEAP, 0).heap;
        heapd_queue *queue = queue_with(from, 0, 0);

        for (uint64_t number = 1; number <= MESSAGES; number++)
            OK(heapd_send(queue, pattern_new(from, MESSAGE_SIZE, number), -1));
        _exit(0);
    }
    for (uint64_t number = 1; number <= MESSAGES; number++) {
        REQUIRE(receive_number(subscriber) == number);
        OK(heapd_ack(subscriber));
    }
    ck_assert_int_eq(process_wait(sender), 0);
}

TEST(a_waiting_sender_goes_on_when_its_subscriber_ends)
{
    struct peer peer;

    send_numbers(heap, queue_with(heap, 1, 0), 1, 1);
    peer_subscribe(HEAPD_READ_ONLY, NULL, &peer);

    pid_t sender = process_fork();
    if (sender == 0) {
        heapd_heap *from = peer_open(HEAP, 0).heap;
        heapd_queue *queue = queue_with(from, 0, 0);

        send_numbers(from, queue, 1, 1);
        _exit(heapd_send(queue, must_malloc(from, 1), -1));
    }
    wait_until_asleep(sender);
    heapd_close(peer.heap);
    ck_assert_int_eq(process_wait(sender), 0);
}

TEST_LOOP(a_sleeping_subscriber_hears_of_its_removal_and_of_the_daemons_end, 2)
{
    pid_t child = process_fork();

    if (child == 0) {
        const void *block = NULL;

        _exit(-heapd_receive(peer_subscribe(0, NULL, NULL), -1, &block, NULL));
    }
    wait_until_asleep(child);
    if (_i) {
        test_daemon_stop(server);
        heap = NULL;
    } else {
        OK(heapd_queue_remove(heap, QUEUE));
    }
    ck_assert_int_eq(-process_wait(child), _i ? HEAPD_E_GONE : HEAPD_E_ENDED);
}

/* AddressSanitizer does not follow the unwinding of a cancelled thread's stack. */
#ifndef __SANITIZE_ADDRESS__
static void *receive_for_ever(void *subscriber)
{
    const void *block = NULL;

    pthread_cancel(pthread_self());
    heapd_receive(subscriber, -1, &block, NULL);
    return NULL;
}

TEST(a_sleeping_thread_can_be_cancelled)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = must_subscribe(queue, NULL);
    pthread_t thread;
    void *result = NULL;

    pthread_create(&thread, NULL, receive_for_ever, subscriber);
    pthread_join(thread, &result);
    ck_assert(result == PTHREAD_CANCELED);
    send_numbers(heap, queue, 1, 1);
    expect_numbers(subscriber, 1, 1);
}
#endif

TEST_LOOP(the_descriptor_is_readable_while_there_are_messages, 2)
{
    heapd_queue *queue = queue_with(heap, 0, 0);
    heapd_subscriber *subscriber = peer_subscribe(_i ? HEAPD_READ_ONLY : 0, "polling", NULL);

    send_numbers(heap, queue, 1, 1);

    int descriptor = heapd_subscriber_fd(subscriber);
    for (uint64_t number = 1; number < 600; number += 2) {
        ck_assert(is_readable(descriptor, PATIENCE_MS));
        send_numbers(heap, queue, number + 1, number + 1);
        ck_assert_uint_eq(receive_number(subscriber), number);
        ck_assert(is_readable(descriptor, PATIENCE_MS));
        ck_assert_uint_eq(receive_number(subscriber), number + 1);
        OK(heapd_ack(subscriber));
        if (number == 301) {
            server_crash();
            expect_nothing(subscriber);
        }
        ck_assert(!is_readable(descriptor, 0));
        send_numbers(heap, queue, number + 2, number + 2);
    }
    expect_numbers(subscriber, 601, 601);
    OK(heapd_subscriber_remove(heap, QUEUE, "polling", 0));
    ck_assert(is_readable(descriptor, PATIENCE_MS));
}
