/* A survey validates a heap, and lists its blocks in address order.
 *
 * In a large heap that has seen much churn, both mean a cache miss at every step, and would stall
 * the loop. So a survey works on a copy, which takes only a sequential pass to make, and a large
 * one does so on another thread. That thread touches nothing but its survey.
 *
 * Even the copy of a very large heap is made in slices. It shows the heap as it was at the start,
 * because a record that is about to change is copied first. */
#pragma once

#include "daemon/model/hosted_heap.h"
#include "heap/inspect.h"

#include <uv.h>

struct survey {
    struct user *user;

    bool only_validates;
    uint64_t capacity;
    enum {
        SURVEY_PREPARING,
        SURVEY_COPYING,
        SURVEY_RUNNING,
        SURVEY_DONE
    } phase;
    bool is_abandoned;

    /* The results. */
    heap_status status;
    struct heap_fault fault;
    struct heap_summary summary;
    struct buffer blocks; /* of struct heap_block_info; empty if they did not fit */

    /* The copy. */
    struct heap heap;
    struct hosted_heap *hosted;
    LIST_ENTRY(survey) of_heap; /* while it is copying */
    bool is_sliced;
    bool *copied; /* by group of records */
    uint32_t next_group, word_count;
    uint64_t entries;
    struct payer *payers; /* by owner_id */
    size_t payer_count;
    uint64_t *words;
    uint64_t leased_allocs, span_splits;
    unsigned char *memory;
    size_t memory_size, prepared;
    struct charge charges;
    uv_work_t work;
};

/* Lists the blocks if there are at most `capacity`. NULL after a refusal. */
struct survey *survey_new(struct user *user, bool only_validates, uint64_t capacity);
/* Call it until the survey is done, letting the loop run in between. False after a refusal. */
bool survey_advance(struct survey *survey, struct hosted_heap *hosted);
/* Ends the client's survey, if it has one. One that is running goes when it has finished. */
void survey_drop(struct client *client);
