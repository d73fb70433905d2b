/* Makes the Nth allocation or system call fail, or kills the process there.
 *
 * The linker sends heapd's own calls through inject.c, in the test program and in faulty_heapd.
 * Both count down in one file, which $HEAPD_FAULT_FILE names. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FAULTY_DAEMON TEST_BIN_DIR "/faulty_heapd"

enum fault_kind {
    FAULT_NONE, /* and nothing is counted */
    FAULT_LIBRARY_FAILS,
    FAULT_DAEMON_FAILS,
    FAULT_DAEMON_DIES, /* also just before it commits a request, when it has most to undo */
};

struct fault {
    _Atomic enum fault_kind kind;
    _Atomic int64_t countdown; /* the call that takes it from 1 to 0 is the one */
    char call[32];             /* its name */
};

/* Makes the file, for the daemons that start later too. */
struct fault *fault_new(void);

static inline bool fault_has_struck(const struct fault *fault)
{
    return fault->countdown <= 0;
}
