/* Requests that wait for something to happen, for clients that cannot take a watch's descriptor. */
#include "daemon/requests/table.h"

#include "daemon/base/text.h"
#include "daemon/model/allocation.h"
#include "daemon/model/name.h"

bool request_wait(struct request *request, struct watch_list *list, const char *topic,
                  int32_t timeout_ms, const char *lack)
{
    struct client *client = request->client;
    uint64_t now = clock_now();

    if (!request->was_postponed)
        client->wait_deadline =
            timeout_ms < 0 ? UINT64_MAX : now + (uint64_t)timeout_ms * NS_PER_MS;
    if (now >= client->wait_deadline)
        return refuse(HEAPD__ERROR__TIMEOUT, "%s before the time ran out", lack);
    request->is_postponed = watch_for_request(list, client, request->attachment, topic);
    return request->is_postponed;
}

bool handle_await_name(struct request *request)
{
    const Heapd__AwaitName *await = request->message.await_name;
    struct hosted_heap *hosted = request->attachment->hosted;
    const struct name *name = name_find(hosted, await->name);
    char topic[NAME_SIZE];

    if (name && block_ref(name_block(name)) != await->known_ref)
        return answer_block(request, block_hold(request->attachment, name_block(name)));
    if (!name && (await->known_ref || refusal.error != HEAPD__ERROR__NOT_FOUND))
        return false;
    text_clean(topic, await->name);
    return request_wait(request, &hosted->watches, topic, await->timeout_ms,
                        "the name did not change");
}
