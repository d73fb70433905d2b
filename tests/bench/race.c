/* The allocator race: libheapd, Boost.Interprocess and mimalloc on the same workloads.
 *
 * Each allocator has a team of workers, which keep their blocks from round to round. The teams take
 * turns, and a figure is the wall time for one allocate and one free, all workers together. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/bench/allocator.h"
#include "tests/bench/workload.h"

enum {
    MAX_WORKERS = 8,
    PATIENCE_SECONDS = 60
};

static const double round_seconds = 0.05;

struct formation {
    const char *name;
    unsigned processes, threads;
};

static const struct formation formations[] = {
    {"1 process", 1, 1}, {"2 processes", 2, 1}, {"8 processes", 8, 1}, {"2 threads", 1, 2}};

/* How many times as fast as Boost heapd must be, in each formation; 0 for no target. */
static const struct event {
    struct workload workload;
    double targets[COUNT_OF(formations)];
} events[] = {
    {{"pair", PAIR, 1, 64, 64, false}, {8, 20, 20, 20}},
    {{"churn", REPLACE, 4096, 16, KIB(16), true}, {20, 20, 20, 20}},
    {{"many", REPLACE, 200000, 16, 256, false}, {8, 20, 20, 20}},
    {{"burst", BURST, 30000, 16, 256, false}, {6, 20, 20, 20}},
    {{"large, log-uniform", REPLACE, 100, KIB(16), MIB(1), true}, {2, 2, 2, 0}},
    /* A hundred of these would now and then pass a client's 64 MiB. */
    {{"large, uniform", REPLACE, 90, KIB(16), MIB(1), false}, {2, 2, 2, 0}},
    {{"large, 80% of the quota", REPLACE, 200, KIB(16), KIB(508), false}, {2, 2, 2, 0}},
    {{"handoff", HANDOFF, 2 * PARCEL *PARCELS, 64, 64, false}, {0, 3, 3, 0}},
};

/* Lives in shared memory. */
struct team {
    const struct workload *workload;
    const struct formation *formation;
    enum allocator allocator;
    struct boost_segment *segment;
    size_t segment_size;
    pid_t processes[MAX_WORKERS];
    size_t start_bytes[MAX_WORKERS]; /* resident before each had any blocks */
    sem_t done;
    _Alignas(64) atomic_bool stop;
    struct seat {
        _Alignas(64) struct worker worker;
        struct team *team;
        sem_t go;
        uint64_t freed;
    } seats[MAX_WORKERS];
    struct conveyor conveyors[MAX_WORKERS / 2];
};

static unsigned team_size(const struct team *team)
{
    return team->formation->processes * team->formation->threads;
}

static _Noreturn void *seat_serve(void *argument)
{
    struct seat *seat = argument;

    MUST(sem_wait(&seat->go) == 0);
    worker_prepare(&seat->worker);
    for (;;) {
        MUST(sem_post(&seat->team->done) == 0);
        MUST(sem_wait(&seat->go) == 0);
        seat->freed = worker_run(&seat->worker, &seat->team->stop);
    }
}

/* Threads share their process's client, so they split its live blocks too. */
static _Noreturn void process_serve(struct team *team, unsigned process)
{
    unsigned threads = team->formation->threads;
    struct worker worker = {.workload = team->workload,
                            .allocator = team->allocator,
                            .segment = team->segment,
                            .block_count = team->workload->blocks / threads};

    if (team->allocator == HEAPD) {
        worker.client = client_new();
        worker.heap = must_open(worker.client, "race", 0);
    }
    /* Boost wanders over its whole segment: spare it the page faults of a young process. */
    if (team->allocator == BOOST)
        MUST(madvise(boost_segment_base(team->segment), team->segment_size, MADV_POPULATE_WRITE) ==
             0);
    team->start_bytes[process] = process_memory(getpid(), "VmRSS");
    for (unsigned index = process * threads; index < (process + 1) * threads; index++) {
        pthread_t thread;

        worker.random = index + 1;
        worker.conveyor = &team->conveyors[index / 2];
        worker.receives = index % 2;
        team->seats[index].worker = worker;
        MUST(pthread_create(&thread, NULL, seat_serve, &team->seats[index]) == 0);
    }
    for (;;)
        pause();
}

/* Gives up on a worker that has died, rather than hang. */
static void team_await_one(struct team *team)
{
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};

    MUST(sem_timedwait(&team->done, &deadline) == 0);
}

