/* Commands that show what the daemon holds, for whom, and under which limits. */
#include "tools/commands.h"
#include "tools/overview.h"

/* ---- ls ---- */

static const char *lifetime_of(const heapd_heap_info *heap)
{
    if (heap->flags & HEAPD_PERSISTENT)
        return "persistent";
    return heap->flags & HEAPD_TEMPORARY ? "temporary" : "while used";
}

static void heap_row(struct answer *answer, const heapd_heap_info *heap)
{
    answer_row(answer);
    answer_text(answer, "name", heap->name);
    user_answer(answer, heap->uid);
    answer_text(answer, "group", group_name(heap->gid));
    answer_mode(answer, "mode", heap->mode);
    answer_text(answer, "lifetime", lifetime_of(heap));
    answer_bool(answer, "debug", heap->flags & HEAPD_DEBUG);
    answer_number(answer, "clients", heap->clients);
    answer_size(answer, "charged", heap->usage.charged);
    answer_size(answer, "resident", heap->resident);
    answer_size(answer, "reserved", heap->reserved);
    if (answer_is_json(answer)) {
        answer_size(answer, "committed", heap->committed);
        answer_number(answer, "gid", heap->gid);
    }
}

static void client_row(struct answer *answer, const heapd_client_info *client)
{
    answer_row(answer);
    client_answer_identity(answer, client);
    answer_size(answer, "charged", client->usage.charged);
    answer_size(answer, "quota", client->quota);
    answer_number(answer, "requests", client->requests);
    answer_number(answer, "refusals", client->refusals);
    answer_milliseconds(answer, "age_ms", client->age_ms);
}

static void ls_run(struct call *call)
{
    struct answer *answer = call->answer;
    struct overview overview;

    if (!overview_take(call, &overview))
        return;
    answer_table(answer, "heaps");
    for (size_t i = 0; i < overview.listing->heap_count; i++)
        heap_row(answer, &overview.listing->heaps[i]);
    answer_table_end(answer);

    answer_table(answer, "spaces");
    for (size_t i = 0; i < overview.space_count; i++) {
        answer_row(answer);
        space_answer(answer, &overview.spaces[i]);
    }
    answer_table_end(answer);

    answer_table(answer, "clients");
    for (size_t i = 0; i < overview.listing->client_count; i++)
        if (!overview.listing->clients[i].ended)
            client_row(answer, &overview.listing->clients[i]);
    answer_table_end(answer);
}

/* ---- status ---- */

static void limits_answer(struct answer *answer, const heapd_status *status)
{
    answer_size(answer, "quota", status->quota);
    answer_size(answer, "max_quota", status->max_quota);
    answer_size(answer, "charged", status->charged);
    answer_size(answer, "user_cap", status->user_cap);
    answer_size(answer, "user_charged", status->user_charged);
    answer_size(answer, "total_cap", status->total_cap);
    answer_number(answer, "max_connections", status->max_connections);
    answer_number(answer, "max_heaps", status->max_heaps);
    answer_number(answer, "max_spaces", status->max_spaces);
    answer_number(answer, "max_names", status->max_names);
    answer_number(answer, "max_holds", status->max_holds);
    answer_size(answer, "max_reserved", status->max_reserved);
    answer_size(answer, "max_frame", status->max_frame);
    answer_number(answer, "max_batch", status->max_batch);
    answer_size(answer, "max_transfer", status->max_transfer);
    answer_number(answer, "max_pipeline", status->max_pipeline);
    answer_milliseconds(answer, "decay_ms", status->decay_ms);
}

static void status_run(struct call *call)
{
    struct answer *answer = call->answer;
    heapd_status status = {.struct_size = sizeof(status)};
    heapd_client *client = call_client(call);

    if (!client || !call_check(call, heapd_get_status(client, &status)))
        return;
    answer_text(answer, "socket", status.socket_path);
    answer_text(answer, "version", status.version);
    answer_number(answer, "protocol", status.protocol);
    answer_number(answer, "pid", status.daemon_pid);
    answer_bool(answer, "keeps_state", status.keeps_state);
    answer_milliseconds(answer, "uptime_ms", status.uptime_ms);
    answer_duration(answer, "cpu_ns", status.cpu_us * 1000);
    answer_number(answer, "requests", status.requests);
    answer_number(answer, "refusals", status.refusals);
    limits_answer(answer, &status);
}

const struct command accounts_commands[] = {
    {"ls", "", "List the heaps, spaces and clients",
     "It shows the heaps that you may read, and your own user's clients.", "ls", ls_run, false},
    {"status", "", "Show the socket in use, and the limits that apply to you", NULL, "status",
     status_run, false},
    {0},
};
