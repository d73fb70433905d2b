/* Clocks, medians, shared memory and /proc, for the benchmarks. */
#include "tests/bench/measure.h"

#include <heapd.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

_Noreturn void measure_fail(const char *condition, const char *file, int line)
{
    test_fail("%s:%d: not %s (errno: %m; libheapd: %s)", file, line, condition,
              heapd_last_message());
}

double measure_now(void)
{
    return (double)clock_now_ns() * 1e-9;
}

void measure_sleep(double seconds)
{
    if (seconds > 0)
        sleep_us((uint64_t)(seconds * 1e6));
}

double measure_cpu_time(pid_t pid)
{
    clockid_t clock;
    struct timespec time;

    MUST(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int sample_compare(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double measure_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, sample_compare);
    return samples[count / 2];
}

double measure_memory(pid_t pid, const char *field)
{
    char line[256];
    double kib = -1;

    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "re");
    MUST(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtod(line + strlen(field) + 1, NULL);
    fclose(status);
    MUST(kib >= 0);
    return kib * KIB;
}

void *measure_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    MUST(memory != MAP_FAILED);
    return memory;
}

uint32_t random_log_uniform(uint64_t *state, uint32_t low, uint32_t high)
{
    double fraction = (double)(random_next(state) >> 11) * 0x1p-53;

    return (uint32_t)(low * pow((double)high / low, fraction));
}
