/* Publishes and looks up, or sends and receives. Whoever takes a block checks its stamps. */
#include "tools/bench/exchange.h"

static int block_give(struct exchange *exchange)
{
    struct kept_block block = {.size = actor_next_size(exchange->actor)};
    void *payload = heapd_malloc(exchange->heap, block.size);
    int error;

    if (!payload)
        return heapd_last_error();
    actor_stamp(exchange->actor, &block, payload);
    if (exchange->queue)
        error = heapd_send(exchange->queue, payload, 0);
    else
        error = heapd_publish(exchange->heap, exchange->own_name, payload) ? 0 : heapd_last_error();
    if (error)
        heapd_free(exchange->heap, payload);
    return error;
}

static int message_take(struct exchange *exchange)
{
    const void *payload;
    size_t size;
    int error = heapd_receive(exchange->subscriber, 0, &payload, &size);

    if (error)
        return error;
    actor_check_foreign(exchange->actor, payload, (uint32_t)size);
    return heapd_ack(exchange->subscriber);
}

static int name_take(struct exchange *exchange)
{
    heapd_ref ref;
    void *payload;
    size_t size;
    int error = heapd_lookup(exchange->heap, exchange->neighbours_name, &ref, &payload, &size);

    if (error)
        return error;
    actor_check_foreign(exchange->actor, payload, (uint32_t)size);
    return heapd_release(exchange->heap, ref);
}

int exchange_init(struct exchange *exchange, struct actor *actor, heapd_heap *heap)
{
    const uint32_t clients = actor->plan->clients;
    heapd_queue *neighbours;

    *exchange = (struct exchange){.actor = actor, .heap = heap};
    snprintf(exchange->own_name, sizeof(exchange->own_name), "%u", actor->index);
    snprintf(exchange->neighbours_name, sizeof(exchange->neighbours_name), "%u",
             (actor->index + clients - 1) % clients);
    if (actor->plan->workload == WORKLOAD_NAMES)
        return block_give(exchange);

    int error = heapd_queue_open(heap, exchange->own_name, NULL, &exchange->queue);
    if (!error)
        error = heapd_queue_open(heap, exchange->neighbours_name, NULL, &neighbours);
    return error ? error : heapd_subscribe(neighbours, NULL, &exchange->subscriber);
}

int exchange_act(struct exchange *exchange)
{
    exchange->gives = !exchange->gives;
    if (exchange->gives)
        return block_give(exchange);
    return exchange->queue ? message_take(exchange) : name_take(exchange);
}
