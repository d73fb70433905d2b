/* The socket against Redis SET on a Unix socket, each driven by its own load tester. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

enum {
    MAX_ROWS = 3
};

/* Rows that face the same run of redis-benchmark. */
static const struct heat {
    const char *rival, *clients, *pipeline;
    const char *requests; /* about as long a run as heapd's */
    struct row {
        const char *work;
        struct load load;
        double target;
    } rows[MAX_ROWS];
} heats[] = {
    {"Redis SET, 1 client",
     "1",
     "1",
     "8000",
     {{"allocate, free; 1 client", {"socket", "heap", "1", "1", "1"}, 5},
      {"hold, release; 1 client", {"socket", "hold", "1", "1", "1"}, 5},
      {"ControlMemory of a page; 1 client", {"socket", "guest", "1", "1", "1"}, 5}}},
    {"Redis SET, 8 clients, pipeline 64",
     "8",
     "64",
     "640000",
     {{"allocate, free; 8 clients, pipeline 64", {"socket", "heap", "8", "64", "1"}, 2},
      {"blocks in batches of 256; 8 clients", {"socket", "heap", "8", "1", "256"}, 5}}},
    {"Redis SET, 50 clients",
     "50",
     "1",
     "50000",
     {{"allocate, free; 50 clients", {"socket", "heap", "50", "1", "1"}, 1}}},
    {"Redis SET, 1,000 clients",
     "1000",
     "1",
     "50000",
     {{"allocate, free; 1,000 clients", {"socket", "heap", "1000", "1", "1"}, 1}}},
};

struct redis {
    char *folder, *socket;
    struct program server;
};

/* No TCP port, and nothing saved to disk. */
static struct redis redis_start(void)
{
    struct redis redis = {.folder = folder_create()};

    redis.socket = text_format("%s/redis.sock", redis.folder);
    redis.server = program_start(STRINGS("redis-server", "--port", "0", "--unixsocket",
                                         redis.socket, "--unixsocketperm", "600", "--tcp-backlog",
                                         "2048", "--save", "", "--dir", redis.folder),
                                 NULL);
    WAIT_UNTIL(strcasestr(program_output(&redis.server), "ready to accept"));
    return redis;
}

static void redis_stop(struct redis *redis)
{
    program_free(&redis->server);
    free(redis->socket);
    folder_remove(redis->folder);
}

static struct throughput redis_load(const struct redis *redis, const struct heat *heat)
{
    static const char field[] = "\"SET\",\"";
    double cpu_before = measure_cpu_time(redis->server.pid);
    struct program program =
        program_run(STRINGS("redis-benchmark", "-s", redis->socket, "-t", "set", "--csv", "-c",
                            heat->clients, "-P", heat->pipeline, "-n", heat->requests),
                    NULL);
    const char *line = strstr(program.out, field);

    if (program.status != 0 || !line)
        test_fail("redis-benchmark failed:\n%s%s", program.out, program.err);
    struct throughput throughput = {.per_second = strtod(line + strlen(field), NULL),
                                    .cpu_each = (measure_cpu_time(redis->server.pid) - cpu_before) /
                                                strtod(heat->requests, NULL)};

    program_free(&program);
    return throughput;
}

struct samples {
    double per_second[ROUNDS], cpu_each[ROUNDS];
    char note[32];
};

static void samples_set(struct samples *samples, size_t round, struct throughput throughput)
{
    samples->per_second[round] = throughput.per_second;
    samples->cpu_each[round] = throughput.cpu_each;
}

static struct figure samples_figure(struct samples *samples)
{
    snprintf(samples->note, sizeof samples->note, "%.2f µs CPU",
             measure_median(samples->cpu_each, ROUNDS) * 1e6);
    return (struct figure){measure_median(samples->per_second, ROUNDS), PER_SECOND, samples->note};
}

static void heat_run(const struct heat *heat, const struct test_daemon *daemon,
                     const struct redis *redis)
{
    struct samples ours[MAX_ROWS];
    struct samples theirs;
    size_t count = 0;

    while (count < MAX_ROWS && heat->rows[count].work)
        count++;
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++)
            samples_set(&ours[i], round, bench_load(daemon, &heat->rows[i].load));
        samples_set(&theirs, round, redis_load(redis, heat));
    }
    for (size_t i = 0; i < count; i++)
        report_ratio(heat->rows[i].work, samples_figure(&ours[i]), heat->rival,
                     samples_figure(&theirs), AT_LEAST(heat->rows[i].target));
}

BENCH_GROUP(20, socket, JUDGED, "The socket, with each server's CPU time for an operation")
{
    struct test_daemon *daemon = bench_daemon_start(NULL);
    struct redis redis = redis_start();

    for (size_t i = 0; i < COUNT_OF(heats); i++)
        heat_run(&heats[i], daemon, &redis);
    redis_stop(&redis);
    test_daemon_free(daemon);
}
