/* A load test's clock: when requests are due, and when to stop. */
#include "tools/bench/worker.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/param.h>

#include "tools/cli/interrupt.h"
#include "util/clock.h"

#define WAKING_NS UINT64_C(150000)
#define LONGEST_DOZE_NS (50 * NS_PER_MS) /* so that Ctrl-C is noticed */

bool worker_fail(struct worker *worker, int error, const char *format, ...)
{
    va_list values;

    if (worker->error)
        return false;
    worker->error = error;
    va_start(values, format);
    vsnprintf(worker->message, sizeof(worker->message), format, values);
    va_end(values);
    return false;
}

bool worker_goes_on(struct worker *worker, uint64_t now_ns)
{
    /* A step of a ramp that has had no answer at all has not failed until the limit has passed. */
    const uint64_t grace_ns = worker->tally.max_ns ? 0 : worker->plan->p99_limit_ns;

    atomic_store_explicit(&worker->ops_shown, worker->tally.ops, memory_order_relaxed);
    return now_ns - worker->start_ns < worker->plan->duration_ns + grace_ns && !worker->error &&
           !interrupt_seen();
}

/* Between this worker's requests. */
static double interval_ns(const struct worker *worker)
{
    const struct plan *plan = worker->plan;

    return 1e9 * plan->clients / ((double)plan->rate * worker->client_count);
}

uint64_t worker_due(const struct worker *worker)
{
    /* Workers are staggered, so that together they keep an even pace. */
    double lead = (double)worker->first_client / worker->plan->clients;

    return worker->start_ns + (uint64_t)(((double)worker->issued + lead) * interval_ns(worker));
}

void worker_doze(const struct worker *worker, int fd, uint64_t until_ns)
{
    uint64_t end_ns = worker->start_ns + worker->plan->duration_ns;
    uint64_t wake_ns = MIN(until_ns, end_ns) - WAKING_NS;
    uint64_t now_ns = clock_now();

    if (now_ns >= wake_ns)
        return;
    struct timespec length = timespec_of(MIN(wake_ns - now_ns, LONGEST_DOZE_NS));
    ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, &length, NULL);
}

void worker_finish(struct worker *worker)
{
    uint64_t end_ns = worker->start_ns + worker->plan->duration_ns;

    worker->stop_ns = clock_now();
    if (worker->stop_ns < end_ns)
        end_ns = worker->stop_ns;
    if (worker->plan->rate && worker_due(worker) < end_ns)
        worker->tally.unsent =
            (uint64_t)((double)(end_ns - worker_due(worker)) / interval_ns(worker));
    worker->finished = true;
}
