/* Runs the groups of benchmarks that are named, or all the usual ones, and prints their tables. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

enum {
    MAX_GROUPS = 64
};

static struct bench_group groups[MAX_GROUPS];
static size_t group_count;
static const char *wanted_prefix = "";

void bench_register(struct bench_group group)
{
    size_t index = group_count++;

    REQUIRE(index < MAX_GROUPS);
    for (; index > 0 && groups[index - 1].place > group.place; index--)
        groups[index] = groups[index - 1];
    groups[index] = group;
}

bool bench_wants(const char *name)
{
    return strncmp(name, wanted_prefix, strlen(wanted_prefix)) == 0;
}

static const struct bench_group *group_find(const char *argument)
{
    size_t length = strcspn(argument, ":");

    for (size_t i = 0; i < group_count; i++)
        if (strlen(groups[i].name) == length && strncmp(groups[i].name, argument, length) == 0)
            return &groups[i];
    return NULL;
}

/* In a process of its own, so that it inherits no memory from another group. */
static bool group_measure(const char *argument)
{
    const struct bench_group *group = group_find(argument);
    const char *colon = strchr(argument, ':');
    pid_t child = process_fork();

    if (child == 0) {
        wanted_prefix = colon ? colon + 1 : "";
        report_table(group->title, group->kind != TIMED);
        group->measure();
        report_summary();
        exit(0);
    }
    return process_wait(child) == 0;
}

static void usage_print(FILE *out)
{
    fprintf(out, "Usage: bench [GROUP...]\n\n");
    for (size_t i = 0; i < group_count; i++)
        fprintf(out, "  %-9s %s%s\n", groups[i].name, groups[i].title,
                groups[i].kind == ON_REQUEST ? " (only if named)" : "");
    fprintf(out, "\nrace:churn runs one workload of the race.\n");
}

int main(int argc, char **argv)
{
    bool all_ran = true;

    for (int i = 1; i < argc; i++) {
        bool help = strcmp(argv[i], "--help") == 0;

        if (!group_find(argv[i])) {
            usage_print(help ? stdout : stderr);
            return help ? 0 : 2;
        }
    }
    process_raise_descriptor_limit();

    for (int i = 1; i < argc; i++)
        all_ran &= group_measure(argv[i]);
    for (size_t i = 0; argc == 1 && i < group_count; i++)
        if (groups[i].kind != ON_REQUEST)
            all_ran &= group_measure(groups[i].name);
    return all_ran ? 0 : 1;
}
