/* Finds commands, and prints their help. */
#include "tools/command.h"

#include <string.h>

#include "tools/commands.h"

enum {
    LINE_WIDTH = 80
};

/* A group with an empty title carries on from the one above it. */
static const struct command_group own_groups[] = {
    {"Heaps", heaps_commands},
    {"Blocks", blocks_commands},
    {"Looking at a heap", inspect_commands},
    {"Looking at the daemon", accounts_commands},
    {"", usage_commands},
    {"", top_commands},
    {"", metrics_commands},
    {"Scripts and load", batch_commands},
    {"", run_commands},
    {"", bench_commands},
};

/* Counts through our groups and then the guests'. The one after the last has no title. */
static const struct command_group *group_at(size_t index)
{
    const size_t own_count = sizeof(own_groups) / sizeof(*own_groups);

    return index < own_count ? &own_groups[index] : &guest_groups[index - own_count];
}

/* How many of the first words of the command's name `words` start with. */
static size_t name_match(const char *name, char *const *words, size_t count, bool *whole)
{
    size_t matched = 0;

    for (; *name && matched < count; matched++) {
        size_t length = strcspn(name, " ");

        if (strncasecmp(name, words[matched], length) != 0 || words[matched][length])
            break;
        name += length + (name[length] == ' ');
    }
    *whole = !*name;
    return matched;
}

const struct command *command_find(char *const *words, size_t count, size_t *used)
{
    *used = 0;
    for (size_t i = 0; group_at(i)->title; i++) {
        for (const struct command *command = group_at(i)->commands; command->name; command++) {
            bool whole;
            size_t matched = name_match(command->name, words, count, &whole);

            if (matched > *used)
                *used = matched;
            if (whole)
                return command;
        }
    }
    return NULL;
}

void command_list(FILE *out, const char *prefix)
{
    for (size_t i = 0; group_at(i)->title; i++) {
        const char *title = group_at(i)->title;

        for (const struct command *command = group_at(i)->commands; command->name; command++) {
            if (strncasecmp(command->name, prefix, strlen(prefix)) != 0)
                continue;
            if (*title)
                fprintf(out, "\n%s:\n", title);
            title = "";
            fprintf(out, "  %-18s %s\n", command->name, command->summary);
        }
    }
}

/* Breaks the line only between the synopsis's items. */
static void synopsis_print(FILE *out, const struct command *command)
{
    int indent = fprintf(out, "Usage: heapctl %s", command->name);
    int column = indent;

    for (const char *item = command->arguments; item && *item; item += strspn(item, " ")) {
        int length = (int)(*item == '[' ? strcspn(item, "]") + 1 : strcspn(item, " "));

        if (column + 1 + length > LINE_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, " %.*s", length, item);
        item += length;
    }
    putc('\n', out);
}

void command_explain(FILE *out, const struct command *command)
{
    synopsis_print(out, command);
    fprintf(out, "\n%s.\n", command->summary);
    if (command->details)
        fprintf(out, "\n%s\n", command->details);
    fprintf(out, "\nExample:\n  heapctl %s\n", command->example);
}
