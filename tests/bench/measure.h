/* What every benchmark needs: clocks, medians, seeded numbers and shared memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "tests/support/process.h"
#include "tests/support/support.h"

/* Each figure is the median of this many rounds, and rivals take turns within a round. */
enum {
    ROUNDS = 5
};

/* Ends the run if a call failed: a figure for work that was refused would be a lie. */
#define MUST(condition) ((condition) ? (void)0 : measure_fail(#condition, __FILE__, __LINE__))
_Noreturn void measure_fail(const char *condition, const char *file, int line);

/* Keeps the compiler from dropping the work that made `value`. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

/* Times are in seconds. */
double measure_now(void);
void measure_sleep(double seconds);
double measure_cpu_time(pid_t pid);

/* Sorts `samples`. */
double measure_median(double *samples, size_t count);

/* Runs the statements once, and gives the time that they took. */
#define TIME_ONCE(...)                                                                             \
    ({                                                                                             \
        double once_start = measure_now();                                                         \
        __VA_ARGS__;                                                                               \
        measure_now() - once_start;                                                                \
    })

/* The time of one run, out of enough to fill some milliseconds. `repeat` counts the runs. */
#define TIME_EACH(...)                                                                             \
    ({                                                                                             \
        double each_total = 0;                                                                     \
        size_t each_count = 1;                                                                     \
        for (;; each_count *= 4) {                                                                 \
            each_total = TIME_ONCE(                                                                \
                for (size_t repeat = 0; repeat < each_count; repeat++) { __VA_ARGS__; });          \
            if (each_total > 3e-3)                                                                 \
                break;                                                                             \
        }                                                                                          \
        each_total / (double)each_count;                                                           \
    })

#define MEDIAN_OF(sample)                                                                          \
    ({                                                                                             \
        double median_samples[ROUNDS];                                                             \
        for (size_t round = 0; round < ROUNDS; round++)                                            \
            median_samples[round] = (sample);                                                      \
        measure_median(median_samples, ROUNDS);                                                    \
    })

struct duel {
    double ours, theirs;
};

/* The medians of two kinds of sample, taken in turn. */
#define DUEL(our_sample, their_sample)                                                             \
    ({                                                                                             \
        double duel_samples[2][ROUNDS];                                                            \
        for (size_t round = 0; round < ROUNDS; round++) {                                          \
            duel_samples[0][round] = (our_sample);                                                 \
            duel_samples[1][round] = (their_sample);                                               \
        }                                                                                          \
        (struct duel){measure_median(duel_samples[0], ROUNDS),                                     \
                      measure_median(duel_samples[1], ROUNDS)};                                    \
    })

/* Knuth's MMIX generator: a multiply and an add, so that it adds next to nothing to a figure. */
static inline uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state;
}

static inline uint32_t random_below(uint64_t *state, uint32_t bound)
{
    return (uint32_t)((random_next(state) >> 32) * bound >> 32);
}

/* In [low, high), with each doubling equally likely. */
uint32_t random_log_uniform(uint64_t *state, uint32_t low, uint32_t high);
