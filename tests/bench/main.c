/* Runs the groups of benchmarks that are named, or all the usual ones, and prints their tables. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/bench/bench.h"

static const struct group {
    const char *name, *title;
    void (*run)(void);
    enum {
        JUDGED,
        TIMED,
        ON_REQUEST /* judged, but it takes long */
    } kind;
} groups[] = {
    {"race", "Allocators: one allocate and one free, all workers together", bench_race, JUDGED},
    {"socket", "The socket, with each server's CPU time for an operation", bench_socket, JUDGED},
    {"polling", "What polling costs", bench_polling, JUDGED},
    {"scale", "A million blocks and a thousand clients", bench_scale, JUDGED},
    {"memory", "Memory after churn", bench_memory, JUDGED},
    {"guest", "Guest memory", bench_guest, JUDGED},
    {"tools", "Frames, checkpoints and scans of a full 64 MiB guest", bench_tools, JUDGED},
    {"calls", "Other calls", bench_calls, TIMED},
    {"commands", "heapctl, from start to exit", bench_commands, TIMED},
    {"soak", "Growth over ten minutes of mixed load", bench_soak, ON_REQUEST},
};

static const char *wanted_prefix = "";

bool bench_wants(const char *name)
{
    return strncmp(name, wanted_prefix, strlen(wanted_prefix)) == 0;
}

static const struct group *group_find(const char *argument)
{
    size_t length = strcspn(argument, ":");

    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (strlen(groups[i].name) == length && strncmp(groups[i].name, argument, length) == 0)
            return &groups[i];
    return NULL;
}

/* In a process of its own, so that it inherits no memory from another group. */
static bool group_run(const char *argument)
{
    const struct group *group = group_find(argument);
    const char *colon = strchr(argument, ':');
    pid_t child = process_fork();

    if (child == 0) {
        wanted_prefix = colon ? colon + 1 : "";
        report_table(group->title, group->kind != TIMED);
        group->run();
        report_summary();
        exit(0);
    }
    return process_wait(child) == 0;
}

static void usage_print(FILE *out)
{
    fprintf(out, "Usage: bench [GROUP...]\n\n");
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        fprintf(out, "  %-9s %s%s\n", groups[i].name, groups[i].title,
                groups[i].kind == ON_REQUEST ? " (only if named)" : "");
    fprintf(out, "\nrace:churn runs one workload of the race.\n");
}

int main(int argc, char **argv)
{
    struct rlimit files;
    bool all_ran = true;

    for (int i = 1; i < argc; i++) {
        bool help = strcmp(argv[i], "--help") == 0;

        if (!group_find(argv[i])) {
            usage_print(help ? stdout : stderr);
            return help ? 0 : 2;
        }
    }
    MUST(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    MUST(setrlimit(RLIMIT_NOFILE, &files) == 0);

    for (int i = 1; i < argc; i++)
        all_ran &= group_run(argv[i]);
    for (size_t i = 0; argc == 1 && i < COUNT_OF(groups); i++)
        if (groups[i].kind != ON_REQUEST)
            all_ran &= group_run(groups[i].name);
    return all_ran ? 0 : 1;
}
