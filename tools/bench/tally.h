/* What a load test has counted: operations, refusals by kind, and latencies. */
#pragma once

#include <stdint.h>

#include "tools/cli/answer.h"

enum {
    /* Latencies are binned by power of two and then by their next 7 bits: to within 1%. */
    TALLY_PRECISION = 7,
    TALLY_BINS = (64 - TALLY_PRECISION + 1) << TALLY_PRECISION,
    TALLY_ERRORS = 64,
};

struct tally {
    uint64_t ops;     /* that succeeded */
    uint64_t damaged; /* blocks, pages or answers that were not as they should be */
    uint64_t unsent;  /* requests that were due, and still waiting at the end */
    uint64_t refusals[TALLY_ERRORS];
    uint64_t max_ns;
    uint64_t bins[TALLY_BINS];
};

/* `error` is a HEAPD_E_*, or 0 for a success. */
static inline void tally_outcome(struct tally *tally, int error)
{
    if (error)
        tally->refusals[(unsigned)-error % TALLY_ERRORS]++;
    else
        tally->ops++;
}

void tally_latency(struct tally *tally, uint64_t latency_ns);
void tally_merge(struct tally *sum, const struct tally *tally);
/* Refusals and damage. */
uint64_t tally_errors(const struct tally *tally);
/* No less than the latency that `part` of the requests stayed within, and within 1% of it. */
uint64_t tally_percentile(const struct tally *tally, double part);

void tally_answer_refusals(struct answer *answer, const struct tally *tally);
void tally_answer_histogram(struct answer *answer, const struct tally *tally);
