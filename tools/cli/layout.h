/* Lines values up for people: as a list of labelled values, or as a table. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct layout;

/* Like the rest of the answer's plumbing, it exits if memory runs out. */
struct layout *layout_new(void);
void layout_free(struct layout *layout);

/* Adds a value to the current row. `key` must last until the layout is printed. */
void layout_add(struct layout *layout, const char *key, const char *value, bool numeric);
void layout_next_row(struct layout *layout);
bool layout_is_empty(const struct layout *layout);

/* Both leave the layout empty. */
void layout_print_list(struct layout *layout, FILE *out);
void layout_print_table(struct layout *layout, FILE *out, const char *title);
