/* Opens the clients of one trial, drives them from threads, and adds up what they counted.
 *
 * All the load is on one temporary heap, and on spaces that its clients own, so the daemon takes
 * everything back however the test ends.
 */
#include "tools/bench/trial.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/bench/echo.h"
#include "tools/bench/worker.h"
#include "tools/cli/interrupt.h"
#include "util/clock.h"

struct bench {
    struct call *call;
    struct plan plan;
    const struct driver *driver;
    heapd_heap *heap;
    struct worker *workers;
    char *clients;
    uint32_t opened;
    uint64_t start_ns;
    struct trial *trial;
};

static bool status_get(struct call *call, heapd_status *status)
{
    heapd_client *client = call_client(call);

    status->struct_size = sizeof(*status);
    return client && call_check(call, heapd_get_status(client, status));
}

/* Clients of the socket path map nothing, and reach their blocks through this process's mapping. */
static bool payloads_locate(struct bench *bench)
{
    heapd_block block;

    if (!call_check(bench->call, heapd_ref_alloc(bench->heap, 1, 0, false, &block)))
        return false;
    unsigned char *payload = heapd_resolve(bench->heap, block.ref);
    if (!payload)
        return call_check(bench->call, heapd_last_error());
    bench->plan.payloads = payload - block.offset;
    return call_check(bench->call, heapd_ref_free(bench->heap, block.ref));
}

static bool heap_make(struct bench *bench)
{
    static unsigned heaps_made;
    const unsigned flags = HEAPD_CREATE | HEAPD_EXCLUSIVE | HEAPD_TEMPORARY;
    const heapd_heap_options options = {.struct_size = sizeof(options),
                                        .reserve = UINT64_C(4) << 30};
    struct call *call = bench->call;
    struct plan *plan = &bench->plan;
    heapd_status status;

    if (!status_get(call, &status))
        return false;
    if (plan->batch > status.max_batch) {
        call_refuse(call, HEAPD_E_LIMIT, "--batch is %u, but the daemon takes at most %" PRIu64,
                    plan->batch, status.max_batch);
        return false;
    }
    plan->socket_path = status.socket_path;
    plan->quota = call->session->quota;
    plan->reserved = options.reserve;
    snprintf(plan->heap, sizeof(plan->heap), "bench-%u.%u", status.client_id, ++heaps_made);
    return call_check(call, heapd_open(call->session->client, plan->heap, flags, &options,
                                       &bench->heap)) &&
           payloads_locate(bench);
}

static void descriptors_allow(void)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void *client_at(const struct bench *bench, uint32_t index)
{
    return bench->clients + index * bench->driver->client_size;
}

static bool clients_open(struct bench *bench)
{
    const struct plan *plan = &bench->plan;

    bench->workers = call_alloc(bench->call, plan->threads, sizeof(*bench->workers));
    bench->clients = call_alloc(bench->call, plan->clients, bench->driver->client_size);
    descriptors_allow();
    for (uint32_t i = 0; i < plan->threads && call_ok(bench->call); i++) {
        struct worker *worker = &bench->workers[i];

        worker->plan = plan;
        worker->first_client = bench->opened;
        worker->client_count = plan->clients * (i + 1) / plan->threads - bench->opened;
        worker->clients = client_at(bench, bench->opened);
        for (uint32_t j = 0; j < worker->client_count; j++) {
            uint32_t index = bench->opened++;

            if (bench->driver->open(worker, client_at(bench, index), index))
                continue;
            bench->trial->error = worker->error;
            snprintf(bench->trial->message, sizeof(bench->trial->message), "client %u of %u: %s",
                     bench->opened, plan->clients, worker->message);
            return false;
        }
    }
    return call_ok(bench->call);
}

static const struct driver *driver_of(const struct plan *plan)
{
    return plan->path == PATH_LEASE ? &lease_driver : &socket_driver;
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;

    prctl(PR_SET_TIMERSLACK, 1);
    driver_of(worker->plan)->drive(worker);
    worker_finish(worker);
    return NULL;
}

