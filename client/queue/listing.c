/* The daemon's listing of queues, as the caller's own structs. */
#include "client/core/call.h"

#include <stdio.h>
#include <stdlib.h>

static void subscriber_copy(heapd_subscriber_info *info, const Heapd__SubscriberInfo *subscriber)
{
    *info = (heapd_subscriber_info){.id = subscriber->id,
                                    .client = subscriber->client,
                                    .pid = subscriber->pid,
                                    .is_present = subscriber->is_present,
                                    .behind = subscriber->behind,
                                    .dropped = subscriber->dropped};
    snprintf(info->name, sizeof(info->name), "%s", subscriber->name);
}

static void queue_copy(heapd_queue_info *info, const Heapd__QueueInfo *queue,
                       heapd_subscriber_info *subscribers)
{
    *info = (heapd_queue_info){.uid = queue->uid,
                               .capacity = queue->capacity,
                               .when_full = queue->when_full,
                               .sent = queue->sent,
                               .depth = queue->depth,
                               .dropped = queue->dropped,
                               .subscribers = subscribers,
                               .subscriber_count = queue->n_subscribers};
    snprintf(info->heap, sizeof(info->heap), "%s", queue->heap);
    snprintf(info->name, sizeof(info->name), "%s", queue->name);
    for (size_t i = 0; i < queue->n_subscribers; i++)
        subscriber_copy(&subscribers[i], queue->subscribers[i]);
}

/* One allocation: the queues, and then all their subscribers. */
static heapd_queue_info *queues_copy(const Heapd__Queues *answer)
{
    size_t size = (answer->n_queues + 1) * sizeof(heapd_queue_info);

    for (size_t i = 0; i < answer->n_queues; i++)
        size += answer->queues[i]->n_subscribers * sizeof(heapd_subscriber_info);

    heapd_queue_info *queues = malloc(size);
    if (!queues)
        return NULL;

    heapd_subscriber_info *subscribers = (heapd_subscriber_info *)(queues + answer->n_queues);
    for (size_t i = 0; i < answer->n_queues; i++) {
        queue_copy(&queues[i], answer->queues[i], subscribers);
        subscribers += queues[i].subscriber_count;
    }
    return queues;
}

int heapd_list_queues(heapd_client *client, heapd_queue_info **queues, size_t *count)
{
    const Heapd__Queues *answer = NULL;
    int error = queues && count
                    ? client_call(client, REQUEST(LIST_QUEUES), NULL, REPLY(QUEUES), &answer)
                    : fail_missing("the place for the queues");

    if (error)
        return error;

    size_t length = answer->n_queues;
    heapd_queue_info *list = queues_copy(answer);
    client_finish(client);
    if (!list)
        return fail_errno("copy the listing");
    *queues = list;
    *count = length;
    return 0;
}
