/* Copying a heap for a survey, and running the survey. */
#include "daemon/model/survey.h"

#include "daemon/model/hold.h"
#include "daemon/model/lease/free_queue.h"
#include "daemon/model/lease/slot.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    /* At worst, inspecting so many takes a few milliseconds. */
    MAX_RECORDS_IN_LOOP = 20000,
    MAX_BLOCKS_IN_LOOP = 100000,
    /* So does copying this much. Checking guards is slower by the factor. */
    MAX_COPY_AT_ONCE = 96 << 20,
    GUARD_FACTOR = 16,
    PREPARE_STEP = 2 << 20,
    GROUP_RECORDS = 64
};

struct payer {
    uint32_t client;
    bool has_orphans;
};

/* In the copy, a live block's first_hold is its number of holders, and a piece's is the index of
 * its first word. A freed block is in no list, so its `previous` can name one of its holders. */
static void describe(void *context, const struct block *block, struct heap_block_info *info)
{
    const struct survey *survey = context;
    const struct payer *payer =
        &survey->payers[block->flags & BLOCK_FREED ? block->previous : block->owner];

    info->owner = payer->client;
    if (block->state == BLOCK_LIVE) {
        info->holders = (uint16_t)min_u64(block->first_hold, UINT16_MAX);
        if (payer->has_orphans && (block->flags & (BLOCK_FLAGS & ~BLOCK_READ_ONLY)) == BLOCK_SHARED)
            info->flags |= BLOCK_ORPHAN;
    } else {
        piece_describe(block, survey->words + block->first_hold, info->offset, info);
    }
}

static void survey_inspect(uv_work_t *work)
{
    struct survey *survey = CONTAINER_OF(work, struct survey, work);
    struct heap_witness witness = {describe, survey, survey->leased_allocs, survey->span_splits};
    const struct buffer *blocks = &survey->blocks;

    if (survey->is_sliced)
        heap_rebuild(&survey->heap);
    survey->status =
        survey->only_validates
            ? heap_validate(&survey->heap, &survey->fault)
            : heap_snapshot(&survey->heap, &witness, &survey->summary,
                            (struct heap_block_info *)blocks->data,
                            blocks->capacity / sizeof(struct heap_block_info), &survey->fault);
    sparse_free(survey->memory, survey->memory_size);
    survey->memory = NULL;
}

static void survey_charge(struct survey *survey)
{
    user_spend(survey->user, &survey->charges,
               (survey->memory ? survey->memory_size : 0) + survey->blocks.capacity);
}

static void survey_free(struct survey *survey)
{
    CHARGES_END(survey->charges);
    sparse_free_soon(survey->memory, survey->memory_size);
    sparse_free_soon(survey->blocks.data, survey->blocks.capacity);
    free(survey);
}

static void survey_stop_copying(struct survey *survey)
{
    LIST_REMOVE(survey, of_heap);
    if (LIST_EMPTY(&survey->hosted->surveys))
        survey->hosted->heap.host.before_change = NULL;
    survey->phase = SURVEY_PREPARING;
}

void survey_drop(struct client *client)
{
    if (client->survey && client->survey->phase == SURVEY_COPYING)
        survey_stop_copying(client->survey);
    if (client->survey && client->survey->phase == SURVEY_RUNNING)
        client->survey->is_abandoned = true;
    else if (client->survey)
        survey_free(client->survey);
    client->survey = NULL;
}

static void survey_finish(uv_work_t *work, int status)
{
    struct survey *survey = CONTAINER_OF(work, struct survey, work);

    (void)status;
    survey->phase = SURVEY_DONE;
    survey_charge(survey);
    if (survey->is_abandoned)
        survey_free(survey);
}

static void survey_copy_owners(struct survey *survey, const struct hosted_heap *hosted)
{
    const struct attachment *attachment;

    survey->leased_allocs = hosted->kept->leased_allocs;
    attachments_for_each (attachment, hosted, of_heap) {
        if (!survey->is_sliced)
            survey->heap.host.owners[attachment_id(attachment)] = *attachment_owner(attachment);
        survey->payers[attachment_id(attachment)] =
            (struct payer){attachment_client_id(attachment), attachment_has_orphans(attachment)};
        if (attachment->lease)
            survey->leased_allocs += lease_count_allocs(attachment->lease);
    }
}

static uint64_t span_count_entries(const struct block *span, const uint64_t *words)
{
    struct heap_block_info info;
    uint64_t count = 0;

    for (uint64_t offset = block_offset(span); offset < block_end(span); offset += info.size) {
        piece_describe(span, words, offset, &info);
        count++;
    }
    return count;
}

static void survey_copy_record(struct survey *survey, block_id id)
{
    struct block *block = heap_clone_record(&survey->heap, &survey->hosted->heap, id);

    if (survey->only_validates || block->state == BLOCK_SPARE)
        return;
    survey->entries += block->state == BLOCK_RUN && !block_is_span(block) ? piece_slots(block) : 1;
    if (block->flags & BLOCK_FREED) {
        owner_id holder = holds_first_holder(block);

        /* In a sliced copy, the holder may be newer than the list of payers. */
        block->previous = holder < survey->payer_count ? holder : 0;
    }
    if (block->first_hold)
        block->first_hold = holds_count(block);
    if (block->state != BLOCK_RUN)
        return;

    const _Atomic uint64_t *first = piece_words(survey->hosted, block);
    block->first_hold = survey->word_count;
    for (uint32_t i = 0, count = piece_word_count(block); i < count; i++)
        survey->words[survey->word_count++] = atomic_load_explicit(&first[i], memory_order_relaxed);
    if (block_is_span(block))
        survey->span_splits += span_count_entries(block, survey->words + block->first_hold) - 1;
}

