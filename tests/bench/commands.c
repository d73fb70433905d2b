/* heapctl's commands from start to exit, on small and large inputs. No targets: look for what is
 * out of proportion. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/bench.h"

/* Run in the daemon's folder. Each heap and space is named after its size. */
static const char *const lines[] = {
    "status",
    "ls",
    "usage",
    "metrics",
    "alloc thousand 64",
    "validate thousand",
    "validate million",
    "trim million",
    "snapshot thousand",
    "snapshot million",
    "--json snapshot thousand",
    "--json snapshot million",
    "snapshot thousand --html page.html",
    "snapshot million --html page.html",
    "guest info full",
    "guest maps full",
    "guest query full 0x08000000",
    "guest read full 0x08000000 4",
    "guest read full 0x08000000 1M",
    "guest write full 0x08000000 01020304",
    "guest dump full memory.bin",
    "guest save empty empty.checkpoint",
    "guest restore empty empty.checkpoint",
    "guest save full full.checkpoint",
    "guest diff full full.checkpoint",
    "guest restore full full.checkpoint",
};

static double line_time(const char *line, int output)
{
    const char *argv[16] = {TEST_BIN_DIR "/heapctl"};
    char *words = strdup(line);
    char *rest = words;

    for (size_t i = 1; rest; i++)
        argv[i] = strsep(&rest, " ");
    double elapsed = TIME_ONCE(MUST(process_wait(process_spawn(argv, -1, output, -1)) == 0));

    free(words);
    return elapsed;
}

BENCH_GROUP(90, commands, TIMED, "heapctl, from start to exit")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    heapd_client *client = client_with_quota(LARGE_QUOTA);
    int output = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int home = open(".", O_PATH | O_CLOEXEC);

    MUST(output >= 0 && home >= 0 && chdir(daemon->folder) == 0);
    bench_fill(must_open(client, "thousand", 0), 1000, false);
    bench_fill(must_open(client, "million", 0), MILLION, false);
    bench_space_create(client, "empty", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
    bench_full_guest(client, "full", HEAPD_SPACE_OWNERLESS);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (bench_wants(lines[i]))
            report_figure(label("`%s`", lines[i]), TIME(MEDIAN_OF(line_time(lines[i], output))));
    MUST(fchdir(home) == 0);
    close(home);
    close(output);
    heapd_disconnect(client);
    test_daemon_free(daemon);
}