/* On a terminal one line is kept current; in a log, each second gets its own. */
static void progress_show(const struct bench *bench, uint32_t running)
{
    const bool terminal = isatty(STDERR_FILENO);
    const uint64_t period_ns = terminal ? NS_PER_SECOND / 4 : NS_PER_SECOND;
    const struct timespec tick = timespec_of(NS_PER_SECOND / 20);
    uint64_t shown_ns = bench->start_ns;
    uint64_t shown_ops = 0;

    if (!terminal && answer_is_json(bench->call->answer))
        return;
    while (running && !nanosleep(&tick, NULL) && !bench->workers[0].finished) {
        uint64_t now_ns = clock_now();
        uint64_t ops = 0;

        if (now_ns - shown_ns < period_ns)
            continue;
        for (uint32_t i = 0; i < running; i++)
            ops += bench->workers[i].ops_shown;
        fprintf(stderr, "%u clients%s, %.1f s of %g: %.0f ops/s%s", bench->plan.clients,
                bench->plan.path == PATH_ECHO ? " of the echo" : "",
                (double)(now_ns - bench->start_ns) / 1e9, (double)bench->plan.duration_ns / 1e9,
                (double)(ops - shown_ops) * 1e9 / (double)(now_ns - shown_ns),
                terminal ? "\033[K\r" : "\n");
        shown_ns = now_ns;
        shown_ops = ops;
    }
    if (terminal)
        fputs("\r\033[K", stderr);
}

static void workers_drive(struct bench *bench)
{
    uint32_t running = 0;

    bench->start_ns = clock_now();
    for (; running < bench->plan.threads; running++) {
        struct worker *worker = &bench->workers[running];

        worker->start_ns = bench->start_ns;
        errno = pthread_create(&worker->thread, NULL, worker_main, worker);
        if (errno) {
            call_refuse_errno(bench->call, "cannot start thread %u", running + 1);
            break;
        }
    }
    progress_show(bench, running);
    for (struct worker *worker = bench->workers; worker < bench->workers + running; worker++) {
        pthread_join(worker->thread, NULL);
        if (worker->error)
            call_refuse(bench->call, worker->error, "%s", worker->message);
    }
}

static void bench_measure(struct bench *bench)
{
    heapd_status before;
    heapd_status after;

    if (!status_get(bench->call, &before))
        return;
    clock_t own_before = clock();
    workers_drive(bench);
    bench->trial->own_cpu_ns = (uint64_t)(clock() - own_before) * (NS_PER_SECOND / CLOCKS_PER_SEC);
    if (!status_get(bench->call, &after))
        return;
    /* A daemon that has restarted counts from 0 again. */
    if (after.daemon_pid == before.daemon_pid)
        after.cpu_us -= before.cpu_us;
    bench->trial->daemon_cpu_ns = after.cpu_us * 1000;
}

static void trial_sum(struct bench *bench)
{
    struct trial *trial = bench->trial;

    trial->duration_ns = 1;
    for (const struct worker *at = bench->workers; at < bench->workers + bench->plan.threads;
         at++) {
        tally_merge(&trial->tally, &at->tally);
        trial->duration_ns = max_u64(trial->duration_ns, at->stop_ns - bench->start_ns);
    }
    trial->ops_per_second =
        (uint64_t)((double)trial->tally.ops * 1e9 / (double)trial->duration_ns + 0.5);
}

void trial_take(struct call *call, const struct plan *plan, struct trial *trial)
{
    struct bench bench = {.call = call, .plan = *plan, .driver = driver_of(plan), .trial = trial};

    bench.plan.threads = (uint32_t)min_u64(plan->threads, plan->clients);
    *trial = (struct trial){.threads = bench.plan.threads};
    if ((plan->path == PATH_ECHO ? echo_start(call, &bench.plan.echo) : heap_make(&bench)) &&
        clients_open(&bench))
        bench_measure(&bench);
    for (uint32_t i = 0; i < bench.opened; i++)
        bench.driver->close(client_at(&bench, i));
    heapd_close(bench.heap);
    echo_stop(bench.plan.echo);
    if (call_ok(call) && !trial->error)
        trial_sum(&bench);
}
