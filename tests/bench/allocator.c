#include "tests/bench/allocator.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_ENTRANTS = 4
};

heapd_heap *trial_heap;

static void *heap_allocate(size_t size)
{
    return heapd_malloc(trial_heap, size);
}

static void *heap_allocate_aligned(size_t alignment, size_t size)
{
    return heapd_aligned_alloc(trial_heap, alignment, size);
}

static void *heap_reallocate(void *block, size_t size)
{
    return heapd_realloc(trial_heap, block, size);
}

static void heap_release(void *block)
{
    MUST(heapd_free(trial_heap, block) == 0);
}

static size_t heap_size_of(void *block)
{
    return heapd_block_size(trial_heap, block);
}

const struct allocator_calls heapd_calls = {"heapd",         heap_allocate, heap_allocate_aligned,
                                            heap_reallocate, heap_release,  heap_size_of};
const struct allocator_calls glibc_calls = {"glibc", malloc, memalign,
                                            realloc, free,   malloc_usable_size};

static void *mimalloc_function(const char *name)
{
    void *library = dlopen(MIMALLOC_PATH, RTLD_NOW | RTLD_LOCAL);
    void *function = library ? dlsym(library, name) : NULL;

    MUST(function && dlsym(RTLD_DEFAULT, "malloc") != dlsym(library, "malloc"));
    return function;
}

const struct allocator_calls *mimalloc_calls(void)
{
    static struct allocator_calls calls;

    if (!calls.name)
        calls = (struct allocator_calls){"mimalloc, private",
                                         mimalloc_function("mi_malloc"),
                                         mimalloc_function("mi_memalign"),
                                         mimalloc_function("mi_realloc"),
                                         mimalloc_function("mi_free"),
                                         mimalloc_function("mi_usable_size")};
    return &calls;
}

static double trial_cpu_time(const struct trial *trial)
{
    return measure_cpu_time(getpid()) + (trial->client ? measure_cpu_time(trial->daemon->pid) : 0);
}

void trial_start_memory(struct trial *trial)
{
    trial->start_bytes = (double)process_memory(getpid(), "VmRSS");
}

void trial_start_time(struct trial *trial)
{
    trial->start_seconds = trial_cpu_time(trial);
}

void trial_stop(struct trial *trial, uint64_t steps)
{
    trial->outcome.seconds = (trial_cpu_time(trial) - trial->start_seconds) / (double)steps;
    trial->outcome.bytes = (double)process_memory(getpid(), "VmHWM") - trial->start_bytes;
}

static struct outcome entrant_try(const struct entrant *entrant, const struct test_daemon *daemon)
{
    struct trial *trial = process_shared_memory(sizeof(*trial));
    pid_t child = process_fork();

    if (child == 0) {
        *trial = (struct trial){.daemon = daemon,
                                .calls = entrant->calls,
                                .client = entrant->calls == &heapd_calls ? client_new() : NULL};
        entrant->work(trial, entrant->subject);
        heapd_disconnect(trial->client);
        _exit(0);
    }
    MUST(process_wait(child) == 0);

    struct outcome outcome = trial->outcome;
    munmap(trial, sizeof(*trial));
    return outcome;
}

void trials_hold(const struct test_daemon *daemon, struct entrant *entrants, size_t count,
                 size_t rounds)
{
    double seconds[MAX_ENTRANTS][ROUNDS];
    double bytes[MAX_ENTRANTS][ROUNDS];

    MUST(count <= MAX_ENTRANTS && rounds <= ROUNDS);
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            struct outcome outcome = entrant_try(&entrants[i], daemon);

            seconds[i][round] = outcome.seconds;
            bytes[i][round] = outcome.bytes;
        }
    }
    for (size_t i = 0; i < count; i++)
        entrants[i].outcome =
            (struct outcome){measure_median(seconds[i], rounds), measure_median(bytes[i], rounds)};
}

struct figure outcome_figure(struct outcome outcome)
{
    static char notes[2][32];
    static unsigned turn;
    char *note = notes[turn++ % 2];

    snprintf(note, sizeof(notes[0]), "%.1f MiB", outcome.bytes / (double)MIB(1));
    return (struct figure){outcome.seconds, SECONDS, note};
}

void report_outcomes(const char *work, const struct entrant *ours, const char *rival,
                     const struct entrant *theirs, struct target target)
{
    report_ratio(work, outcome_figure(ours->outcome), rival, outcome_figure(theirs->outcome),
                 target);
}
