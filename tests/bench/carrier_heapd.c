#include "tests/bench/bench.h"
#include "tests/bench/carrier.h"

static heapd_heap *heap;

static void join(void)
{
    heap = must_open(client_new(), "queues", 0);
}

static void *open_sender(const char *topic)
{
    heapd_queue_options options = {sizeof(options), CARRIER_CAPACITY, HEAPD_QUEUE_WAIT};
    heapd_queue *queue = NULL;

    OK(heapd_queue_open(heap, topic, &options, &queue));
    return queue;
}

static void *open_subscriber(const char *topic)
{
    heapd_subscriber *subscriber = NULL;

    OK(heapd_subscribe(open_sender(topic), NULL, &subscriber));
    return subscriber;
}

static void *allocate(void *sender, size_t size)
{
    (void)sender;
    return heapd_malloc(heap, size);
}

static void send(void *sender, void *message)
{
    MUST(heapd_send(sender, message, -1) == 0);
}

static const void *receive(void *subscriber)
{
    const void *message = NULL;
    int error = heapd_receive(subscriber, 0, &message, NULL);

    MUST(error == 0 || error == HEAPD_E_TIMEOUT);
    return message;
}

static void release(void *subscriber, const void *message)
{
    (void)message;
    MUST(heapd_ack(subscriber) == 0);
}

const struct carrier heapd_carrier = {join, open_sender, open_subscriber, allocate,
                                      send, receive,     release};
