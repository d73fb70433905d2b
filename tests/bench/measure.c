/* Clocks, medians and shared memory, for the benchmarks. */
#include "tests/bench/measure.h"

#include <heapd.h>
#include <math.h>
#include <stdlib.h>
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

uint32_t random_log_uniform(uint64_t *state, uint32_t low, uint32_t high)
{
    double fraction = (double)(random_next(state) >> 11) * 0x1p-53;

    return (uint32_t)(low * pow((double)high / low, fraction));
}