static double team_round(struct team *team)
{
    uint64_t freed = 0;
    double start = measure_now();

    team->stop = false;
    for (unsigned i = 0; i < team_size(team); i++)
        MUST(sem_post(&team->seats[i].go) == 0);
    measure_sleep(round_seconds);
    team->stop = true;
    for (unsigned i = 0; i < team_size(team); i++)
        team_await_one(team);
    double elapsed = measure_now() - start;

    for (unsigned i = 0; i < team_size(team); i++)
        freed += team->seats[i].freed;
    return elapsed / (double)freed;
}

/* Half as much again as the live blocks need, so that Boost never has to search hard. */
static size_t segment_size(const struct workload *workload, const struct formation *formation)
{
    size_t mean = (workload->min_size + workload->max_size) / 2 + 32;

    return (mean * workload->blocks * formation->processes * 3 / 2 / MIB(1) + 16) * MIB(1);
}

static struct team *team_new(const struct workload *workload, const struct formation *formation,
                             enum allocator allocator)
{
    struct team *team = process_shared_memory(sizeof *team);

    team->workload = workload;
    team->formation = formation;
    team->allocator = allocator;
    if (allocator == BOOST) {
        team->segment_size = segment_size(workload, formation);
        team->segment = boost_segment_new(team->segment_size);
    }
    MUST(sem_init(&team->done, true, 0) == 0);
    for (unsigned i = 0; i < team_size(team); i++) {
        team->seats[i].team = team;
        MUST(sem_init(&team->seats[i].go, true, 0) == 0);
    }
    for (unsigned i = 0; i < formation->processes; i++) {
        pid_t child = process_fork();

        if (child == 0)
            process_serve(team, i);
        team->processes[i] = child;
    }
    /* One at a time, which is much quicker behind Boost's lock. */
    for (unsigned i = 0; i < team_size(team); i++) {
        MUST(sem_post(&team->seats[i].go) == 0);
        team_await_one(team);
    }
    return team;
}

/* Boost's segment is resident from the start. */
static double team_peak_bytes(const struct team *team)
{
    size_t bytes = team->segment_size;

    for (unsigned i = 0; i < team->formation->processes; i++)
        bytes += room_under(process_memory(team->processes[i], "VmHWM"), team->start_bytes[i]);
    return (double)bytes;
}

static void team_free(struct team *team)
{
    for (unsigned i = 0; i < team->formation->processes; i++)
        process_kill(team->processes[i]);
    boost_segment_free(team->segment);
    munmap(team, sizeof *team);
}

/* Fills `medians` for the first `count` allocators. The first round only warms up. */
static void heat_run(const struct workload *workload, const struct formation *formation,
                     enum allocator count, struct outcome medians[ALLOCATORS])
{
    struct team *teams[ALLOCATORS] = {0};
    double samples[ALLOCATORS][1 + ROUNDS];
    struct test_daemon *daemon = bench_daemon_start(NULL);

    for (enum allocator i = 0; i < count; i++)
        teams[i] = team_new(workload, formation, i);
    for (size_t round = 0; round <= ROUNDS; round++)
        for (enum allocator i = 0; i < count; i++)
            samples[i][round] = team_round(teams[i]);
    for (enum allocator i = 0; i < count; i++) {
        medians[i] =
            (struct outcome){measure_median(samples[i] + 1, ROUNDS), team_peak_bytes(teams[i])};
        team_free(teams[i]);
    }
    test_daemon_free(daemon);
}

static void event_run(const struct event *event)
{
    const struct workload *workload = &event->workload;
    bool handoff = workload->pattern == HANDOFF;

    for (size_t i = handoff ? 1 : 0; i < COUNT_OF(formations); i++) {
        const struct formation *formation = &formations[i];
        const char *work = label("%s; %s", workload->name, formation->name);
        /* mimalloc's blocks cannot leave their process. */
        bool with_mimalloc = !handoff || formation->processes == 1;
        bool judged_by_mimalloc = i == 0 && workload->max_size < MIB(1);
        struct outcome medians[ALLOCATORS];

        heat_run(workload, formation, with_mimalloc ? ALLOCATORS : MIMALLOC, medians);
        report_ratio(work, outcome_figure(medians[HEAPD]), "Boost.Interprocess",
                     outcome_figure(medians[BOOST]), AT_LEAST(event->targets[i]));
        if (with_mimalloc)
            report_ratio(work, outcome_figure(medians[HEAPD]), "mimalloc, private",
                         outcome_figure(medians[MIMALLOC]),
                         judged_by_mimalloc ? AT_MOST(2.5) : FOR_SCALE);
    }
}

BENCH_GROUP(10, race, JUDGED, "Allocators: one allocate and one free, all workers together")
{
    workload_load_mimalloc();
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (bench_wants(events[i].workload.name))
            event_run(&events[i]);
}
