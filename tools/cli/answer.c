/* A command's answer. JSON goes straight to the stream, with "ok" last, so that a command can
 * still fail after its first field. For people, fields gather in a layout. */
#include "tools/cli/answer.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tools/cli/layout.h"
#include "tools/cli/text.h"
#include "util/size.h"

struct answer {
    FILE *out;
    struct layout *layout; /* NULL for JSON */
    const char *table;     /* the key of the table that is open */
    bool in_row;
    bool begun;       /* some of this answer has been printed */
    bool needs_comma; /* before the next JSON member or row */
    bool muted;
};

struct answer *answer_new(FILE *out, bool json)
{
    struct answer *answer = malloc(sizeof(*answer));

    if (!answer)
        err(EXIT_FAILURE, "cannot begin the answer");
    *answer = (struct answer){.out = out, .layout = json ? NULL : layout_new()};
    return answer;
}

void answer_free(struct answer *answer)
{
    if (answer->layout)
        layout_free(answer->layout);
    free(answer);
}

bool answer_is_json(const struct answer *answer)
{
    return !answer->layout;
}

void answer_mute(struct answer *answer)
{
    answer->muted = true;
}

/* Prints all that comes before a JSON member's value. */
static FILE *member_begin(struct answer *answer, const char *key)
{
    if (!answer->begun || answer->needs_comma)
        putc_unlocked(answer->begun ? ',' : '{', answer->out);
    answer->begun = answer->needs_comma = true;
    putc_unlocked('"', answer->out);
    while (*key)
        putc_unlocked(*key++, answer->out);
    putc_unlocked('"', answer->out);
    putc_unlocked(':', answer->out);
    return answer->out;
}

/* Lists and tables have a blank line between them. */
static void section_begin(struct answer *answer)
{
    if (answer->begun)
        putc('\n', answer->out);
    answer->begun = true;
}

static void list_end(struct answer *answer)
{
    if (layout_is_empty(answer->layout))
        return;
    section_begin(answer);
    layout_print_list(answer->layout, answer->out);
}

FILE *answer_prose(struct answer *answer)
{
    if (answer_is_json(answer))
        return NULL;
    list_end(answer);
    return answer->out;
}

/* ---- Fields ---- */

/* A figure that reads the same in JSON and for people. */
__attribute__((format(printf, 3, 4))) static void figure_add(struct answer *answer, const char *key,
                                                             const char *format, ...)
{
    struct figure figure;
    va_list values;

    va_start(values, format);
    vsnprintf(figure.text, sizeof(figure.text), format, values);
    va_end(values);
    if (answer_is_json(answer))
        fputs(figure.text, member_begin(answer, key));
    else
        layout_add(answer->layout, key, figure.text, true);
}

/* True if the answer is JSON, which then has the field. */
static bool integer_add(struct answer *answer, const char *key, uint64_t value)
{
    if (answer_is_json(answer))
        text_print_number(member_begin(answer, key), value);
    return answer_is_json(answer);
}

void answer_number(struct answer *answer, const char *key, uint64_t value)
{
    if (!integer_add(answer, key, value))
        figure_add(answer, key, "%" PRIu64, value);
}

void answer_signed(struct answer *answer, const char *key, int64_t value)
{
    if (!answer_is_json(answer)) {
        figure_add(answer, key, "%" PRId64, value);
        return;
    }
    member_begin(answer, key);
    if (value < 0)
        putc_unlocked('-', answer->out);
    text_print_number(answer->out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void answer_size(struct answer *answer, const char *key, uint64_t bytes)
{
    if (!integer_add(answer, key, bytes))
        figure_add(answer, key, "%s", size_format(bytes).text);
}

void answer_address(struct answer *answer, const char *key, uint64_t address)
{
    if (!integer_add(answer, key, address))
        figure_add(answer, key, "0x%08" PRIx64, address);
}

void answer_mode(struct answer *answer, const char *key, uint32_t mode)
{
    if (!integer_add(answer, key, mode))
        figure_add(answer, key, "%04o", mode);
}

void answer_duration(struct answer *answer, const char *key, uint64_t duration_ns)
{
    if (!integer_add(answer, key, duration_ns))
        figure_add(answer, key, "%s", text_duration(duration_ns).text);
}

void answer_milliseconds(struct answer *answer, const char *key, uint64_t ms)
{
    if (!integer_add(answer, key, ms))
        figure_add(answer, key, "%s", text_duration(ms * 1000000).text);
}

void answer_real(struct answer *answer, const char *key, double value, int digits)
{
    if (answer_is_json(answer) && !isfinite(value))
        figure_add(answer, key, "null");
    else
        figure_add(answer, key, "%.*g", digits, value);
}

void answer_text(struct answer *answer, const char *key, const char *text)
{
    if (answer_is_json(answer))
        text_print_json(member_begin(answer, key), text);
    else
        layout_add(answer->layout, key, text, false);
}

void answer_bool(struct answer *answer, const char *key, bool value)
{
    if (answer_is_json(answer))
        fputs(value ? "true" : "false", member_begin(answer, key));
    else
        answer_text(answer, key, value ? "yes" : "no");
}

void answer_ref(struct answer *answer, const char *key, uint64_t ref)
{
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "0x%" PRIx64, ref);
    answer_text(answer, key, figure.text);
}

void answer_bytes(struct answer *answer, const char *key, const void *bytes, size_t size)
{
    char *hex = calloc(size + 1, 2);

    if (!hex)
        err(EXIT_FAILURE, "cannot print %zu bytes", size);
    text_hex(hex, bytes, size);
    answer_text(answer, key, hex);
    free(hex);
}

/* ---- Tables ---- */

void answer_table(struct answer *answer, const char *key)
{
    if (answer_is_json(answer))
        putc('[', member_begin(answer, key));
    else
        list_end(answer);
    answer->table = key;
}

void answer_row(struct answer *answer)
{
    if (answer_is_json(answer))
        fputs_unlocked(answer->in_row ? "},{" : "{", answer->out);
    else
        layout_next_row(answer->layout);
    answer->in_row = true;
    answer->needs_comma = false;
}

void answer_table_end(struct answer *answer)
{
    if (answer_is_json(answer)) {
        fputs(answer->in_row ? "}]" : "]", answer->out);
    } else {
        section_begin(answer);
        layout_print_table(answer->layout, answer->out, answer->table);
    }
    answer->table = NULL;
    answer->in_row = false;
    answer->needs_comma = true;
}

/* ---- Endings ---- */

/* `error` is NULL for a success. */
static void answer_end(struct answer *answer, const char *error, const char *message)
{
    if (answer->table)
        answer_table_end(answer);
    if (!answer_prose(answer)) {
        answer_bool(answer, "ok", !error);
        if (error) {
            answer_text(answer, "error", error);
            answer_text(answer, "message", message);
        }
        fputs("}\n", answer->out);
    }
    answer->begun = false;
    fflush(answer->out);
}

bool answer_send(struct answer *answer)
{
    if (!answer->muted)
        answer_end(answer, NULL, NULL);
    return !ferror(answer->out);
}

void answer_send_failure(struct answer *answer, const char *error, const char *message)
{
    if (!answer->muted)
        answer_end(answer, error, message);
    if (answer->muted || !answer_is_json(answer)) {
        fputs("heapctl: ", stderr);
        text_print(stderr, message);
        putc('\n', stderr);
    }
}
