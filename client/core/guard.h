/* Keeping the calling thread as its program expects it. Each guard is written as a declaration, and
 * lasts until its block is left. */
#pragma once

#include <errno.h>
#include <pthread.h>

/* A cancellation in the library would leave a lock held or a call half made, so it must wait for
 * the program's next cancellation point. Guard whatever may reach one: close, send, recv, poll,
 * files, and the program's own hooks. */
#define DEFER_CANCELLATION                                                                         \
    __attribute__((cleanup(cancellation_restore), unused)) int cancel_state = cancellation_disable()

#define KEEP_ERRNO __attribute__((cleanup(errno_restore), unused)) int callers_errno = errno

static inline int cancellation_disable(void)
{
    int before;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

static inline void cancellation_restore(const int *before)
{
    pthread_setcancelstate(*before, NULL);
}

static inline void errno_restore(const int *before)
{
    errno = *before;
}
