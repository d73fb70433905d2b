/* The daemon's listing and status, as the caller's own structs, and acting on a listed client. */
#include "client/core/argument.h"
#include "client/core/call.h"
#include "util/arithmetic.h"

#include <linux/membarrier.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static heapd_usage usage_of(const Heapd__Usage *usage)
{
    return usage ? (heapd_usage){usage->charged, usage->held, usage->orphaned, usage->blocks}
                 : (heapd_usage){0};
}

static void user_copy(heapd_user_info *info, const Heapd__UserInfo *user)
{
    *info = (heapd_user_info){.uid = user->uid,
                              .clients = user->clients,
                              .cap = user->cap,
                              .overhead = user->overhead,
                              .resident = user->resident,
                              .usage = usage_of(user->usage)};
}

static void client_copy(heapd_client_info *info, const Heapd__ClientInfo *client)
{
    *info = (heapd_client_info){.id = client->id,
                                .uid = client->uid,
                                .pid = client->pid,
                                .ended = client->ended,
                                .age_ms = client->age_ms,
                                .quota = client->quota,
                                .requests = client->requests,
                                .refusals = client->refusals,
                                .usage = usage_of(client->usage)};
    snprintf(info->label, sizeof(info->label), "%s", client->label);
}

static void heap_info_copy(heapd_heap_info *info, const Heapd__HeapInfo *heap)
{
    *info = (heapd_heap_info){.id = heap->id,
                              .uid = heap->uid,
                              .gid = heap->gid,
                              .mode = heap->mode,
                              .flags = (heap->temporary ? HEAPD_TEMPORARY : 0U) |
                                       (heap->persistent ? HEAPD_PERSISTENT : 0U) |
                                       (heap->destroyed ? HEAPD_DESTROYED : 0U) |
                                       (heap->debug ? HEAPD_DEBUG : 0U) |
                                       (heap->common ? HEAPD_COMMON : 0U),
                              .clients = heap->clients,
                              .reserved = heap->reserved,
                              .committed = heap->committed,
                              .resident = heap->resident,
                              .usage = usage_of(heap->usage)};
    snprintf(info->name, sizeof(info->name), "%s", heap->name);
}

/* One allocation: the struct, and then its arrays. */
static heapd_listing *listing_new(const Heapd__Listing *answer)
{
    heapd_listing *listing = malloc(
        sizeof(*listing) + answer->n_users * sizeof(heapd_user_info) +
        answer->n_clients * sizeof(heapd_client_info) + answer->n_heaps * sizeof(heapd_heap_info) +
        answer->n_attachments * sizeof(heapd_attachment_info) +
        (answer->n_users + answer->n_clients + answer->n_heaps) * sizeof(uint64_t));

    if (!listing)
        return NULL;
    listing->user_count = answer->n_users;
    listing->client_count = answer->n_clients;
    listing->heap_count = answer->n_heaps;
    listing->attachment_count = answer->n_attachments;
    listing->users = (heapd_user_info *)(listing + 1);
    listing->clients = (heapd_client_info *)(listing->users + answer->n_users);
    listing->heaps = (heapd_heap_info *)(listing->clients + answer->n_clients);
    listing->attachments = (heapd_attachment_info *)(listing->heaps + answer->n_heaps);
    listing->user_peaks = (uint64_t *)(listing->attachments + answer->n_attachments);
    listing->client_peaks = listing->user_peaks + answer->n_users;
    listing->heap_peaks = listing->client_peaks + answer->n_clients;

    for (size_t i = 0; i < answer->n_users; i++) {
        user_copy(&listing->users[i], answer->users[i]);
        listing->user_peaks[i] = answer->users[i]->peak;
    }
    for (size_t i = 0; i < answer->n_clients; i++) {
        client_copy(&listing->clients[i], answer->clients[i]);
        listing->client_peaks[i] = answer->clients[i]->peak;
    }
    for (size_t i = 0; i < answer->n_heaps; i++) {
        heap_info_copy(&listing->heaps[i], answer->heaps[i]);
        listing->heap_peaks[i] = answer->heaps[i]->peak;
    }
    for (size_t i = 0; i < answer->n_attachments; i++)
        listing->attachments[i] =
            (heapd_attachment_info){answer->attachments[i]->client, answer->attachments[i]->heap,
                                    usage_of(answer->attachments[i]->usage)};
    return listing;
}

int heapd_list(heapd_client *client, heapd_listing **listing)
{
    const Heapd__Listing *answer = NULL;
    int error = listing ? client_call(client, REQUEST(LIST), NULL, REPLY(LISTING), &answer)
                        : fail_missing("the place for the listing");

    if (error)
        return error;

    heapd_listing *made = listing_new(answer);
    client_finish(client);
    if (!made)
        return fail_errno("copy the listing");
    *listing = made;
    return 0;
}

ASSERT_ENDS_WITH(heapd_status, decay_ms);

int heapd_get_status(heapd_client *client, heapd_status *status)
{
    const Heapd__Status *answer = NULL;

    if (!status || status->struct_size < sizeof(status->struct_size))
        return fail(HEAPD_E_INVALID, "the status needs its struct_size set");

    int error = client_call(client, REQUEST(STATUS), NULL, REPLY(STATUS), &answer);
    if (error)
        return error;

    heapd_status whole = {.struct_size = status->struct_size,
                          .socket_path = client->address.sun_path,
                          .protocol = answer->protocol,
                          .daemon_pid = answer->daemon_pid,
                          .client_id = answer->client_id,
                          .keeps_state = answer->keeps_state,
                          .leases_off = answer->leases_off ||
                                        syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0) < 0,
                          .uptime_ms = answer->uptime_ms,
                          .cpu_us = answer->cpu_us,
                          .requests = answer->requests,
                          .refusals = answer->refusals,
                          .quota = answer->quota,
                          .max_quota = answer->max_quota,
                          .charged = answer->charged,
                          .user_cap = answer->user_cap,
                          .user_charged = answer->user_charged,
                          .total_cap = answer->total_cap,
                          .max_connections = answer->max_connections,
                          .max_heaps = answer->max_heaps,
                          .max_spaces = answer->max_spaces,
                          .max_names = answer->max_names,
                          .max_holds = answer->max_holds,
                          .max_reserved = answer->max_reserved,
                          .max_frame = answer->max_frame,
                          .max_batch = answer->max_batch,
                          .max_transfer = answer->max_transfer,
                          .max_pipeline = answer->max_pipeline,
                          .decay_ms = answer->decay_ms};
    snprintf(whole.version, sizeof(whole.version), "%s", answer->version);
    client_finish(client);
    memcpy(status, &whole, min_u64(status->struct_size, sizeof(whole)));
    return 0;
}

int heapd_set_quota(heapd_client *client, uint32_t id, uint64_t quota)
{
    return client_ask(client, REQUEST(SET_QUOTA),
                      &(Heapd__OtherClient){.client = id, .quota = quota});
}

int heapd_end_client(heapd_client *client, uint32_t id)
{
    return client_ask(client, REQUEST(DISCONNECT), &(Heapd__OtherClient){.client = id});
}
