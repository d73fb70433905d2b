/* Requests about the client itself. */
#include "daemon/requests/table.h"

#include "daemon/model/teardown.h"

#include <inttypes.h>
#include <unistd.h>

bool handle_status(struct request *request)
{
    const struct client *client = request->client;
    Heapd__Status *status = &request->answer.status;
    static struct token token;

    token = client_token(client);
    status->protocol = PROTOCOL_VERSION;
    status->version = HEAPD_VERSION;
    status->daemon_pid = (uint32_t)getpid();
    status->client_id = client->kept->serial;
    status->token = (ProtobufCBinaryData){sizeof(token), (uint8_t *)&token};
    status->keeps_state = store_is_present();
    status->uptime_ms = now_ms() - request_totals.started_ms;
    status->cpu_us = clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1000;
    status->requests = request_totals.requests;
    status->refusals = request_totals.refusals;
    status->quota = client->quota;
    status->max_quota = client->max_quota;
    status->charged = client_charged(client);
    status->user_cap = client->user->cap;
    status->user_charged = user_spent(client->user);
    status->total_cap = settings->total_cap;
    status->max_connections = settings->limits.connections;
    status->max_heaps = settings->limits.heaps;
    status->max_spaces = settings->limits.spaces;
    status->max_names = settings->limits.names;
    status->max_holds = settings->limits.holds;
    status->max_reserved = settings->limits.reserved;
    status->max_frame = MAX_REQUEST;
    status->max_batch = MAX_BATCH;
    status->max_transfer = MAX_TRANSFER;
    status->max_pipeline = MAX_PIPELINE;
    status->leases_off = leases_are_off;
    status->decay_ms = settings->decay_ms;
    return true;
}

bool handle_sync(struct request *request)
{
    struct kept_client *kept = request->client->kept;
    Heapd__Error error = (Heapd__Error)kept->deferred_error;

    if (error == HEAPD__ERROR__OK)
        return true;
    STATE_SET(kept->deferred_error, HEAPD__ERROR__OK);
    if (!ref_generation(kept->deferred_ref))
        return refuse(error,
                      "an earlier heapd_free at offset %" PRIu64
                      " was refused: the daemon's log has the details",
                      ref_offset(kept->deferred_ref));
    return refuse(error, "an earlier heapd_free_ref of 0x%016" PRIx64 " was refused: %s",
                  kept->deferred_ref,
                  error == HEAPD__ERROR__STALE ? "its block had been freed already"
                                               : "the daemon's log has the details");
}

bool handle_leave(struct request *request)
{
    client_depart(request->client);
    return true;
}

bool handle_set_quota(struct request *request)
{
    const Heapd__OtherClient *message = request->message.set_quota;
    struct client *client = client_by_id(request->client, message->client);

    return client && client_set_quota(client, message->quota, request->client);
}

bool handle_disconnect(struct request *request)
{
    const struct kept_client *asker = request->client->kept;
    struct client *client = client_by_id(request->client, request->message.disconnect->client);

    if (!client)
        return false;
    if (client == request->client)
        return refuse(HEAPD__ERROR__INVALID, "client %u is this one; close its socket instead",
                      asker->serial);
    refuse(HEAPD__ERROR__GONE, "user %u disconnected it, with \"%s\" (pid %u)", asker->uid,
           asker->label, asker->pid);
    client_log(client, LOG_NOTICE, "%s", refusal.message);
    client->is_dismissed = true;
    client_end(client);
    return true;
}
