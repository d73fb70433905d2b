/* A command's answer, written once and printed either as one JSON object or as tables for people.
 *
 * The kind of a field decides how people see it; in JSON, every kind of count is a plain integer.
 * JSON is streamed, so that a snapshot of a million blocks needs no tree in memory. Text from
 * outside is safe to pass: no control character reaches the terminal.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct answer;

struct answer *answer_new(FILE *out, bool json);
void answer_free(struct answer *answer);
/* Ends the answer as a success, flushes it, and begins another. The caller of a command does this
 * for it; a command that answers again and again calls it after each answer but the last.
 * False if the output has failed, after which such a command must stop. */
bool answer_send(struct answer *answer);
/* Ends it as a failure instead: in JSON, or on standard error. */
void answer_send_failure(struct answer *answer, const char *error, const char *message);
/* For a command that speaks a protocol of its own: success prints nothing, and a failure goes to
 * standard error. */
void answer_mute(struct answer *answer);

/* For a layout of the command's own, such as a hex dump: the stream to print it on, or NULL if the
 * answer is JSON. The fields so far are printed first. Pass names through text_print. */
FILE *answer_prose(struct answer *answer);
bool answer_is_json(const struct answer *answer);

/* Keys are string literals in snake case. */
void answer_number(struct answer *answer, const char *key, uint64_t value);
void answer_signed(struct answer *answer, const char *key, int64_t value);
void answer_size(struct answer *answer, const char *key, uint64_t bytes);           /* 1.5 MiB */
void answer_address(struct answer *answer, const char *key, uint64_t address);      /* 0x08001000 */
void answer_mode(struct answer *answer, const char *key, uint32_t mode);            /* 0640 */
void answer_duration(struct answer *answer, const char *key, uint64_t duration_ns); /* 2.5 ms */
void answer_milliseconds(struct answer *answer, const char *key, uint64_t ms);      /* 3.0 min */
/* With `digits` significant digits. JSON has null for what is not finite. */
void answer_real(struct answer *answer, const char *key, double value, int digits);
void answer_bool(struct answer *answer, const char *key, bool value);
void answer_text(struct answer *answer, const char *key, const char *text);
/* These two are strings in JSON. */
void answer_ref(struct answer *answer, const char *key, uint64_t ref);
void answer_bytes(struct answer *answer, const char *key, const void *bytes, size_t size);

/* An array of objects, or a table with a column for each key. Tables do not nest. */
void answer_table(struct answer *answer, const char *key);
/* Begins a row, which the fields that follow belong to. A row may leave fields out. */
void answer_row(struct answer *answer);
void answer_table_end(struct answer *answer);
