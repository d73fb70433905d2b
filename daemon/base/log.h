/* What the daemon says: log lines, and the reasons for refusals. */
#pragma once

#include "heapd.pb-c.h"

#include <stdbool.h>
#include <syslog.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* A token bucket for log lines. Zero is a full one. */
struct log_limit {
    uint64_t busy_until_ms;
    uint64_t dropped;
};

void log_set_level(uint32_t priority);
PRINTF_LIKE(2) void log_line(int priority, const char *format, ...);
/* Whether a line may be written now. It says how many were dropped before it. */
bool log_admit(struct log_limit *limit, int priority);

/* Why the latest operation that returned false or NULL did so. */
extern struct refusal {
    Heapd__Error error;
    char message[320];
} refusal;

/* Both set the refusal, and return false. The second names errno. */
PRINTF_LIKE(2) bool refuse(Heapd__Error error, const char *format, ...);
bool refuse_errno(const char *doing);
/* The level at which the current refusal is logged. */
int refusal_priority(void);
