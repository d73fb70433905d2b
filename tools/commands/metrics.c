/* heapctl metrics: the daemon's accounts in Prometheus's text format. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/text.h"
#include "tools/commands/overview.h"

enum {
    MAX_PROGRAMS = 50 /* that have series of their own */
};

/* The clients of one user that have the same label, added up. */
struct program {
    const heapd_client_info *first; /* NULL for the sum of all the lighter programs */
    uint64_t clients, requests, refusals;
    heapd_usage usage;
    uint64_t peak; /* of any one of its clients */
};

/* A uint64_t in each item of a listing. Names that end in _total are counters. */
struct metric {
    const char *name, *help;
    size_t offset;
};

/* Metrics that share their labels. */
struct family {
    const char *prefix;
    const struct metric *metrics; /* ends with one that has no name */
    size_t item_size;
    size_t usage_offset; /* of a heapd_usage in each item, or 0 if it has none */
    void (*labels_print)(FILE *out, const void *item);
};

static void label_print(FILE *out, const char *key, const char *value)
{
    char printable[4 * HEAPD_NAME_SIZE + 1];

    fprintf(out, "%s=\"", key);
    for (const char *next = text_printable(value, printable, sizeof(printable)); *next; next++)
        fprintf(out, *next == '"' || *next == '\\' ? "\\%c" : "%c", *next);
    putc('"', out);
}

static void user_labels(FILE *out, const void *item)
{
    label_print(out, "user", user_name(((const heapd_user_info *)item)->uid));
}

static void heap_labels(FILE *out, const void *item)
{
    const heapd_heap_info *heap = item;

    label_print(out, "user", user_name(heap->uid));
    label_print(out, ",heap", heap->name);
    /* Its name may be another heap's by now, and no two series may have the same labels. */
    if (heap->flags & HEAPD_DESTROYED)
        fprintf(out, ",destroyed=\"%u\"", heap->id);
}

static void client_labels(FILE *out, const void *item)
{
    const heapd_client_info *client = item;

    label_print(out, "user", user_name(client->uid));
    label_print(out, ",label", client->label);
    fprintf(out, ",client=\"%u\",pid=\"%u\"", client->id, client->pid);
}

static void program_labels(FILE *out, const void *item)
{
    const heapd_client_info *first = ((const struct program *)item)->first;

    label_print(out, "user", first ? user_name(first->uid) : "");
    label_print(out, ",program", first ? first->label : "other");
}

static void space_labels(FILE *out, const void *item)
{
    const heapd_space_info *space = item;

    label_print(out, "user", user_name(space->uid));
    label_print(out, ",space", space->name);
}

static const struct metric usage_metrics[] = {
    {"charged_bytes", "Bytes that count toward quotas.", offsetof(heapd_usage, charged)},
    {"held_bytes", "Bytes that readers have pinned.", offsetof(heapd_usage, held)},
    {"orphaned_bytes", "Bytes left by clients that have ended.", offsetof(heapd_usage, orphaned)},
    {"blocks", "Blocks that are charged.", offsetof(heapd_usage, blocks)},
    {0},
};

static const struct metric user_metrics[] = {
    {"cap_bytes", "The most that the user may have.", offsetof(heapd_user_info, cap)},
    {"overhead_bytes", "What the daemon spends on the user.", offsetof(heapd_user_info, overhead)},
    {"resident_bytes", "Memory in the user's heaps.", offsetof(heapd_user_info, resident)},
    {0},
};

static const struct metric heap_metrics[] = {
    {"reserved_bytes", "The heap's address space.", offsetof(heapd_heap_info, reserved)},
    {"committed_bytes", "The extent that has blocks.", offsetof(heapd_heap_info, committed)},
    {"resident_bytes", "Memory in the heap.", offsetof(heapd_heap_info, resident)},
    {0},
};

