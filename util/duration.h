/* Lengths of time as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A number, perhaps with a fraction, and a unit in any letter case: us, ms, s, m, min, h or d.
 * A bare number counts in `bare_unit_ns`; if that is 0, only "0" may go without a unit. False if
 * the text is anything else, or longer than 30 years. */
bool duration_parse(const char *text, uint64_t bare_unit_ns, uint64_t *ns);
