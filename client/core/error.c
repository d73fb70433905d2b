/* The last error of each thread, and the errors' names. */
#include "client/core/error.h"

#include "heapd.pb-c.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static_assert(HEAPD_E_FORMAT == -HEAPD__ERROR__FORMAT && HEAPD_E_QUOTA == -HEAPD__ERROR__QUOTA,
              "the library's errors are the protocol's, negated");

static _Thread_local int last_error;
static _Thread_local uint32_t fault_address;
static _Thread_local char last_message[384];

int fail(int error, const char *format, ...)
{
    /* An argument may be the last message itself. */
    char message[sizeof(last_message)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    memcpy(last_message, message, strlen(message) + 1);
    last_error = error;
    return error;
}

int fail_errno(const char *doing)
{
    return fail(HEAPD_E_SYSTEM, "could not %s: %m", doing);
}

int heapd_last_error(void)
{
    return last_error;
}

const char *heapd_last_message(void)
{
    return last_message;
}

void fault_address_set(uint32_t address)
{
    fault_address = address;
}

uint32_t heapd_fault_address(void)
{
    return fault_address;
}

const char *heapd_error_name(int error)
{
    static const char *const names[] = {
        "ok",          "invalid",  "unsupported", "not_found", "exists",    "denied",
        "read_only",   "quota",    "heap_full",   "limit",     "overflow",  "stale",
        "double_free", "interior", "foreign",     "parked",    "not_owner", "guard",
        "held",        "not_held", "published",   "busy",      "range",     "corrupt",
        "buffer",      "system",   "no_daemon",   "gone",      "forked",    "protocol",
        "version",     "ended",    "fault",       "timeout",   "mismatch",  "format",
    };

    static_assert(sizeof(names) / sizeof(*names) == 1 - HEAPD_E_FORMAT, "every error has a name");
    return error <= 0 && error >= HEAPD_E_FORMAT ? names[-error] : "unknown";
}
