/* A Python Pool that returns arrays, against multiprocessing.shared_memory. pool_race.py times
 * both. */
#include "tests/bench/bench.h"

#include <stdlib.h>

static void pool_race(const char *name, const char *bytes, const char *tasks, double factor)
{
    if (!bench_wants(name))
        return;

    /* The system's interpreter is the one that has the distribution's numpy. */
    struct program python =
        program_run(STRINGS("/usr/bin/env", "PYTHONDONTWRITEBYTECODE=1",
                            "PYTHONPATH=" TEST_SOURCE_DIR "/client/python",
                            "HEAPD_LIBRARY=" TEST_BIN_DIR "/../lib/libheapd.so", "/usr/bin/python3",
                            TEST_SOURCE_DIR "/tests/bench/pool_race.py", bytes, tasks),
                    NULL);
    char *rest = NULL;

    if (python.status != 0)
        test_fail("pool_race.py failed: %s", python.err);

    double ours = strtod(python.out, &rest);
    report_ratio(label("A result of %s", name), TIME(ours), "shared_memory",
                 TIME(strtod(rest, NULL)), AT_LEAST(factor));
    program_free(&python);
}

BENCH_GROUP(75, pool, JUDGED, "A Python Pool that returns arrays")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);

    pool_race("8 MB", "8000000", "60", 3);
    pool_race("8 KB", "8000", "1000", 1);
    test_daemon_free(daemon);
}
