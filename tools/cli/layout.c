/* Lines values up for people. Cells are kept until the width of every column is known. */
#include "tools/cli/layout.h"

#include <assert.h>
#include <ctype.h>
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/text.h"

enum {
    MAX_COLUMNS = 48,
    GAP = 2
};

struct column {
    const char *key;
    size_t width;
    bool numeric;
};

struct cell {
    size_t start; /* in `values` */
    size_t width;
    uint32_t row, column;
};

struct layout {
    struct column columns[MAX_COLUMNS];
    size_t column_count;
    struct cell *cells;
    size_t cell_count, cell_capacity;
    uint32_t row;
    FILE *stream; /* appends to `values` */
    char *values;
    size_t values_size;
};

struct layout *layout_new(void)
{
    struct layout *layout = calloc(1, sizeof(*layout));

    if (layout)
        layout->stream = open_memstream(&layout->values, &layout->values_size);
    if (!layout || !layout->stream)
        err(EXIT_FAILURE, "cannot lay out the answer");
    return layout;
}

void layout_free(struct layout *layout)
{
    fclose(layout->stream);
    free(layout->values);
    free(layout->cells);
    free(layout);
}

/* People see a duration with its unit, so the key's own is left off. */
static size_t label_length(const char *key)
{
    const char *suffix = strrchr(key, '_');

    if (suffix && (!strcmp(suffix, "_ms") || !strcmp(suffix, "_ns")))
        return (size_t)(suffix - key);
    return strlen(key);
}

static void label_print(FILE *out, const char *key, bool capitals)
{
    for (size_t i = 0, length = label_length(key); i < length; i++) {
        int letter = key[i] == '_' ? ' ' : key[i];

        putc(capitals ? toupper(letter) : letter, out);
    }
}

static void spaces_print(FILE *out, size_t count)
{
    while (count--)
        putc_unlocked(' ', out);
}

static struct column *column_for(struct layout *layout, const char *key, bool numeric)
{
    for (size_t i = 0; i < layout->column_count; i++)
        if (!strcmp(layout->columns[i].key, key))
            return &layout->columns[i];
    assert(layout->column_count < MAX_COLUMNS);
    layout->columns[layout->column_count] = (struct column){key, label_length(key), numeric};
    return &layout->columns[layout->column_count++];
}

void layout_add(struct layout *layout, const char *key, const char *value, bool numeric)
{
    if (layout->cell_count == layout->cell_capacity) {
        layout->cell_capacity = 2 * layout->cell_capacity + 64;
        layout->cells = reallocarray(layout->cells, layout->cell_capacity, sizeof(*layout->cells));
        if (!layout->cells)
            err(EXIT_FAILURE, "cannot lay out the answer");
    }
    struct column *column = column_for(layout, key, numeric);
    struct cell *cell = &layout->cells[layout->cell_count++];

    cell->start = (size_t)ftell(layout->stream);
    cell->width = text_print(layout->stream, value);
    cell->row = layout->row;
    cell->column = (uint32_t)(column - layout->columns);
    if (putc('\0', layout->stream) == EOF)
        err(EXIT_FAILURE, "cannot lay out the answer");
    if (cell->width > column->width)
        column->width = cell->width;
}

void layout_next_row(struct layout *layout)
{
    layout->row++;
}

bool layout_is_empty(const struct layout *layout)
{
    return !layout->cell_count;
}

static void layout_clear(struct layout *layout)
{
    layout->cell_count = layout->column_count = 0;
    rewind(layout->stream);
}

void layout_print_list(struct layout *layout, FILE *out)
{
    size_t widest = 0;

    fflush(layout->stream);
    for (size_t i = 0; i < layout->column_count; i++)
        if (label_length(layout->columns[i].key) > widest)
            widest = label_length(layout->columns[i].key);
    for (size_t i = 0; i < layout->cell_count; i++) {
        const char *key = layout->columns[layout->cells[i].column].key;

        label_print(out, key, false);
        spaces_print(out, widest - label_length(key) + GAP);
        fprintf(out, "%s\n", layout->values + layout->cells[i].start);
    }
    layout_clear(layout);
}

/* Padding is printed only when a value follows it, so that no line ends with spaces. This prints
 * the `owed` spaces that go before a value of `width`, and returns how many go after it. */
static size_t column_enter(FILE *out, const struct column *column, size_t width, size_t owed)
{
    size_t padding = column->width - width;

    spaces_print(out, owed + (column->numeric ? padding : 0));
    return GAP + (column->numeric ? 0 : padding);
}

static void heading_print(const struct layout *layout, FILE *out)
{
    size_t owed = 0;

    for (size_t i = 0; i < layout->column_count; i++) {
        const struct column *column = &layout->columns[i];

        owed = column_enter(out, column, label_length(column->key), owed);
        label_print(out, column->key, true);
    }
    putc('\n', out);
}

/* Prints the row that starts at cell `first`, and returns the first cell of the next. */
static size_t row_print(const struct layout *layout, FILE *out, size_t first)
{
    const struct cell *row[MAX_COLUMNS] = {0};
    size_t next = first;
    size_t owed = 0;

    for (; next < layout->cell_count && layout->cells[next].row == layout->cells[first].row; next++)
        row[layout->cells[next].column] = &layout->cells[next];
    for (size_t i = 0; i < layout->column_count; i++) {
        if (row[i] && row[i]->width) {
            owed = column_enter(out, &layout->columns[i], row[i]->width, owed);
            fputs(layout->values + row[i]->start, out);
        } else {
            owed += layout->columns[i].width + GAP;
        }
    }
    putc('\n', out);
    return next;
}

void layout_print_table(struct layout *layout, FILE *out, const char *title)
{
    fflush(layout->stream);
    label_print(out, title, false);
    fputs(layout->cell_count ? ":\n" : ": none\n", out);
    if (layout->cell_count)
        heading_print(layout, out);
    for (size_t cell = 0; cell < layout->cell_count;)
        cell = row_print(layout, out, cell);
    layout_clear(layout);
}
