/* A client: one connection to the daemon, and all that is open through it. */
#pragma once

#include "client/core/descriptor.h"
#include "client/core/error.h"
#include "client/core/guard.h"
#include "proto/envelope.h"
#include "proto/spin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/un.h>

struct heapd_client {
    /* In a page that a forked child sees as zero. */
    _Atomic uint64_t *key;
    uint64_t forks_before; /* how often the process had forked when it connected */
    _Atomic bool gone;
    /* What threads have left to be sent by whoever has the lock. */
    _Atomic bool owes_nudge;
    struct posted *_Atomic posted;

    bool (*gives_up)(void *context); /* the program's, or NULL */
    void *context;

    pthread_mutex_t lock; /* for a call, and for what follows it here */
    struct sockaddr_un address;
    /* The first socket. The client lasts as long as it is open, and a forked child's copy keeps the
     * blocks allocated. */
    struct descriptor lifeline;
    /* The socket for after a restart. It is made in advance, so that a process that has run out of
     * descriptors can still resume. */
    struct descriptor successor;
    int socket; /* whichever of the two carries the calls, or -1 */
    uint64_t last_id;
    bool unanswered;      /* nobody waited for the reply to the last request */
    struct posted *begun; /* that request, if it must be sent again after a restart */
    char end_reason[256]; /* if the daemon gave one; constant once `gone` is set */
    unsigned char token[TOKEN_SIZE];
    struct spin spin;
    struct buffer output, input;
    struct arena arena;

    pthread_mutex_t handles_lock; /* for opening and closing; taken before `lock` */
    LIST_HEAD(, handle) handles;
};

/* A block that one thread frees can reach another by way of the daemon. That orders the two, in a
 * process that ThreadSanitizer cannot see. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define ORDER_BEFORE_DAEMON(client) __tsan_release(&(client)->last_id)
#define ORDER_AFTER_DAEMON(client) __tsan_acquire(&(client)->last_id)
#else
#define ORDER_BEFORE_DAEMON(client) ((void)0)
#define ORDER_AFTER_DAEMON(client) ((void)0)
#endif

/* 0 if the client can be used in this process. */
int client_check(const heapd_client *client);
/* Closes a descriptor of one of the client's handles, unless the program has closed it already. */
void client_close_descriptor(const heapd_client *client, struct descriptor *descriptor);

enum {
    NO_KEY = 1
};

/* A number above NO_KEY that is never repeated, but reads as 0 after a fork. NULL on failure. */
_Atomic uint64_t *key_new(void);
void key_renew(_Atomic uint64_t *key);
void key_free(_Atomic uint64_t *key);
