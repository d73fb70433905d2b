/* Text on its way out. Names come from other users, so none may steer a terminal or a page. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* A formatted figure, returned by value: printf("%s", text_duration(ns).text). */
struct figure {
    char text[32];
};

struct figure text_duration(uint64_t duration_ns);

/* Prints `text` with \xNN for each byte that is not part of a printable UTF-8 character. Returns
 * the columns that it took on a terminal. */
size_t text_print(FILE *out, const char *text);
/* The same into `buffer`, cut to fit. Returns the buffer. */
const char *text_printable(const char *text, char *buffer, size_t size);
/* Prints `text` as a JSON string that is also safe inside an HTML script element. */
void text_print_json(FILE *out, const char *text);
/* In decimal, several times as fast as fprintf. */
void text_print_number(FILE *out, uint64_t value);
/* Writes two lower-case digits for each byte, and then a NUL. */
void text_hex(char *out, const void *bytes, size_t size);
/* Pairs of hex digits, with or without 0x and spaces. `bytes` has room for strlen(text) / 2. */
bool text_parse_hex(const char *text, uint8_t *bytes, size_t *size);
