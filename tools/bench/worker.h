/* One thread of a load test, with its share of the clients and of the request rate. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tools/bench/plan.h"
#include "tools/bench/tally.h"

struct worker {
    const struct plan *plan;
    uint32_t first_client, client_count;
    void *clients; /* the driver's own */
    pthread_t thread;
    uint64_t start_ns, stop_ns;
    uint64_t issued; /* requests, at a fixed rate */
    struct tally tally;
    /* For the thread that shows the progress. */
    _Atomic uint64_t ops_shown;
    atomic_bool finished;
    /* What ended it early: a HEAPD_E_*, or 0. */
    int error;
    char message[256];
};

/* A way to reach the daemon. `open` and `close` are outside the timed part. */
struct driver {
    size_t client_size;
    /* `client` starts out zeroed, and is closed even if it could not be opened. */
    bool (*open)(struct worker *worker, void *client, uint32_t index);
    void (*drive)(struct worker *worker);
    void (*close)(void *client);
};

extern const struct driver socket_driver, lease_driver;

/* Returns false. The first failure is kept. */
bool worker_fail(struct worker *worker, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Shows the progress so far. False once the time is up, or after Ctrl-C or a failure. */
bool worker_goes_on(struct worker *worker, uint64_t now_ns);
/* When the next request is due, at a fixed rate. It does not slip when the daemon is slow, so a
 * stall counts against every request that it kept waiting. */
uint64_t worker_due(const struct worker *worker);
/* Sleeps until shortly before `until_ns`, or until `fd` is readable. Callers poll through the rest,
 * so that the time it takes to wake up is not counted as the daemon's. */
void worker_doze(const struct worker *worker, int fd, uint64_t until_ns);
/* Notes when it stopped, and how many requests were overdue. */
void worker_finish(struct worker *worker);
