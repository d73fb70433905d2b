/* Setting the calling thread's last error. */
#pragma once

#include "heapd.h"

/* Each returns the error. The second gives HEAPD_E_SYSTEM, and names errno. */
__attribute__((format(printf, 2, 3), cold)) int fail(int error, const char *format, ...);
/* As fail, for a failure that callers spin on, and so must cost next to nothing. */
int fail_plainly(int error, const char *text);
int fail_errno(const char *doing);
/* Returns NULL, and sets errno as malloc would for the last error. */
void *fail_allocation(void);
/* For a NULL where the caller must give something. */
static inline int fail_missing(const char *what)
{
    fail(HEAPD_E_INVALID, "%s is NULL", what);
    return HEAPD_E_INVALID;
}

/* Sets what heapd_fault_address gives. */
void fault_address_set(uint32_t address);
