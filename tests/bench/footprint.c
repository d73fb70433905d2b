/* What a daemon holds, as the kernel sees it. */
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/bench/bench.h"

static glob_t descriptors_list(const struct test_daemon *daemon)
{
    char *pattern = text_format("/proc/%d/fd/*", daemon->pid);
    glob_t found;

    MUST(glob(pattern, GLOB_NOSORT, NULL, &found) == 0);
    free(pattern);
    return found;
}

static double memfd_bytes(const struct test_daemon *daemon)
{
    glob_t found = descriptors_list(daemon);
    double bytes = 0;

    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat file;

        if (stat(found.gl_pathv[i], &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 0)
            bytes += (double)file.st_blocks * 512;
    }
    globfree(&found);
    return bytes;
}

double bench_daemon_bytes(const struct test_daemon *daemon, heapd_client *client)
{
    heapd_listing *listing = NULL;

    MUST(heapd_list(client, &listing) == 0);
    double bytes = (double)process_memory(daemon->pid, "RssAnon") + memfd_bytes(daemon);

    for (size_t i = 0; i < listing->heap_count; i++)
        bytes -= (double)listing->heaps[i].resident;
    free(listing);
    return bytes;
}

/* Leases go cold in up to two periods, and their pages may need one more. */
void bench_await_decay(heapd_client *client)
{
    measure_sleep(3 * (double)status_of(client).decay_ms / 1000 + 0.2);
}
