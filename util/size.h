/* Sizes as people type and read them. Every unit is a power of 1024. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Decimal or 0x hex, and nothing else: no sign, no spaces. A leading 0 does not mean octal. */
bool number_parse(const char *text, uint64_t *number);

/* A number, then perhaps spaces and B, or K, M, G or T with an optional B or iB, in any letter
 * case. A decimal number with a unit may have a fraction, as in 1.5G; it is rounded down to bytes.
 * False if the text is anything else, or the size does not fit. */
bool size_parse(const char *text, uint64_t *size);

struct size_text {
    char text[16];
};

/* "512 B", "64 MiB" or "63.9 MiB", rounded down. Use it in place: size_format(size).text. */
struct size_text size_format(uint64_t size);
