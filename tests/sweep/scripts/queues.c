/* A queue gets a read-only subscriber and two messages, one of them by request. The subscriber
 * takes one, goes away and is removed, and so is the queue. */
#include "client/heap/heap.h"
#include "tests/sweep/digest.h"
#include "tests/sweep/script.h"

static heapd_heap *heap, *reading;
static heapd_queue *queue, *peers_queue;
static heapd_subscriber *subscriber;
static void *leased, *unleased;
static uint32_t another;

static void begin(void)
{
    heapd_block block;

    heap = must_open(client, "script", 0);
    OK(heapd_open(peer, "script", HEAPD_READ_ONLY, NULL, &reading));
    leased = must_malloc(heap, 100);
    OK(heapd_ref_alloc(heap, 200, 0, false, &block));
    unleased = heapd_resolve(heap, block.ref);
    REQUIRE(heapd_publish(heap, "name", must_malloc(heap, 300)));
}

static int create(void)
{
    return heapd_queue_open(heap, "queue", NULL, &queue);
}

static int open_to_read(void)
{
    return heapd_queue_open(reading, "queue", NULL, &peers_queue);
}

static int subscribe(void)
{
    return heapd_subscribe(peers_queue, "reader", &subscriber);
}

static int send_by_request(void)
{
    return heapd_send(queue, unleased, 0);
}

static int send_from_the_seat(void)
{
    return heapd_send(queue, leased, 0);
}

static int take_one(void)
{
    const void *block;
    int error = heapd_receive(subscriber, 0, &block, NULL);

    return error ? error : heapd_ack(subscriber);
}

static int go_away(void)
{
    heapd_subscriber_close(subscriber);
    return 0;
}

static int stop_sending(void)
{
    heapd_queue_close(queue);
    return 0;
}

static int remove_subscriber(void)
{
    return heapd_subscriber_remove(heap, "queue", "reader", 0);
}

static int remove_queue(void)
{
    return heapd_queue_remove(heap, "queue");
}

static int open_another(void)
{
    Heapd__OpenQueue open = {.heap = heap->handle, .name = bytes_of("another")};
    const Heapd__OpenedQueue *opened;
    int error =
        script_request(client, BODY(OPEN_QUEUE), &open, HEAPD__REPLY__BODY_OPENED_QUEUE, &opened);

    another = error ? 0 : opened->queue;
    return error;
}

static int abandon(void)
{
    return script_request(client, BODY(ABANDON_QUEUE),
                          &(Heapd__Queue){.heap = heap->handle, .queue = another},
                          HEAPD__REPLY__BODY__NOT_SET, NULL);
}

static int await_name(void)
{
    Heapd__AwaitName await = {.heap = reading->handle, .name = bytes_of("name")};
    const Heapd__Block *block;

    return script_request(peer, BODY(AWAIT_NAME), &await, HEAPD__REPLY__BODY_BLOCK, &block);
}

static uint64_t queues_digest(void)
{
    heapd_queue_info *info;
    size_t count;

    OK(heapd_list_queues(client, &info, &count));

    uint64_t digest = count ? DIGEST_OF(info->sent, info->depth, info->subscriber_count,
                                        info->subscriber_count && info->subscribers->is_present)
                            : 0;
    free(info);
    return digest;
}

SCRIPT(.begin = begin, .digest = queues_digest,
       STEPS(STEP(create), STEP(open_to_read), STEP(subscribe), STEP(send_by_request),
             STEP(send_from_the_seat), STEP(take_one), STEP(go_away), STEP(stop_sending),
             STEP(remove_subscriber), STEP(remove_queue), STEP(open_another), STEP(abandon),
             STEP(await_name)))
