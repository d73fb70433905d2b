/* A client: one connection to the daemon, and all that is open through it. */
#pragma once

#include "client/core/error.h"
#include "proto/envelope.h"
#include "proto/spin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/un.h>

struct heapd_client {
    /* In a page that a forked child sees as zero. */
    _Atomic uint64_t *key;
    _Atomic bool gone;
    _Atomic bool owes_nudge;

    pthread_mutex_t lock; /* for a call, and for what follows it here */
    struct sockaddr_un address;
    int lifeline; /* the first socket: the client lasts as long as it is open */
    int socket;   /* the same, until the daemon restarts; -1 while there is none */
    uint64_t last_id;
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
enum {
    NO_KEY = 1
};

/* A number above NO_KEY that is never repeated, but reads as 0 after a fork. NULL on failure. */
_Atomic uint64_t *key_new(void);
void key_renew(_Atomic uint64_t *key);
void key_free(_Atomic uint64_t *key);
