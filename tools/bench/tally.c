/* Counts latencies in a log-linear histogram, and reports it. */
#include "tools/bench/tally.h"

#include <heapd.h>

enum {
    BINS_PER_POWER = 1 << TALLY_PRECISION
};

static size_t bin_of(uint64_t value)
{
    unsigned shift = (unsigned)(63 - __builtin_clzll(value | BINS_PER_POWER)) - TALLY_PRECISION;

    return (size_t)shift * BINS_PER_POWER + (size_t)(value >> shift);
}

/* The greatest value in a bin. */
static uint64_t bin_top(size_t bin)
{
    size_t shift = bin < BINS_PER_POWER ? 0 : bin / BINS_PER_POWER - 1;

    return ((uint64_t)(bin - shift * BINS_PER_POWER + 1) << shift) - 1;
}

void tally_latency(struct tally *tally, uint64_t latency_ns)
{
    tally->bins[bin_of(latency_ns)]++;
    if (latency_ns > tally->max_ns)
        tally->max_ns = latency_ns;
}

static uint64_t sum_of(const uint64_t *counts, size_t length)
{
    uint64_t sum = 0;

    while (length--)
        sum += counts[length];
    return sum;
}

void tally_merge(struct tally *sum, const struct tally *tally)
{
    sum->ops += tally->ops;
    sum->damaged += tally->damaged;
    sum->unsent += tally->unsent;
    if (tally->max_ns > sum->max_ns)
        sum->max_ns = tally->max_ns;
    for (size_t i = 0; i < TALLY_ERRORS; i++)
        sum->refusals[i] += tally->refusals[i];
    for (size_t i = 0; i < TALLY_BINS; i++)
        sum->bins[i] += tally->bins[i];
}

uint64_t tally_errors(const struct tally *tally)
{
    return tally->damaged + sum_of(tally->refusals, TALLY_ERRORS);
}

uint64_t tally_percentile(const struct tally *tally, double part)
{
    double wanted = part * (double)sum_of(tally->bins, TALLY_BINS);
    uint64_t seen = 0;

    for (size_t bin = 0; bin_top(bin) < tally->max_ns; bin++) {
        seen += tally->bins[bin];
        if ((double)seen >= wanted)
            return bin_top(bin);
    }
    return tally->max_ns;
}

void tally_answer_refusals(struct answer *answer, const struct tally *tally)
{
    answer_table(answer, "refusals");
    for (int error = 0; error < TALLY_ERRORS; error++) {
        if (tally->refusals[error]) {
            answer_row(answer);
            answer_text(answer, "error", heapd_error_name(-error));
            answer_number(answer, "count", tally->refusals[error]);
        }
    }
    answer_table_end(answer);
}

/* One row for each power of two, from the first latency to the last. */
void tally_answer_histogram(struct answer *answer, const struct tally *tally)
{
    static const char bar[] = "########################################";
    const uint64_t total = sum_of(tally->bins, TALLY_BINS);
    uint64_t seen = 0;
    size_t first = 0;

    answer_table(answer, "latencies");
    for (uint64_t below = 1; seen < total; below *= 2) {
        uint64_t count = sum_of(tally->bins + first, bin_of(below) - first);

        first = bin_of(below);
        seen += count;
        if (!seen)
            continue;
        answer_row(answer);
        answer_duration(answer, "below_ns", below);
        answer_number(answer, "count", count);
        if (!answer_is_json(answer))
            answer_text(answer, "share", bar + (sizeof(bar) - 1) * (total - count) / total);
    }
    answer_table_end(answer);
}
