#include "tests/queue/fixture.h"

void queue_fixture_setup(void)
{
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});

    struct peer first = peer_open(HEAP, HEAPD_CREATE);
    client = first.client;
    heap = first.heap;
}

heapd_heap *heap_for(bool by_request)
{
    return by_request ? must_open(client, "debug", HEAPD_DEBUG) : heap;
}

heapd_queue *queue_with(heapd_heap *in, uint32_t capacity, uint32_t when_full)
{
    heapd_queue_options options = {sizeof(options), capacity, when_full};
    heapd_queue *queue = NULL;

    OK(heapd_queue_open(in, QUEUE, &options, &queue));
    return queue;
}

heapd_subscriber *must_subscribe(heapd_queue *queue, const char *name)
{
    heapd_subscriber *subscriber = NULL;

    OK(heapd_subscribe(queue, name, &subscriber));
    return subscriber;
}

heapd_subscriber *peer_subscribe(unsigned flags, const char *name, struct peer *peer)
{
    struct peer opened = peer_open(HEAP, flags);

    if (peer)
        *peer = opened;
    return must_subscribe(queue_with(opened.heap, 0, 0), name);
}

void send_numbers(heapd_heap *from, heapd_queue *queue, uint64_t first, uint64_t last)
{
    for (uint64_t number = first; number <= last; number++)
        OK(heapd_send(queue, pattern_new(from, MESSAGE_SIZE, number), 0));
}

uint64_t receive_number(heapd_subscriber *subscriber)
{
    const void *block = NULL;
    size_t size = 0;

    OK(heapd_receive(subscriber, PATIENCE_MS, &block, &size));
    pattern_expect(block, size, pattern_tag(block));
    return pattern_tag(block);
}

void expect_numbers(heapd_subscriber *subscriber, uint64_t first, uint64_t last)
{
    for (uint64_t number = first; number <= last; number++)
        REQUIRE(receive_number(subscriber) == number);
    expect_nothing(subscriber);
}

void expect_nothing(heapd_subscriber *subscriber)
{
    const void *block = NULL;

    EXPECT(heapd_receive(subscriber, 0, &block, NULL), HEAPD_E_TIMEOUT);
}

const heapd_queue_info *queue_info(void)
{
    static heapd_queue_info *queues;
    size_t count = 0;

    free(queues);
    OK(heapd_list_queues(client, &queues, &count));
    REQUIRE(count == 1);
    return queues;
}