static const struct metric client_metrics[] = {
    {"quota_bytes", "The most that the client may have.", offsetof(heapd_client_info, quota)},
    {"requests_total", "Requests that it made.", offsetof(heapd_client_info, requests)},
    {"refusals_total", "Requests that were refused.", offsetof(heapd_client_info, refusals)},
    {0},
};

/* A client's counts leave these sums when it does, so they are not counters. */
static const struct metric program_metrics[] = {
    {"clients", "Its clients that are connected.", offsetof(struct program, clients)},
    {"requests", "Requests that its listed clients have made.", offsetof(struct program, requests)},
    {"refusals", "Those of them that were refused.", offsetof(struct program, refusals)},
    {"peak_bytes", "The most that was charged to one of them.", offsetof(struct program, peak)},
    {0},
};

static const struct metric space_metrics[] = {
    {"limit_bytes", "The guest's budget.", offsetof(heapd_space_info, limit)},
    {"used_bytes", "What the guest uses of its budget.", offsetof(heapd_space_info, used)},
    {"requests_total", "The guest's memory calls.", offsetof(heapd_space_info, requests)},
    {"failures_total", "Those of its calls that failed.", offsetof(heapd_space_info, failures)},
    {"frames_total", "Frames that the emulator has ended.", offsetof(heapd_space_info, frame)},
    {0},
};

static const struct family users = {"heapd_user_", user_metrics, sizeof(heapd_user_info),
                                    offsetof(heapd_user_info, usage), user_labels};
static const struct family heaps = {"heapd_heap_", heap_metrics, sizeof(heapd_heap_info),
                                    offsetof(heapd_heap_info, usage), heap_labels};
static const struct family clients = {"heapd_client_", client_metrics, sizeof(heapd_client_info),
                                      offsetof(heapd_client_info, usage), client_labels};
static const struct family programs = {"heapd_program_", program_metrics, sizeof(struct program),
                                       offsetof(struct program, usage), program_labels};
static const struct family spaces = {"heapd_space_", space_metrics, sizeof(heapd_space_info), 0,
                                     space_labels};

