/* heapd and the private allocators behind one set of calls, and trials of them in fresh processes.
 */
#pragma once

#include "tests/bench/bench.h"

struct allocator_calls {
    const char *name;
    void *(*allocate)(size_t size);
    void *(*allocate_aligned)(size_t alignment, size_t size);
    void *(*reallocate)(void *block, size_t size);
    void (*release)(void *block);
    size_t (*size_of)(void *block);
};

extern const struct allocator_calls heapd_calls, glibc_calls;
/* Loads it beside the C library's malloc, not in its place. */
const struct allocator_calls *mimalloc_calls(void);

/* The heap that heapd_calls allocates from. */
extern heapd_heap *trial_heap;

struct outcome {
    double seconds; /* for one step; in a trial it is CPU time, the daemon's included */
    double bytes;   /* by which the process's resident memory grew, at its peak */
};

struct trial {
    const struct test_daemon *daemon;
    const struct allocator_calls *calls;
    heapd_client *client; /* NULL for a rival */
    struct outcome outcome;
    double start_seconds, start_bytes;
};

/* Runs in a new process. It opens trial_heap if it has a client, and calls the three below. */
typedef void trial_fn(struct trial *trial, const void *subject);

void trial_start_memory(struct trial *trial);
void trial_start_time(struct trial *trial);
void trial_stop(struct trial *trial, uint64_t steps);

struct entrant {
    const struct allocator_calls *calls;
    trial_fn *work;
    const void *subject;
    struct outcome outcome; /* the medians */
};

/* Gives the entrants turns, for up to ROUNDS rounds. */
void trials_hold(const struct test_daemon *daemon, struct entrant *entrants, size_t count,
                 size_t rounds);
/* A time, with the peak of memory beside it. The note lasts for two calls. */
struct figure outcome_figure(struct outcome outcome);
void report_outcomes(const char *work, const struct entrant *ours, const char *rival,
                     const struct entrant *theirs, struct target target);
