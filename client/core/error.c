/* The last error of each thread, and the errors' names. */
#include "client/core/error.h"

#include "client/core/guard.h"
#include "heapd.pb-c.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(HEAPD_E_FORMAT == -HEAPD__ERROR__FORMAT && HEAPD_E_QUOTA == -HEAPD__ERROR__QUOTA,
              "the library's errors are the protocol's, negated");

enum {
    MESSAGE_SIZE = 384
};

static _Thread_local int last_error;
static _Thread_local uint32_t fault_address;

/* Messages are allocated, because all our thread-local variables go in the loader's static block,
 * which has few bytes to spare for a library that comes late, by dlopen. */
static pthread_key_t message_key;
static _Atomic bool has_message_key;

static char *message_of_thread(void)
{
    return has_message_key ? pthread_getspecific(message_key) : NULL;
}

/* The priority puts these outside the constructors and destructors of a program that links the
 * static library. */
__attribute__((constructor(101))) static void messages_init(void)
{
    has_message_key = pthread_key_create(&message_key, free) == 0;
}

__attribute__((destructor(101))) static void messages_deinit(void)
{
    free(message_of_thread());
    if (has_message_key)
        pthread_key_delete(message_key);
    has_message_key = false;
}

static char *message_new(void)
{
    char *message = has_message_key ? malloc(MESSAGE_SIZE) : NULL;

    if (message && pthread_setspecific(message_key, message) == 0)
        return message;
    free(message);
    return NULL;
}

int fail_plainly(int error, const char *text)
{
    char *message = message_of_thread();

    if (message || (message = message_new()))
        memcpy(message, text, strlen(text) + 1);
    last_error = error;
    return error;
}

int fail(int error, const char *format, ...)
{
    KEEP_ERRNO;
    char text[MESSAGE_SIZE]; /* an argument may be the last message itself */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return fail_plainly(error, text);
}

void *fail_allocation(void)
{
    errno = last_error == HEAPD_E_INVALID ? EINVAL : ENOMEM;
    return NULL;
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
    const char *message = message_of_thread();

    return message ? message : last_error ? heapd_error_name(last_error) : "";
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
        "ok",      "invalid",    "unsupported", "not_found", "exists", "denied",      "read_only",
        "quota",   "heap_full",  "limit",       "overflow",  "stale",  "double_free", "interior",
        "foreign", "parked",     "not_owner",   "guard",     "held",   "not_held",    "published",
        "busy",    "range",      "corrupt",     "buffer",    "system", "no_daemon",   "gone",
        "forked",  "protocol",   "version",     "ended",     "fault",  "timeout",     "mismatch",
        "format",  "queue_full", "queued",      "idle",
    };

    static_assert(sizeof(names) / sizeof(*names) == 1 - HEAPD_E_IDLE, "every error has a name");
    return error <= 0 && error >= HEAPD_E_IDLE ? names[-error] : "unknown";
}
