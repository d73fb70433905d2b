/* Makes the Nth allocation or system call fail, or kills the process there.
 *
 * The linker sends heapd's own calls through inject.c, in the test program and in faulty_heapd.
 * Both count down in one file, which $HEAPD_FAULT_FILE names. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "tests/support/daemon.h"

#define FAULTY_DAEMON TEST_BIN_DIR "/faulty_heapd"

enum fault_kind {
    FAULT_NONE, /* and nothing is counted */
    FAULT_LIBRARY_FAILS,
    FAULT_DAEMON_FAILS,
    FAULT_DAEMON_DIES, /* also just before each commit, when it has most to undo */
};

enum {
    FAULT_REQUEST_KINDS = 256
};

struct fault {
    _Atomic enum fault_kind kind;
    _Atomic int64_t countdown; /* the call that takes it from 1 to 0 is the one */
    char call[32];             /* its name */
    /* The daemon fills these in, by the number of each request's field. */
    struct {
        bool changes;  /* as its table of requests says */
        bool was_sent; /* while a fault could strike */
    } requests[FAULT_REQUEST_KINDS];
};

/* Makes the file, for the daemons that start later too. */
struct fault *fault_new(void);

/* Launches an ended faulty_heapd, whose start the countdown may strike. Returns whether it serves.
 * Otherwise it has ended as that kind of fault should end it. */
bool fault_launch(struct fault *armed, enum fault_kind kind, struct test_daemon *daemon);

static inline bool fault_has_struck(const struct fault *fault)
{
    return fault->countdown <= 0;
}