/* False if the copy has no such group. */
static bool survey_copy_group(struct survey *survey, uint32_t group)
{
    uint64_t first = (uint64_t)group * GROUP_RECORDS;
    uint64_t end = min_u64(first + GROUP_RECORDS, survey->heap.header->records);

    if (first >= end)
        return false;
    for (uint64_t id = max_u64(first, 1); id < end && !survey->copied[group]; id++)
        survey_copy_record(survey, (block_id)id);
    survey->copied[group] = true;
    return true;
}

static void surveys_copy_first(void *context, block_id id)
{
    struct survey *survey;

    LIST_FOREACH (survey, &((struct hosted_heap *)context)->surveys, of_heap)
        survey_copy_group(survey, id / GROUP_RECORDS);
}

/*     the heap's records | words | owners | payers | which groups are copied */
struct copy_layout {
    size_t words, owners, payers, copied, size;
};

static struct copy_layout copy_layout_of(const struct hosted_heap *hosted)
{
    size_t owners = state.header->used_rows[TABLE_ATTACHMENTS] + (size_t)1;
    struct copy_layout layout = {.words = heap_clone_size(&hosted->heap)};
    const struct attachment *attachment;

    layout.owners = layout.words;
    LIST_FOREACH (attachment, &hosted->attachments, of_heap)
        if (attachment->lease)
            layout.owners += lease_most_words(attachment->lease) * sizeof(uint64_t);
    layout.payers = layout.owners + owners * sizeof(struct heap_owner);
    layout.copied = layout.payers + owners * sizeof(struct payer);
    layout.size = layout.copied + hosted->heap.header->records / GROUP_RECORDS + 1;
    return layout;
}

static void *memory_new(const struct survey *survey, size_t size)
{
    void *memory = user_may_spend(survey->user, size) ? sparse_new(size) : NULL;

    if (memory)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

/* With room to spare, since the heap may grow before the copy is made. */
static bool survey_reserve(struct survey *survey, size_t size)
{
    if (size <= survey->memory_size)
        return true;
    sparse_free_soon(survey->memory, survey->memory_size);
    survey->memory_size = size + size / 4;
    survey->memory = memory_new(survey, survey->memory_size);
    survey->prepared = 0;
    survey_charge(survey);
    return survey->memory;
}

/* Faulting fresh memory in takes longer than the copy does, and can be done in slices. */
static bool survey_prepare(struct survey *survey, size_t size)
{
    slice_begin();
    for (; survey->prepared < size; survey->prepared += PREPARE_STEP) {
        if (slice_is_over())
            return false;
        madvise(survey->memory + survey->prepared, min_u64(size - survey->prepared, PREPARE_STEP),
                MADV_POPULATE_WRITE);
    }
    return true;
}

static void survey_start_copying(struct survey *survey, struct hosted_heap *hosted,
                                 struct copy_layout layout)
{
    survey->is_sliced =
        layout.owners > MAX_COPY_AT_ONCE / (hosted->heap.header->debug ? GUARD_FACTOR : 1);
    heap_clone(&survey->heap, &hosted->heap, survey->memory, !survey->is_sliced);
    survey->words = (uint64_t *)(survey->memory + layout.words);
    survey->heap.host.owners = (struct heap_owner *)(survey->memory + layout.owners);
    survey->payers = (struct payer *)(survey->memory + layout.payers);
    survey->payer_count = (layout.copied - layout.payers) / sizeof(struct payer);
    survey->copied = (bool *)(survey->memory + layout.copied);
    survey_copy_owners(survey, hosted);

    survey->phase = SURVEY_COPYING;
    survey->hosted = hosted;
    LIST_INSERT_HEAD(&hosted->surveys, survey, of_heap);
    hosted->heap.host.before_change = surveys_copy_first;
}

static bool survey_launch(struct survey *survey)
{
    uint64_t count = survey->entries + survey->span_splits;
    const struct heap_header *header = survey->heap.header;

    if (count > 0 && count <= survey->capacity) {
        size_t size = count * sizeof(struct heap_block_info);
        unsigned char *blocks = memory_new(survey, size);

        if (!blocks)
            return false;
        survey->blocks = (struct buffer){blocks, 0, size, size};
        survey_charge(survey);
    }
    survey->phase = SURVEY_RUNNING;
    if (header->records > MAX_RECORDS_IN_LOOP || count > MAX_BLOCKS_IN_LOOP) {
        uv_queue_work(uv_default_loop(), &survey->work, survey_inspect, survey_finish);
    } else {
        survey_inspect(&survey->work);
        survey_finish(&survey->work, 0);
    }
    return true;
}

bool survey_advance(struct survey *survey, struct hosted_heap *hosted)
{
    if (survey->phase == SURVEY_PREPARING && leases_drain_heap(hosted)) {
        struct copy_layout layout = copy_layout_of(hosted);

        if (!survey_reserve(survey, layout.size))
            return false;
        if (survey_prepare(survey, layout.owners))
            survey_start_copying(survey, hosted, layout);
    }
    if (survey->phase != SURVEY_COPYING)
        return true;
    while (survey_copy_group(survey, survey->next_group++))
        if (survey->is_sliced && slice_is_over())
            return true;
    survey_stop_copying(survey);
    return survey_launch(survey);
}

struct survey *survey_new(struct user *user, bool only_validates, uint64_t capacity)
{
    struct survey *survey = malloc(sizeof(*survey));

    if (survey)
        *survey =
            (struct survey){.user = user, .only_validates = only_validates, .capacity = capacity};
    else
        refuse_errno("start a survey");
    return survey;
}
