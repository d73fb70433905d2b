/* The requests for snapshots and validation. A snapshot is fetched a page at a time. */
#include "daemon/requests/table.h"

#include "daemon/model/block.h"
#include "daemon/model/survey.h"

#include <inttypes.h>

/* What a socket's buffer takes in one write. */
enum {
    PAGE_BLOCKS = 4096
};

static bool refuse_fault(const struct hosted_heap *hosted, const struct survey *survey)
{
    if (survey->status == HEAP_BAD_GUARD)
        return refuse_heap_status(hosted, survey->status, survey->fault.offset);
    return refuse(HEAPD__ERROR__CORRUPT, "heap \"%s\" is damaged at offset %" PRIu64 ": %s",
                  hosted->kept->name, survey->fault.offset, survey->fault.what);
}

static void snapshot_describe(Heapd__Snapshot *answer, const struct hosted_heap *hosted,
                              const struct heap_summary *summary)
{
    static Heapd__Bucket buckets[SIZE_CLASSES];
    static Heapd__Bucket *bucket_pointers[SIZE_CLASSES];

    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        heapd__bucket__init(&buckets[i]);
        buckets[i].size = summary->buckets[i].size;
        buckets[i].length = summary->buckets[i].length;
        buckets[i].cap = summary->buckets[i].cap;
        buckets[i].active = summary->buckets[i].active;
        bucket_pointers[i] = &buckets[i];
    }
    answer->reserved = summary->reserved;
    answer->committed = summary->committed;
    answer->resident = kept_file_resident(&hosted->contents);
    answer->alignment = HEAP_ALIGNMENT;
    answer->header_size = summary->header_size;
    answer->guard_size = summary->guard_size;
    answer->min_block = summary->min_block;
    answer->live_blocks = summary->live_blocks;
    answer->live_bytes = summary->live_bytes;
    answer->requested_bytes = summary->requested_bytes;
    answer->total_allocs = summary->total_allocs;
    answer->total_frees = summary->total_frees;
    answer->block_count = summary->block_count;
    answer->n_buckets = SIZE_CLASSES;
    answer->buckets = bucket_pointers;
}

/* Starts the survey, unless the request did so before it was postponed. Answers at its end. */
static bool survey_answer(struct request *request, bool only_validates, uint64_t capacity)
{
    struct hosted_heap *hosted = request->attachment->hosted;
    struct client *client = request->client;

    if (!request->was_postponed || !client->survey) {
        survey_drop(client);
        client->survey = survey_new(client->user, only_validates, capacity);
    }

    struct survey *survey = client->survey;
    if (!survey || !survey_advance(survey, hosted)) {
        survey_drop(client);
        return false;
    }
    request->is_postponed = survey->phase != SURVEY_DONE;
    if (request->is_postponed)
        return true;

    bool is_sound = survey->status == HEAP_OK || survey->status == HEAP_SHORT_BUFFER ||
                    refuse_fault(hosted, survey);
    if (is_sound && !only_validates)
        snapshot_describe(&request->answer.snapshot, hosted, &survey->summary);
    if (!is_sound || !survey->blocks.data)
        survey_drop(client);
    return is_sound;
}

bool handle_snapshot(struct request *request)
{
    return survey_answer(request, false, request->message.snapshot->capacity);
}

bool handle_validate(struct request *request)
{
    return survey_answer(request, true, 0);
}

static void survey_drop_fetched(void *client)
{
    survey_drop(client);
}

bool handle_snapshot_page(struct request *request)
{
    struct survey *survey = request->client->survey;
    ProtobufCBinaryData *page = &request->answer.data.data;

    if (!survey || survey->phase != SURVEY_DONE || !survey->blocks.data)
        return refuse(HEAPD__ERROR__NOT_FOUND,
                      "no snapshot is waiting: all of it was fetched, or the daemon has restarted");

    struct buffer *blocks = &survey->blocks;
    page->data = blocks->data + blocks->start;
    page->len = min_u64(buffer_length(blocks), PAGE_BLOCKS * sizeof(struct heap_block_info));
    blocks->start += page->len;
    if (buffer_length(blocks) == 0)
        after_commit(survey_drop_fetched, request->client);
    return true;
}
