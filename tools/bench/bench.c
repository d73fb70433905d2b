/* heapctl bench: the load tester. It takes one trial, or a ramp of them, and reports. */
#include <inttypes.h>
#include <stdlib.h>

#include "tools/bench/report.h"
#include "tools/cli/interrupt.h"
#include "util/clock.h"

#define LONGEST_ECHO_NS (NS_PER_SECOND / 2)

/* The same requests, sent to a bare echo for a fraction of the time. */
static void echo_measure(struct call *call, struct plan plan, struct point *point)
{
    struct trial trial;

    plan.path = PATH_ECHO;
    plan.workload = WORKLOAD_HEAP;
    plan.duration_ns = min_u64(plan.duration_ns / 4, LONGEST_ECHO_NS);
    trial_take(call, &plan, &trial);
    point->echo_p50_ns = tally_percentile(&trial.tally, 0.5);
    point->echo_p99_ns = tally_percentile(&trial.tally, 0.99);
}

/* Adds a point to the report. Returns whether it stays under the limit, without errors. */
static bool point_measure(struct call *call, struct report *report, uint32_t clients)
{
    struct plan plan = report->plan;
    struct trial trial;

    plan.clients = clients;
    trial_take(call, &plan, &trial);
    /* A trial that was cut short is reported only if there is no other. */
    if (interrupt_seen() && report->count)
        return false;
    if (trial.error && !report->count)
        call_refuse(call, trial.error, "%s", trial.message);

    struct point point = {
        .clients = clients,
        .error = trial.error,
        .ops_per_second = trial.ops_per_second,
        .errors = tally_errors(&trial.tally),
        .p50_ns = tally_percentile(&trial.tally, 0.5),
        .p99_ns = tally_percentile(&trial.tally, 0.99),
    };
    point.passes = trial.tally.ops && !point.errors && point.p99_ns <= plan.p99_limit_ns;
    if (plan.path == PATH_SOCKET && !trial.error && call_ok(call) && !interrupt_seen())
        echo_measure(call, plan, &point);
    if (point.passes)
        report->max_clients = clients;
    if (point.passes || !report->count) {
        report->point = point;
        report->trial = trial;
    }
    report->damaged += trial.tally.damaged;
    report->points[report->count++] = point;
    return point.passes;
}

static int fewest_clients_first(const void *left, const void *right)
{
    return (int)((const struct point *)left)->clients - (int)((const struct point *)right)->clients;
}

/* Doubles the clients until they fail, and then halves the gap between passing and failing. */
static void ramp_measure(struct call *call, struct report *report)
{
    const uint32_t most = report->plan.clients;
    uint32_t failing = most + 1;

    do {
        uint64_t doubled = min_u64(max_u64(2 * (uint64_t)report->max_clients, 1), most);
        uint32_t clients = failing > most ? (uint32_t)doubled : (report->max_clients + failing) / 2;

        if (!point_measure(call, report, clients))
            failing = clients;
    } while (report->max_clients + 1 < failing && call_ok(call) && !interrupt_seen());
    qsort(report->points, report->count, sizeof(*report->points), fewest_clients_first);
}

/* ---- The answer ---- */

static void echo_answer(struct answer *answer, const struct point *point)
{
    if (point->echo_p99_ns) {
        answer_duration(answer, "echo_p50_ns", point->echo_p50_ns);
        answer_duration(answer, "echo_p99_ns", point->echo_p99_ns);
    }
}

static void trial_answer(struct answer *answer, const struct report *report)
{
    const struct plan *plan = &report->plan;
    const struct trial *trial = &report->trial;
    const struct tally *tally = &trial->tally;

    answer_text(answer, "path", path_names[plan->path]);
    answer_text(answer, "workload", workload_names[plan->workload]);
    answer_number(answer, "clients", report->point.clients);
    answer_number(answer, "threads", trial->threads);
    answer_number(answer, "pipeline", plan->pipeline);
    answer_number(answer, "batch", plan->batch);
    if (plan->rate)
        answer_number(answer, "rate", plan->rate);
    answer_duration(answer, "duration_ns", trial->duration_ns);
    if (interrupt_seen())
        answer_bool(answer, "interrupted", true);
    answer_number(answer, "ops", tally->ops);
    answer_number(answer, "ops_per_second", trial->ops_per_second);
    answer_number(answer, "errors", report->point.errors);
    if (plan->rate)
        answer_number(answer, "unsent", tally->unsent);
    answer_duration(answer, "p50_ns", report->point.p50_ns);
    answer_duration(answer, "p99_ns", report->point.p99_ns);
    answer_duration(answer, answer_is_json(answer) ? "p999_ns" : "p99.9",
                    tally_percentile(tally, 0.999));
    answer_duration(answer, "max_ns", tally->max_ns);
    echo_answer(answer, &report->point);
    answer_duration(answer, "daemon_cpu_ns", trial->daemon_cpu_ns);
    answer_duration(answer, "bench_cpu_ns", trial->own_cpu_ns);
    tally_answer_histogram(answer, tally);
    tally_answer_refusals(answer, tally);
}

