/* The rows of queues and subscribers. */
#include "tests/calls/sweep.h"

static heapd_queue *a_queue(void)
{
    heapd_queue *queue = NULL;

    OK(heapd_queue_open(the_heap(), "queue", NULL, &queue));
    return queue;
}

/* It has a message waiting. */
static heapd_subscriber *a_subscriber(void)
{
    heapd_queue *queue = a_queue();
    heapd_subscriber *subscriber = NULL;

    OK(heapd_subscribe(queue, "name", &subscriber));
    OK(heapd_send(queue, must_malloc(the_heap(), 64), 0));
    return subscriber;
}

ROW(heapd_queue_open)
{
    heapd_heap *heap = the_heap();
    heapd_queue *queue;

    TRY(heapd_queue_open(NEEDED(heap), NEEDED("queue"), NULL, NEEDED(&queue)));
}

ROW(heapd_queue_close)
{
    heapd_queue *queue = a_queue();
    heapd_subscriber *subscriber;

    OK(heapd_subscribe(queue, NULL, &subscriber));
    TRY_LENIENT(VOID(heapd_queue_close(NEEDED(queue))));
}

ROW(heapd_queue_remove)
{
    heapd_heap *heap = the_heap();

    a_queue();
    TRY(heapd_queue_remove(NEEDED(heap), NEEDED("queue")));
}

ROW(heapd_send)
{
    heapd_queue *queue = a_queue();
    void *block = must_malloc(the_heap(), 64);

    REQUIRE(heapd_subscriber_fd(a_subscriber()) >= 0);
    TRY(heapd_send(NEEDED(queue), NEEDED(block), -1));
}

ROW(heapd_subscribe)
{
    heapd_queue *queue = a_queue();
    heapd_subscriber *subscriber;

    TRY(heapd_subscribe(NEEDED(queue), NULL, NEEDED(&subscriber)));
}

ROW(heapd_receive)
{
    heapd_subscriber *subscriber = a_subscriber();
    const void *block;

    REQUIRE(heapd_subscriber_fd(subscriber) >= 0);
    TRY(heapd_receive(NEEDED(subscriber), -1, NEEDED(&block), NULL));
}

ROW(heapd_ack)
{
    heapd_subscriber *subscriber = a_subscriber();
    const void *block;

    OK(heapd_receive(subscriber, 0, &block, NULL));
    TRY(heapd_ack(NEEDED(subscriber)));
}

static int descriptor_result(int descriptor)
{
    return descriptor < 0 ? descriptor : 0;
}

ROW(heapd_subscriber_fd)
{
    heapd_subscriber *subscriber = a_subscriber();

    TRY(descriptor_result(heapd_subscriber_fd(NEEDED(subscriber))));
}

ROW(heapd_subscriber_dropped)
{
    heapd_queue_options options = {sizeof(options), 1, HEAPD_QUEUE_DROP};
    heapd_subscriber *subscriber;
    heapd_queue *queue;

    OK(heapd_queue_open(the_heap(), "queue", &options, &queue));
    subscriber = a_subscriber();
    OK(heapd_send(queue, must_malloc(the_heap(), 64), 0));
    TRY(RESULT_OF(heapd_subscriber_dropped(NEEDED(subscriber))));
}

ROW(heapd_subscriber_close)
{
    heapd_subscriber *subscriber = a_subscriber();

    REQUIRE(heapd_subscriber_fd(subscriber) >= 0);
    TRY_LENIENT(VOID(heapd_subscriber_close(NEEDED(subscriber))));
}

ROW(heapd_subscriber_remove)
{
    heapd_heap *heap = the_heap();

    a_subscriber();
    TRY(heapd_subscriber_remove(NEEDED(heap), NEEDED("queue"), "name", 0));
}

ROW(heapd_list_queues)
{
    heapd_client *client = the_client();
    heapd_queue_info *queues = NULL;
    size_t count;

    a_subscriber();
    TRY(heapd_list_queues(NEEDED(client), NEEDED(&queues), NEEDED(&count)));
    free(queues);
}
