/* The kinds of value that the configuration file holds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct value_kind {
    /* Leaves `value` alone if the text is not of this kind. */
    bool (*parse)(const char *text, uint64_t *value);
    const char *expected; /* completes "this is not ..." */
    bool is_32_bits;
};

extern const struct value_kind value_count, value_size, value_memory;
extern const struct value_kind value_milliseconds, value_microseconds;
extern const struct value_kind value_log_level;
extern const struct value_kind value_user, value_group, value_group_or_none;

/* A percentage of the machine's RAM, in bytes. */
uint64_t memory_share(uint64_t percent);
