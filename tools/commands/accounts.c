/* Commands that show what the daemon holds, for whom, and under which limits. */
#include <stdlib.h>

#include "tools/commands/overview.h"

/* ---- ls ---- */

static const char *lifetime_of(const heapd_heap_info *heap)
{
    if (heap->flags & HEAPD_DESTROYED)
        return "destroyed";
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
    answer_bool(answer, "common", heap->flags & HEAPD_COMMON);
    answer_number(answer, "clients", heap->clients);
    answer_size(answer, "charged", heap->usage.charged);
    answer_size(answer, "resident", heap->resident);
    answer_size(answer, "reserved", heap->reserved);
    if (answer_is_json(answer)) {
        answer_size(answer, "committed", heap->committed);
        answer_number(answer, "gid", heap->gid);
        answer_bool(answer, "destroyed", heap->flags & HEAPD_DESTROYED);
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

static void ls_command(struct call *call)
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

static void status_command(struct call *call)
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
    if (answer_is_json(answer))
        answer_bool(answer, "leases", !status.leases_off);
    else
        answer_text(answer, "leases",
                    status.leases_off
                        ? "off, since membarrier is forbidden: every call is a request"
                        : "on");
    answer_milliseconds(answer, "uptime_ms", status.uptime_ms);
    answer_duration(answer, "cpu_ns", status.cpu_us * 1000);
    answer_number(answer, "requests", status.requests);
    answer_number(answer, "refusals", status.refusals);
    limits_answer(answer, &status);
}

/* ---- usage: bytes by user, heap, client and process, so that one command names a leak ---- */

/* One row of a table of usage. The heaviest is shown first. */
struct share {
    heapd_usage usage;
    const void *subject;
    const uint64_t *peak; /* NULL if it has none */
};

static int heaviest_first(const void *left, const void *right)
{
    const struct share *first = left;
    const struct share *second = right;

    if (first->usage.charged != second->usage.charged)
        return first->usage.charged < second->usage.charged ? 1 : -1;
    return first->subject > second->subject ? 1 : -1;
}

typedef void subject_answer(struct answer *answer, const struct overview *overview,
                            const void *subject);

static void shares_answer(struct answer *answer, const struct overview *overview, const char *key,
                          struct share *shares, size_t count, subject_answer *identify)
{
    qsort(shares, count, sizeof(*shares), heaviest_first);
    answer_table(answer, key);
    for (const struct share *share = shares; share < shares + count; share++) {
        answer_row(answer);
        identify(answer, overview, share->subject);
        answer_size(answer, "charged", share->usage.charged);
        if (share->peak)
            answer_size(answer, "peak", *share->peak);
        answer_size(answer, "held", share->usage.held);
        answer_size(answer, "orphaned", share->usage.orphaned);
        answer_number(answer, "blocks", share->usage.blocks);
    }
    answer_table_end(answer);
}

static void user_identify(struct answer *answer, const struct overview *overview,
                          const void *subject)
{
    const heapd_user_info *user = subject;

    (void)overview;
    user_answer(answer, user->uid);
    answer_number(answer, "clients", user->clients);
    answer_size(answer, "cap", user->cap);
    answer_size(answer, "overhead", user->overhead);
    answer_size(answer, "resident", user->resident);
}

static void heap_identify(struct answer *answer, const struct overview *overview,
                          const void *subject)
{
    const heapd_heap_info *heap = subject;

    (void)overview;
    answer_text(answer, "name", heap->name);
    user_answer(answer, heap->uid);
    answer_size(answer, "resident", heap->resident);
    if (heap->flags & HEAPD_DESTROYED)
        answer_bool(answer, "destroyed", true);
}

static void process_identify(struct answer *answer, const struct overview *overview,
                             const void *subject)
{
    const heapd_client_info *client = subject;

    (void)overview;
    answer_number(answer, "pid", client->pid);
    answer_text(answer, "label", client->label);
    user_answer(answer, client->uid);
}

static void client_identify(struct answer *answer, const struct overview *overview,
                            const void *subject)
{
    const heapd_client_info *client = subject;

    (void)overview;
    client_answer_identity(answer, client);
    answer_bool(answer, "ended", client->ended);
    answer_milliseconds(answer, "age_ms", client->age_ms);
    answer_size(answer, "quota", client->quota);
}

static void attachment_identify(struct answer *answer, const struct overview *overview,
                                const void *subject)
{
    const heapd_attachment_info *attachment = subject;
    const heapd_client_info *client = overview_client(overview, attachment->client);
    const heapd_heap_info *heap = overview_heap(overview, attachment->heap);

    answer_number(answer, "client", attachment->client);
    answer_text(answer, "label", client ? client->label : "");
    answer_text(answer, "heap", heap ? heap->name : "");
    answer_text(answer, "heap_user", heap ? user_name(heap->uid) : "");
}

static int by_process(const void *left, const void *right)
{
    const heapd_client_info *first = ((const struct share *)left)->subject;
    const heapd_client_info *second = ((const struct share *)right)->subject;

    if (first->pid != second->pid)
        return first->pid > second->pid ? 1 : -1;
    return (first->uid > second->uid) - (first->uid < second->uid);
}

/* Adds up the clients of each process, in place. Returns how many processes there are. */
static size_t processes_sum(struct share *shares, size_t client_count)
{
    size_t count = 0;

    qsort(shares, client_count, sizeof(*shares), by_process);
    for (size_t i = 0; i < client_count; i++) {
        shares[i].peak = NULL; /* its clients may have had theirs at different times */
        if (!count || by_process(&shares[count - 1], &shares[i])) {
            shares[count++] = shares[i];
            continue;
        }
        usage_add(&shares[count - 1].usage, &shares[i].usage);
    }
    return count;
}

static void usage_command(struct call *call)
{
    struct answer *answer = call->answer;
    struct overview view;

    if (!overview_take(call, &view))
        return;
    const heapd_listing *all = view.listing;
    size_t most = all->user_count + all->heap_count + all->client_count + all->attachment_count;
    struct share *shares = call_alloc(call, most, sizeof(*shares));
    if (!shares)
        return;

    for (size_t i = 0; i < all->user_count; i++)
        shares[i] = (struct share){all->users[i].usage, &all->users[i], &all->user_peaks[i]};
    shares_answer(answer, &view, "users", shares, all->user_count, user_identify);

    for (size_t i = 0; i < all->heap_count; i++)
        shares[i] = (struct share){all->heaps[i].usage, &all->heaps[i], &all->heap_peaks[i]};
    shares_answer(answer, &view, "heaps", shares, all->heap_count, heap_identify);

    for (size_t i = 0; i < all->client_count; i++)
        shares[i] = (struct share){all->clients[i].usage, &all->clients[i], &all->client_peaks[i]};
    shares_answer(answer, &view, "clients", shares, all->client_count, client_identify);
    shares_answer(answer, &view, "processes", shares, processes_sum(shares, all->client_count),
                  process_identify);

    for (size_t i = 0; i < all->attachment_count; i++)
        shares[i] = (struct share){all->attachments[i].usage, &all->attachments[i], NULL};
    shares_answer(answer, &view, "clients_by_heap", shares, all->attachment_count,
                  attachment_identify);
}

/* ---- Acting on a client ---- */

static void quota_command(struct call *call)
{
    uint32_t id = arg_u32(call, "CLIENT", 0);
    uint64_t quota = arg_size(call, "SIZE", 0);
    heapd_client *client = call_client(call);

    if (client)
        call_check(call, heapd_set_quota(client, id, quota));
}

static void disconnect_command(struct call *call)
{
    uint32_t id = arg_u32(call, "CLIENT", 0);
    heapd_client *client = call_client(call);

    if (client)
        call_check(call, heapd_end_client(client, id));
}

#define CLIENT_HELP "CLIENT is an id from 'ls': one of your own user's, unless you are root.\n"

static const struct command commands[] = {
    {.name = "ls",
     .summary = "List the heaps, spaces and clients",
     .details = "It shows the heaps that you may read, and your own user's clients. A heap that\n"
                "has been destroyed is listed, as such, for as long as someone has it open.",
     .example = "ls",
     .perform = ls_command},
    {.name = "status",
     .summary = "Show the socket in use, and the limits that apply to you",
     .example = "status",
     .perform = status_command},
    {.name = "usage",
     .summary = "Show who uses how much, the heaviest first",
     .details = "Charged bytes count toward a quota; resident ones take up memory. Held bytes are\n"
                "pinned by readers. Orphaned ones were left by clients that have ended, which are\n"
                "listed until their last block is freed. A peak is the most that has been charged\n"
                "since the daemon started.",
     .example = "usage",
     .perform = usage_command},
    {.name = "quota",
     .arguments = "CLIENT SIZE",
     .summary = "Change a running client's quota",
     .details =
         CLIENT_HELP "Only root can give more than the client could have asked for. A lower quota\n"
                     "takes no memory away, and 0 is the default.",
     .example = "quota 12 256M",
     .perform = quota_command},
    {.name = "disconnect",
     .arguments = "CLIENT",
     .summary = "End a client, as its exit would",
     .details =
         CLIENT_HELP "Its unshared blocks are freed although its process may still be using them.",
     .example = "disconnect 12",
     .perform = disconnect_command},
};
COMMANDS_REGISTER(TOPIC_DAEMON, commands)
