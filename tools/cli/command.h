/* The tables of commands. One entry gives a command its grammar, its help, its part of the man page
 * and its completions. A file of commands ends with its table and COMMANDS_REGISTER, and nothing
 * else needs to know of it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "util/arithmetic.h"

struct call;

struct command {
    const char *name; /* one word, or two as in "guest read" */
    /* The synopsis is also the grammar. It is made of NAME, [NAME], a last NAME... or [NAME...],
     * [--flag] and [--option VALUE]. Options may come anywhere, and `--` ends them. */
    const char *arguments;
    const char *summary; /* one short line, with no full stop */
    /* More lines of up to 80 columns, or NULL. An option's line is "  --option VALUE  text". */
    const char *details;
    const char *example; /* what follows "heapctl " */
    void (*perform)(struct call *call);
    /* It takes over standard input or output, or runs until it is stopped: a script refuses it. */
    bool standalone;
};

/* The headings of the help, in order. */
enum topic {
    TOPIC_HEAPS,
    TOPIC_BLOCKS,
    TOPIC_QUEUES,
    TOPIC_INSPECTION,
    TOPIC_DAEMON,
    TOPIC_SCRIPTS,
    TOPIC_SPACES,
    TOPIC_GUEST_MEMORY,
    TOPIC_EMULATORS,
};

struct command_table {
    enum topic topic;
    const struct command *commands;
    size_t count;
    struct command_table *next;
};

/* Adds an array of commands to heapctl, before main starts. */
#define COMMANDS_REGISTER(topic, commands)                                                         \
    __attribute__((constructor)) static void commands##_register(void)                             \
    {                                                                                              \
        static struct command_table table = {topic, commands, COUNT_OF(commands), NULL};           \
        command_table_add(&table);                                                                 \
    }

void command_table_add(struct command_table *table);

/* The command that `words` start with, or NULL. `*used` is the number of words that match a name,
 * or the start of one. */
const struct command *command_find(char *const *words, size_t count, size_t *used);
/* Lists the commands whose names start with `prefix`. */
void command_list(FILE *out, const char *prefix);
void command_explain(FILE *out, const struct command *command);
