/* Daemons, clients, heaps, guests and loads for the benchmarks. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

struct test_daemon *bench_daemon_start(const char *config)
{
    server_start((struct test_daemon_options){.config = config, .store_size = TEST_STORE_SIZE});
    return server;
}

void bench_daemon_use(const struct test_daemon *daemon)
{
    MUST(setenv("HEAPD_SOCKET", daemon->socket, true) == 0);
}

heapd_heap_info bench_heap_info(heapd_client *client, const char *name)
{
    heapd_heap_info info = {0};
    heapd_listing *listing = NULL;

    MUST(heapd_list(client, &listing) == 0);
    for (size_t i = 0; i < listing->heap_count; i++)
        if (strcmp(listing->heaps[i].name, name) == 0)
            info = listing->heaps[i];
    free(listing);
    MUST(info.reserved > 0);
    return info;
}

void bench_fill(heapd_heap *heap, size_t count, bool by_request)
{
    heapd_block block;

    for (size_t i = 0; i < count; i++)
        MUST(by_request ? heapd_ref_alloc(heap, 16, 0, false, &block) == 0
                        : heapd_malloc(heap, 16) != NULL);
}

heapd_space *bench_space_create(heapd_client *client, const char *name, uint32_t profile,
                                uint32_t flags)
{
    heapd_space_options options = {.struct_size = sizeof options,
                                   .profile = profile,
                                   .flags = flags,
                                   .text = {0x100000, HEAPD_PAGE_SIZE}};
    heapd_space *space = NULL;

    MUST(heapd_space_create(client, name, &options, &space) == 0);
    return space;
}

uint32_t bench_control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t size,
                       uint32_t permissions)
{
    heapd_answer answer;

    MUST(heapd_control_memory(space, operation, address, 0, size, permissions, &answer) == 0);
    MUST(answer.result == 0);
    return answer.value;
}

struct full_guest bench_full_guest(heapd_client *client, const char *name, uint32_t flags)
{
    struct full_guest guest = {.address = 0x08000000};
    heapd_mapping *mappings = NULL;
    uint64_t limit = 0;
    uint64_t used = 0;
    size_t count = 0;

    guest.space = bench_space_create(client, name, HEAPD_PROFILE_OLD3DS, flags);
    MUST(heapd_get_commit(guest.space, &limit, &used) == 0 && limit == MIB(64));
    guest.size = (uint32_t)(limit - used);
    bench_control(guest.space, HEAPD_OP_ALLOC, guest.address, guest.size, 3);
    MUST(heapd_space_maps(guest.space, &mappings, &count) == 0);
    for (size_t i = 0; i < count; i++)
        if (mappings[i].address == guest.address && mappings[i].size == guest.size)
            guest.host = mappings[i].host;
    free(mappings);
    MUST(guest.host);
    rng_fill(&(struct rng){1}, guest.host, guest.size);
    return guest;
}

void bench_run(const char *const *argv, const char *input)
{
    struct program program = program_run(argv, input);

    if (program.status != 0)
        test_fail("%s %s failed:\n%s%s", argv[0], argv[1], text_tail(program.out), program.err);
    program_free(&program);
}

struct throughput bench_load(const struct test_daemon *daemon, const struct load *load)
{
    double cpu_before = measure_cpu_time(daemon->pid);
    struct program program =
        program_run(HEAPCTL("--socket", daemon->socket, "--json", "bench", "--duration", "0.3",
                            "--path", load->path, "--workload", load->workload, "--clients",
                            load->clients, "--pipeline", load->pipeline, "--batch", load->batch),
                    NULL);
    json_t *answer = json_loads(program.out, 0, NULL);
    double per_second = 0;
    double operations = 0;
    double errors = 0;

    if (json_unpack(answer, "{sF sF sF}", "ops_per_second", &per_second, "ops", &operations,
                    "errors", &errors) != 0 ||
        errors > 0)
        test_fail("heapctl bench failed:\n%s%s", program.out, program.err);
    json_decref(answer);
    program_free(&program);
    return (struct throughput){per_second,
                               (measure_cpu_time(daemon->pid) - cpu_before) / operations};
}
