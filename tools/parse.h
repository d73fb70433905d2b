/* Times and bytes as people type them. Each function reads all of `text`, in any letter case, and
 * returns false, leaving the output alone, if it is malformed or does not fit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Seconds, or a number with a unit: 0.5, 250ms, 10s, 5m, 2h, 1d. */
bool parse_duration(const char *text, uint64_t *ms);
/* Pairs of hex digits, with or without 0x and spaces. `bytes` has room for strlen(text) / 2. */
bool parse_bytes(const char *text, uint8_t *bytes, size_t *size);
