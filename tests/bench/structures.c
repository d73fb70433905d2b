/* A shared map, beside the same map in a segment of Boost.Interprocess. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/bench/shared_map.h"

typedef double map_work_fn(enum map_home home, const char *name, bool shuffled);

static double time_in_child(map_work_fn *work, enum map_home home, const char *name, bool shuffled)
{
    double *shared = process_shared_memory(sizeof(*shared));
    pid_t child = process_fork();

    if (child == 0) {
        *shared = work(home, name, shuffled);
        _exit(0);
    }
    MUST(process_wait(child) == 0);

    double seconds = *shared;
    munmap(shared, sizeof(*shared));
    return seconds;
}

static void maps_race(heapd_client *watcher, bool shuffled, struct target target)
{
    char *name = text_format("heapd-bench-map-%d", getpid());
    const char *order = shuffled ? "keys in random order" : "keys in order";
    double builds[2][ROUNDS];
    double edits[2][ROUNDS];

    for (size_t round = 0; round < ROUNDS; round++) {
        for (enum map_home home = MAP_IN_HEAPD; home <= MAP_IN_BOOST; home++) {
            builds[home][round] = time_in_child(shared_map_build, home, name, shuffled);
            WAIT_UNTIL(listing_of(watcher)->client_count == 1);
            edits[home][round] = time_in_child(shared_map_edit, home, name, shuffled);
            shared_map_remove(home, name);
            WAIT_UNTIL(listing_of(watcher)->users[0].usage.charged == 0);
        }
    }
    report_duel(label("Build it, %s", order), "Boost.Interprocess",
                (struct duel){measure_median(builds[MAP_IN_HEAPD], ROUNDS),
                              measure_median(builds[MAP_IN_BOOST], ROUNDS)},
                target);
    report_duel(label("Edit it from another process, %s", order), "Boost.Interprocess",
                (struct duel){measure_median(edits[MAP_IN_HEAPD], ROUNDS),
                              measure_median(edits[MAP_IN_BOOST], ROUNDS)},
                target);
    free(name);
}

BENCH_GROUP(25, structures, JUDGED, "A shared map of 100,000 strings to vectors")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *watcher = client_new();

    maps_race(watcher, false, AT_LEAST(2));
    maps_race(watcher, true, AT_LEAST(2));
    heapd_disconnect(watcher);
    test_daemon_free(daemon);
}
