/* The requests for snapshots and validation. A snapshot is fetched a page at a time. */
#include "daemon/inspect.h"

#include "daemon/blocks.h"

#include "daemon/request.h"
#include "daemon/survey.h"

#include <inttypes.h>

/* What a socket's buffer takes in one write. */
enum {
    PAGE_BLOCKS = 4096
};

void snapshot_drop(struct client *client)
{
    survey_free(client->survey);
    client->survey = NULL;
}

static bool refuse_fault(const struct region *region, const struct survey *survey)
{
    if (survey->status == HEAP_BAD_GUARD)
        return refuse_heap_status(region, survey->status, survey->fault.offset);
    return refuse(HEAPD__ERROR__CORRUPT, "heap \"%s\" is damaged at offset %" PRIu64 ": %s",
                  region->kept->name, survey->fault.offset, survey->fault.what);
}

static bool snapshot_answer(struct request *request, const struct region *region,
                            const struct heap_summary *summary)
{
    Heapd__Snapshot answer = HEAPD__SNAPSHOT__INIT;
    Heapd__Bucket buckets[SIZE_CLASSES];
    Heapd__Bucket *bucket_pointers[SIZE_CLASSES];

    for (unsigned i = 0; i < SIZE_CLASSES; i++) {
        heapd__bucket__init(&buckets[i]);
        buckets[i].size = summary->buckets[i].size;
        buckets[i].length = summary->buckets[i].length;
        buckets[i].cap = summary->buckets[i].cap;
        buckets[i].active = summary->buckets[i].active;
        bucket_pointers[i] = &buckets[i];
    }
    answer.reserved = summary->reserved;
    answer.committed = summary->committed;
    answer.resident = kept_file_resident(&region->contents);
    answer.alignment = HEAP_ALIGNMENT;
    answer.header_size = summary->header_size;
    answer.guard_size = summary->guard_size;
    answer.min_block = summary->min_block;
    answer.live_blocks = summary->live_blocks;
    answer.live_bytes = summary->live_bytes;
    answer.requested_bytes = summary->requested_bytes;
    answer.total_allocs = summary->total_allocs;
    answer.total_frees = summary->total_frees;
    answer.block_count = summary->block_count;
    answer.n_buckets = SIZE_CLASSES;
    answer.buckets = bucket_pointers;
    return request_answer(request, HEAPD__REPLY__BODY_SNAPSHOT, &answer.base);
}

/* Starts the survey, unless the request did so before it was postponed. Answers at its end. */
static bool survey_answer(struct request *request, uint32_t heap, bool only_validates,
                          uint64_t capacity)
{
    const struct attachment *attachment = attachment_find(request, heap, ACCESS_READ);
    struct client *client = request->client;

    if (!attachment)
        return false;
    if (!request->was_postponed || !client->survey) {
        snapshot_drop(client);
        client->survey = survey_new(client->user, only_validates, capacity);
    }

    struct survey *survey = client->survey;
    if (!survey || !survey_advance(survey, attachment->region)) {
        snapshot_drop(client);
        return false;
    }
    if (survey->phase != SURVEY_DONE)
        return request_postpone(request);

    bool answered = true;
    if (survey->status != HEAP_OK && survey->status != HEAP_SHORT_BUFFER)
        answered = refuse_fault(attachment->region, survey);
    else if (!only_validates)
        answered = snapshot_answer(request, attachment->region, &survey->summary);
    if (!answered || !survey->blocks.data)
        snapshot_drop(client);
    return answered;
}

bool handle_snapshot(struct request *request, const Heapd__TakeSnapshot *take)
{
    return survey_answer(request, take->heap, false, take->capacity);
}

bool handle_validate(struct request *request, const Heapd__Handle *handle)
{
    return survey_answer(request, handle->heap, true, 0);
}

bool handle_snapshot_page(struct request *request)
{
    struct survey *survey = request->client->survey;
    Heapd__Data answer = HEAPD__DATA__INIT;

    if (!survey || survey->phase != SURVEY_DONE || !survey->blocks.data)
        return refuse(HEAPD__ERROR__NOT_FOUND,
                      "no snapshot is waiting: all of it was fetched, or the daemon has restarted");

    struct buffer *blocks = &survey->blocks;
    answer.data.data = blocks->data + blocks->start;
    answer.data.len = min_u64(buffer_length(blocks), PAGE_BLOCKS * sizeof(struct heap_block_info));
    if (!request_answer(request, HEAPD__REPLY__BODY_DATA, &answer.base))
        return false;
    blocks->start += answer.data.len;
    if (buffer_length(blocks) == 0)
        snapshot_drop(request->client);
    return true;
}
