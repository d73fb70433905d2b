/* Polling must cost nothing where it cannot pay: at a low rate, and on a single core. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"

/* The target is "no slower", and two runs of the same code differ by about this much. */
#define NO_SLOWER AT_MOST(1.05)

static void report_sixty_calls_a_second(void)
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "calm", 0);
    double daemon_before = measure_cpu_time(daemon->pid);
    double client_before = measure_cpu_time(getpid());
    double elapsed = TIME_ONCE(for (int call = 0; call < 120; call++) {
        bench_fill(heap, 1, true);
        measure_sleep(1.0 / 60);
    });

    report_limit("the daemon, at 60 calls a second",
                 FIGURE((measure_cpu_time(daemon->pid) - daemon_before) / elapsed, CPU_SHARE),
                 0.01);
    report_figure("the client that makes them",
                  FIGURE((measure_cpu_time(getpid()) - client_before) / elapsed, CPU_SHARE));
    heapd_disconnect(client);
    test_daemon_free(daemon);
}

/* A daemon, and whether its clients poll. */
struct side {
    struct test_daemon *daemon;
    bool polls;
};

static void side_use(const struct side *side)
{
    bench_daemon_use(side->daemon);
    MUST((side->polls ? unsetenv("HEAPD_POLL_US") : setenv("HEAPD_POLL_US", "0", true)) == 0);
}

static double load_time(const struct side *side, const struct load *load)
{
    side_use(side);
    return 1 / bench_load(side->daemon, load).per_second;
}

static double call_time(const struct side *side)
{
    enum {
        CALLS = 10000
    };

    side_use(side);
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "calls", 0);
    double elapsed = TIME_ONCE(bench_fill(heap, CALLS, true));

    heapd_disconnect(client);
    return elapsed / CALLS;
}

static void report_one_core(void)
{
    static const struct {
        const char *work;
        struct load load;
    } rows[] = {
        {"one core: socket, 1 client", {"socket", "heap", "1", "1", "1"}},
        {"one core: socket, 8 clients, pipeline 64", {"socket", "heap", "8", "64", "1"}},
        {"one core: lease", {"lease", "heap", "1", "1", "1"}},
    };
    struct side off = {bench_daemon_start("[daemon]\npoll = 0us\n"), false};
    struct side on = {bench_daemon_start(NULL), true};

    report_duel("one core: a request from the library", "polling off",
                DUEL(call_time(&on), call_time(&off)), NO_SLOWER);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        report_duel(rows[i].work, "polling off",
                    DUEL(load_time(&on, &rows[i].load), load_time(&off, &rows[i].load)), NO_SLOWER);
    side_use(&on);
    test_daemon_free(on.daemon);
    test_daemon_free(off.daemon);
}

BENCH_GROUP(30, polling, JUDGED, "What polling costs")
{
    cpu_set_t all;
    cpu_set_t one;

    report_sixty_calls_a_second();

    /* Daemons and load testers inherit this. */
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    MUST(sched_getaffinity(0, sizeof all, &all) == 0);
    MUST(sched_setaffinity(0, sizeof one, &one) == 0);
    report_one_core();
    MUST(sched_setaffinity(0, sizeof all, &all) == 0);
}
