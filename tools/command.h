/* The table of commands. One entry gives a command its grammar, its help and its completions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

struct call;

struct command {
    const char *name; /* one word, or two as in "guest read" */
    /* The synopsis is also the grammar. It is made of NAME, [NAME], a last NAME... or [NAME...],
     * [--flag] and [--option VALUE]. Options may come anywhere, and `--` ends them. */
    const char *arguments;
    const char *summary; /* one short line, with no full stop */
    const char *details; /* more lines for --help, or NULL */
    const char *example; /* what follows "heapctl " */
    void (*run)(struct call *call);
    /* It takes over standard input or output, or runs until it is stopped: a batch refuses it. */
    bool standalone;
};

/* `commands` ends with an entry that has no name. */
struct command_group {
    const char *title;
    const struct command *commands;
};

/* The groups of tools/guest/, ending with one that has no title. */
extern const struct command_group guest_groups[];

/* The command that `words` start with, or NULL. `*used` is the number of words that match a name,
 * or the start of one. */
const struct command *command_find(char *const *words, size_t count, size_t *used);
/* Lists the commands whose names start with `prefix`. */
void command_list(FILE *out, const char *prefix);
void command_explain(FILE *out, const struct command *command);
