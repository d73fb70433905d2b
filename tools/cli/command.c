/* Finds commands, and prints their help. */
#include "tools/cli/command.h"

#include <string.h>

enum {
    LINE_WIDTH = 80
};

static const char *const headings[] = {
    [TOPIC_HEAPS] = "Heaps",
    [TOPIC_BLOCKS] = "Blocks",
    [TOPIC_QUEUES] = "Queues",
    [TOPIC_INSPECTION] = "Looking at a heap",
    [TOPIC_DAEMON] = "Looking at the daemon",
    [TOPIC_SCRIPTS] = "Scripts and load",
    [TOPIC_SPACES] = "Guest spaces",
    [TOPIC_GUEST_MEMORY] = "Guest memory",
    [TOPIC_EMULATORS] = "Running guests",
};

/* Sorted by topic. Within a topic the longest table, which has its main commands, comes first. */
static struct command_table *tables;

void command_table_add(struct command_table *table)
{
    struct command_table **link = &tables;

    while (*link && ((*link)->topic < table->topic ||
                     ((*link)->topic == table->topic && (*link)->count >= table->count)))
        link = &(*link)->next;
    table->next = *link;
    *link = table;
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
    for (const struct command_table *table = tables; table; table = table->next) {
        for (size_t i = 0; i < table->count; i++) {
            const struct command *command = &table->commands[i];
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
    const char *heading = NULL;

    for (const struct command_table *table = tables; table; table = table->next) {
        for (size_t i = 0; i < table->count; i++) {
            const struct command *command = &table->commands[i];

            if (strncasecmp(command->name, prefix, strlen(prefix)) != 0)
                continue;
            if (heading != headings[table->topic])
                fprintf(out, "\n%s:\n", headings[table->topic]);
            heading = headings[table->topic];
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