static void ramp_answer(struct answer *answer, const struct report *report)
{
    answer_table(answer, "curve");
    for (const struct point *at = report->points; at < report->points + report->count; at++) {
        answer_row(answer);
        answer_number(answer, "clients", at->clients);
        answer_bool(answer, "passes", at->passes);
        if (at->error) {
            answer_text(answer, "refused", heapd_error_name(at->error));
            continue;
        }
        answer_number(answer, "ops_per_second", at->ops_per_second);
        answer_number(answer, "errors", at->errors);
        answer_duration(answer, "p50_ns", at->p50_ns);
        answer_duration(answer, "p99_ns", at->p99_ns);
        echo_answer(answer, at);
    }
    answer_table_end(answer);
    answer_duration(answer, "p99_limit_ns", report->plan.p99_limit_ns);
    answer_number(answer, "max_clients", report->max_clients);
}

static void bench_command(struct call *call)
{
    const char *path = arg_text(call, "--html");
    struct report report = {0};
    struct atomic_file page;

    plan_read(&report.plan, call);
    /* The file is opened first, so that a wrong path does not waste a long test. */
    if (!call_ok(call) || (path && !call_open_file(call, &page, path)))
        return;
    if (!call->session->in_script)
        interrupt_catch();
    if (report.plan.p99_limit_ns)
        ramp_measure(call, &report);
    else
        point_measure(call, &report, report.plan.clients);
    if (call_ok(call)) {
        trial_answer(call->answer, &report);
        if (report.plan.p99_limit_ns)
            ramp_answer(call->answer, &report);
        if (path)
            report_print_page(page.stream, &report);
    }
    if (path)
        call_close_file(call, &page, path);
    if (report.damaged)
        call_refuse(call, HEAPD_E_CORRUPT, "%" PRIu64 " checks of the data failed", report.damaged);
}

static const struct command commands[] = {
    {.name = "bench",
     .arguments =
         "[--path socket|lease] [--workload NAME] [--clients N] [--threads N] [--pipeline N] "
         "[--batch N] [--sizes LIST] [--live N] [--duration SECONDS] [--rate N] [--check ends|all] "
         "[--ramp] [--p99 TIME] [--html FILE]",
     .summary = "Load the daemon, and report throughput and latency",
     .details = "An allocate or a free of one block is one op. Ctrl-C ends the test early.\n\n"
                "  --path socket    speak the protocol directly; the default\n"
                "  --path lease     call the library, as programs do, with no pipeline or batch\n"
                "  --workload NAME  heap: allocate and free (the default);\n"
                "                   hold: hold and release;\n"
                "                   guest: ControlMemory, to allocate and free one page;\n"
                "                   mixed: all three;\n"
                "                   snapshot: whole snapshots;\n"
                "                   names: publish a block, and look a neighbour's up;\n"
                "                   queues: send a block, and receive a neighbour's.\n"
                "                   The last three always go through the library.\n"
                "  --clients N      connections; 1 by default\n"
                "  --threads N      that share them; 1, or one for each CPU on the lease path\n"
                "  --pipeline N     requests that each client has in flight\n"
                "  --batch N        blocks in each allocate or free request\n"
                "  --sizes LIST     sizes and ranges to draw from, as in 64,1K-4K; 64 by default\n"
                "  --live N         blocks that each client keeps; 64 by default\n"
                "  --duration TIME  5 seconds by default\n"
                "  --rate N         requests a second in all, each timed from when it was due\n"
                "  --check all      check all of each block's data, and not only its ends\n"
                "  --ramp           find the most clients, up to N (1000), that stay under --p99;\n"
                "                   each step lasts for the duration, then 1 second by default\n"
                "  --p99 TIME       the ramp's limit; 1ms by default\n"
                "  --html FILE      also write a page with the curve and the latency distribution",
     .example = "bench --clients 8 --pipeline 64 --duration 2",
     .perform = bench_command},
};
COMMANDS_REGISTER(TOPIC_SCRIPTS, commands)
