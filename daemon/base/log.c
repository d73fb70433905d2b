/* Log lines go to standard error. Names are checked when they arrive, so they are safe to print. */
#include "daemon/base/log.h"

#include "daemon/base/slice.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    LINE_INTERVAL_MS = 1000,
    LINE_BURST = 20
};

struct refusal refusal;

static uint32_t level = LOG_INFO;

void log_set_level(uint32_t priority)
{
    level = priority;
}

static bool log_wants(int priority)
{
    return (uint32_t)priority <= level;
}

void log_line(int priority, const char *format, ...)
{
    char line[1024];
    va_list arguments;

    if (!log_wants(priority))
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    if (getenv("JOURNAL_STREAM"))
        fprintf(stderr, "<%d>%s\n", priority, line);
    else
        fprintf(stderr, "heapd: %s\n", line);
}

bool log_admit(struct log_limit *limit, int priority)
{
    if (!log_wants(priority))
        return false;

    uint64_t now = now_ms();
    if (limit->busy_until_ms > now + (uint64_t)LINE_BURST * LINE_INTERVAL_MS) {
        limit->dropped++;
        return false;
    }
    limit->busy_until_ms = MAX(limit->busy_until_ms, now) + LINE_INTERVAL_MS;
    if (limit->dropped)
        log_line(priority, "%" PRIu64 " lines about this user were dropped", limit->dropped);
    limit->dropped = 0;
    return true;
}

bool refuse(Heapd__Error error, const char *format, ...)
{
    va_list arguments;

    refusal.error = error;
    va_start(arguments, format);
    vsnprintf(refusal.message, sizeof(refusal.message), format, arguments);
    va_end(arguments);
    return false;
}

bool refuse_errno(const char *doing)
{
    return refuse(HEAPD__ERROR__SYSTEM, "the daemon could not %s: %s", doing, strerror(errno));
}

/* An administrator wants to hear of limits and damage, not of every miss. */
int refusal_priority(void)
{
    switch (refusal.error) {
    case HEAPD__ERROR__CORRUPT:
    case HEAPD__ERROR__SYSTEM:
        return LOG_ERR;
    case HEAPD__ERROR__QUOTA:
    case HEAPD__ERROR__HEAP_FULL:
    case HEAPD__ERROR__LIMIT:
    case HEAPD__ERROR__DENIED:
    case HEAPD__ERROR__GUARD:
    case HEAPD__ERROR__PROTOCOL:
        return LOG_WARNING;
    default:
        return LOG_DEBUG;
    }
}