static void heading_print(FILE *out, const char *prefix, const char *name, const char *help)
{
    fprintf(out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, help, prefix, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

/* The value of the first item is at `values`, and each next one `stride` bytes further. */
static void metric_print(FILE *out, const struct family *family, const struct metric *metric,
                         const char *items, size_t count, const char *values, size_t stride)
{
    heading_print(out, family->prefix, metric->name, metric->help);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s%s{", family->prefix, metric->name);
        family->labels_print(out, items + i * family->item_size);
        fprintf(out, "} %" PRIu64 "\n", *(const uint64_t *)(values + i * stride + metric->offset));
    }
}

/* `peaks` may be NULL. */
static void family_print(FILE *out, const struct family *family, const void *items, size_t count,
                         const uint64_t *peaks)
{
    static const struct metric peak = {"peak_bytes", "The most that has been charged.", 0};

    if (!count)
        return;
    for (const struct metric *metric = family->metrics; metric->name; metric++)
        metric_print(out, family, metric, items, count, items, family->item_size);
    for (const struct metric *metric = usage_metrics; family->usage_offset && metric->name;
         metric++)
        metric_print(out, family, metric, items, count, (const char *)items + family->usage_offset,
                     family->item_size);
    if (peaks)
        metric_print(out, family, &peak, items, count, (const char *)peaks, sizeof(*peaks));
}

static int by_program(const void *left, const void *right)
{
    const heapd_client_info *first = ((const struct program *)left)->first;
    const heapd_client_info *second = ((const struct program *)right)->first;

    if (first->uid != second->uid)
        return first->uid > second->uid ? 1 : -1;
    return strcmp(first->label, second->label);
}

static int heaviest_first(const void *left, const void *right)
{
    uint64_t first = ((const struct program *)left)->usage.charged;
    uint64_t second = ((const struct program *)right)->usage.charged;

    return first != second ? (first < second) - (first > second) : by_program(left, right);
}

static void program_add(struct program *sum, const struct program *program)
{
    sum->clients += program->clients;
    sum->requests += program->requests;
    sum->refusals += program->refusals;
    sum->peak = max_u64(sum->peak, program->peak);
    usage_add(&sum->usage, &program->usage);
}

/* `sums` has room for one program for each client. Returns how many it needed. */
static size_t programs_sum(const heapd_listing *listing, struct program *sums)
{
    size_t count = 0;

    for (size_t i = 0; i < listing->client_count; i++) {
        const heapd_client_info *client = &listing->clients[i];

        sums[i] = (struct program){.first = client,
                                   .clients = !client->ended,
                                   .requests = client->requests,
                                   .refusals = client->refusals,
                                   .usage = client->usage,
                                   .peak = listing->client_peaks[i]};
    }
    qsort(sums, listing->client_count, sizeof(*sums), by_program);
    for (size_t i = 0; i < listing->client_count; i++) {
        if (count && !by_program(&sums[count - 1], &sums[i]))
            program_add(&sums[count - 1], &sums[i]);
        else
            sums[count++] = sums[i];
    }
    qsort(sums, count, sizeof(*sums), heaviest_first);
    if (count <= MAX_PROGRAMS)
        return count;
    sums[MAX_PROGRAMS].first = NULL;
    for (size_t i = MAX_PROGRAMS + 1; i < count; i++)
        program_add(&sums[MAX_PROGRAMS], &sums[i]);
    return MAX_PROGRAMS + 1;
}

static void total_print(FILE *out, const char *name, const char *help, double value)
{
    heading_print(out, "heapd_", name, help);
    fprintf(out, "heapd_%s %.15g\n", name, value);
}

static void metrics_print(struct call *call, const struct overview *overview)
{
    FILE *out = answer_prose(call->answer);
    const heapd_status *status = &overview->status;
    const heapd_listing *listing = overview->listing;
    struct program *sums = call_alloc(call, listing->client_count, sizeof(*sums));

    if (!sums)
        return;
    heading_print(out, "heapd_", "build_info", "The daemon's version.");
    label_print(out, "heapd_build_info{version", status->version);
    fputs("} 1\n", out);
    total_print(out, "uptime_seconds", "Since it started.", (double)status->uptime_ms / 1e3);
    total_print(out, "cpu_seconds_total", "Its processor time.", (double)status->cpu_us / 1e6);
    total_print(out, "requests_total", "Requests of all clients.", (double)status->requests);
    total_print(out, "refusals_total", "Requests that were refused.", (double)status->refusals);
    total_print(out, "cap_bytes", "The most that all users may have.", (double)status->total_cap);
    total_print(out, "clients", "Clients that are connected.",
                (double)overview_connected(overview));
    family_print(out, &users, listing->users, listing->user_count, listing->user_peaks);
    family_print(out, &heaps, listing->heaps, listing->heap_count, listing->heap_peaks);
    family_print(out, &spaces, overview->spaces, overview->space_count, NULL);
    family_print(out, &programs, sums, programs_sum(listing, sums), NULL);
    if (arg_given(call, "--clients"))
        family_print(out, &clients, listing->clients, listing->client_count, listing->client_peaks);
}

static void metrics_command(struct call *call)
{
    struct overview overview;

    if (call->session->json)
        call_misuse(call, "metrics are not JSON; 'usage' has the same figures");
    if (overview_take(call, &overview))
        metrics_print(call, &overview);
}

static const struct command commands[] = {
    {.name = "metrics",
     .arguments = "[--clients]",
     .summary = "Print the accounts in Prometheus's text format",
     .details = "There are series for each user, heap, space and program. A program is one user's\n"
                "clients with one label; all but the 50 heaviest are added up as \"other\".\n\n"
                "  --clients  add series for each client, of which there may be many",
     .example = "metrics > heapd.prom",
     .perform = metrics_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_DAEMON, commands)
