/* Reads a load test's options. */
#include "tools/bench/plan.h"

#include <string.h>
#include <sys/sysinfo.h>

#include "util/clock.h"
#include "util/size.h"

enum {
    MAX_CLIENTS = 10000,
    RAMP_CLIENTS = 1000,
    MAX_THREADS = 256,
    MAX_PIPELINE = 4096,
    MAX_BLOCK_SIZE = 1 << 30,
    MAX_BLOCKS = 1 << 26, /* of all clients: each costs this process 16 bytes */
};

const char *const path_names[] = {"socket", "lease", NULL};
const char *const workload_names[] = {"heap",     "hold",  "guest",  "mixed",
                                      "snapshot", "names", "queues", NULL};

/* SIZE or SIZE-SIZE. */
static bool range_parse(char *text, struct size_range *range)
{
    const char *first = strsep(&text, "-");
    uint64_t least;
    uint64_t most;

    if (!size_parse(first, &least) || !size_parse(text ? text : first, &most) || !least ||
        least > most || most > MAX_BLOCK_SIZE)
        return false;
    *range = (struct size_range){(uint32_t)least, (uint32_t)(most - least + 1)};
    return true;
}

static void sizes_read(struct plan *plan, struct call *call)
{
    const char *given = arg_given(call, "--sizes") ? arg_text(call, "--sizes") : "64";
    char *rest = call_copy_unspaced(call, given);

    while (rest && call_ok(call)) {
        if (plan->size_count == MAX_SIZE_RANGES ||
            !range_parse(strsep(&rest, ","), &plan->sizes[plan->size_count++]))
            call_misuse(call,
                        "--sizes must be up to %d sizes or ranges from 1 to 1G, such as "
                        "64,1K-4K, not '%.64s'",
                        MAX_SIZE_RANGES, given);
    }
}

static uint32_t arg_count(struct call *call, const char *name, uint32_t most, uint32_t fallback)
{
    return (uint32_t)arg_between(call, name, 1, most, fallback);
}

void plan_read(struct plan *plan, struct call *call)
{
    static const char *const checks[] = {"ends", "all", NULL};
    const bool ramps = arg_given(call, "--ramp");

    plan->path = (enum path)arg_choice(call, "--path", path_names, PATH_SOCKET);
    plan->workload = (enum workload)arg_choice(call, "--workload", workload_names, WORKLOAD_HEAP);
    plan->clients = arg_count(call, "--clients", MAX_CLIENTS, ramps ? RAMP_CLIENTS : 1);
    plan->pipeline = arg_count(call, "--pipeline", MAX_PIPELINE, 1);
    plan->batch = arg_count(call, "--batch", MAX_BLOCKS, 1);
    plan->live = (uint32_t)arg_between(call, "--live", 0, MAX_BLOCKS, 64);
    plan->duration_ns = arg_duration(call, "--duration", ramps ? 1000 : 5000) * NS_PER_MS;
    plan->p99_limit_ns = arg_duration_ns(call, "--p99", ramps ? NS_PER_MS : 0);
    plan->rate = arg_between(call, "--rate", 0, NS_PER_SECOND, 0);
    plan->check_all = arg_choice(call, "--check", checks, 0);
    sizes_read(plan, call);

    if (plan->workload >= WORKLOAD_SNAPSHOT)
        plan->path = PATH_LEASE;
    if (plan->path == PATH_LEASE)
        plan->pipeline = plan->batch = 1;
    /* One thread keeps the daemon busy, but on the lease path the clients do all the work. */
    plan->threads = arg_count(call, "--threads", MAX_THREADS,
                              plan->path == PATH_LEASE ? (uint32_t)get_nprocs() : 1);

    if (ramps != (plan->p99_limit_ns > 0))
        call_misuse(call, "--p99 is the latency that --ramp stays under, and must be above 0");
    if (!plan->duration_ns)
        call_misuse(call, "--duration must be at least 1ms");
    if (plan->clients * (plan->live + (uint64_t)plan->pipeline * plan->batch) > MAX_BLOCKS)
        call_misuse(call, "the clients would keep more than %d blocks in all", MAX_BLOCKS);
}
