/* heapctl bench: the load tester.
 *
 * All the load is on one temporary heap, and on spaces that its clients own, so the daemon takes
 * everything back however the test ends.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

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
    uint64_t start_ns, daemon_cpu_ns, own_cpu_ns;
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
    snprintf(plan->heap, sizeof(plan->heap), "bench-%u", status.client_id);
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
        for (uint32_t j = 0; j < worker->client_count && call_ok(bench->call); j++) {
            uint32_t index = bench->opened++;

            if (!bench->driver->open(worker, client_at(bench, index), index))
                call_refuse(bench->call, worker->error, "client %u of %u: %s", bench->opened,
                            plan->clients, worker->message);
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
        fprintf(stderr, "%.1f s of %g: %.0f ops/s%s", (double)(now_ns - bench->start_ns) / 1e9,
                (double)bench->plan.duration_ns / 1e9,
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
    bench->own_cpu_ns = (uint64_t)(clock() - own_before) * (NS_PER_SECOND / CLOCKS_PER_SEC);
    if (!status_get(bench->call, &after))
        return;
    /* A daemon that has restarted counts from 0 again. */
    if (after.daemon_pid == before.daemon_pid)
        after.cpu_us -= before.cpu_us;
    bench->daemon_cpu_ns = after.cpu_us * 1000;
}

static void plan_answer(struct answer *answer, const struct plan *plan)
{
    answer_text(answer, "path", path_names[plan->path]);
    answer_text(answer, "workload", workload_names[plan->workload]);
    answer_number(answer, "clients", plan->clients);
    answer_number(answer, "threads", plan->threads);
    answer_number(answer, "pipeline", plan->pipeline);
    answer_number(answer, "batch", plan->batch);
    if (plan->rate)
        answer_number(answer, "rate", plan->rate);
}

static void bench_answer(struct bench *bench)
{
    struct answer *answer = bench->call->answer;
    struct tally *tally = &bench->workers[0].tally;
    uint64_t duration_ns = 1;

    for (uint32_t i = 0; i < bench->plan.threads; i++) {
        if (i)
            tally_merge(tally, &bench->workers[i].tally);
        if (bench->workers[i].stop_ns - bench->start_ns > duration_ns)
            duration_ns = bench->workers[i].stop_ns - bench->start_ns;
    }
    plan_answer(answer, &bench->plan);
    answer_duration(answer, "duration_ns", duration_ns);
    if (interrupt_seen())
        answer_bool(answer, "interrupted", true);
    answer_number(answer, "ops", tally->ops);
    answer_number(answer, "ops_per_second",
                  (uint64_t)((double)tally->ops * 1e9 / (double)duration_ns + 0.5));
    answer_number(answer, "errors", tally_errors(tally));
    if (bench->plan.rate)
        answer_number(answer, "unsent", tally->unsent);
    answer_duration(answer, "p50_ns", tally_percentile(tally, 0.5));
    answer_duration(answer, "p99_ns", tally_percentile(tally, 0.99));
    answer_duration(answer, answer_is_json(answer) ? "p999_ns" : "p99.9",
                    tally_percentile(tally, 0.999));
    answer_duration(answer, "max_ns", tally->max_ns);
    answer_duration(answer, "daemon_cpu_ns", bench->daemon_cpu_ns);
    answer_duration(answer, "bench_cpu_ns", bench->own_cpu_ns);
    tally_answer_histogram(answer, tally);
    tally_answer_refusals(answer, tally);
    if (tally->damaged)
        call_refuse(bench->call, HEAPD_E_CORRUPT, "%" PRIu64 " checks of the data failed",
                    tally->damaged);
}

static void bench_command(struct call *call)
{
    struct bench bench = {.call = call};

    plan_read(&bench.plan, call);
    bench.driver = driver_of(&bench.plan);
    if (!call->session->in_script)
        interrupt_catch();
    if (heap_make(&bench) && clients_open(&bench))
        bench_measure(&bench);
    for (uint32_t i = 0; i < bench.opened; i++)
        bench.driver->close(client_at(&bench, i));
    heapd_close(bench.heap);
    if (call_ok(call))
        bench_answer(&bench);
}

static const struct command commands[] = {
    {.name = "bench",
     .arguments =
         "[--path socket|lease] [--workload NAME] [--clients N] [--threads N] [--pipeline N] "
         "[--batch N] [--sizes LIST] [--live N] [--duration SECONDS] [--rate N] [--check ends|all]",
     .summary = "Load the daemon, and report throughput and latency",
     .details = "An allocate or a free of one block is one op. Ctrl-C ends the test early.\n\n"
                "  --path socket    speak the protocol directly; the default\n"
                "  --path lease     call the library, as programs do, with no pipeline or batch\n"
                "  --workload NAME  heap: allocate and free (the default);\n"
                "                   hold: hold and release;\n"
                "                   guest: ControlMemory, to allocate and free one page;\n"
                "                   mixed: all three;\n"
                "                   snapshot: whole snapshots, through the library\n"
                "  --clients N      connections; 1 by default\n"
                "  --threads N      that share them; 1, or one for each CPU on the lease path\n"
                "  --pipeline N     requests that each client has in flight\n"
                "  --batch N        blocks in each allocate or free request\n"
                "  --sizes LIST     sizes and ranges to draw from, as in 64,1K-4K; 64 by default\n"
                "  --live N         blocks that each client keeps; 64 by default\n"
                "  --duration TIME  5 seconds by default\n"
                "  --rate N         requests a second in all, each timed from when it was due\n"
                "  --check all      check all of each block's data, and not only its ends",
     .example = "bench --clients 8 --pipeline 64 --duration 2",
     .perform = bench_command},
};
COMMANDS_REGISTER(TOPIC_SCRIPTS, commands)
