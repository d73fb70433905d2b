/* Reads a file as lines of words, quoted as in a shell. A # starts a comment. Blank lines, a byte
 * order mark and any kind of line ending are fine. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum {
    LINES_MAX_WORDS = 256
};

/* Start with only `file` set, and free `buffer` at the end. */
struct lines {
    FILE *file;
    size_t number; /* of the latest line */
    char *words[LINES_MAX_WORDS];
    size_t count;
    const char *mistake; /* why the line could not be split, or NULL */
    char *buffer, *rest;
    size_t capacity;
};

/* Moves to the next line that has words or a mistake. False at the end of the file, or if reading
 * fails. */
bool lines_next(struct lines *lines);
