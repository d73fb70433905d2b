/* Inside the library: a client, and how to call the daemon.
 *
 * One request is in flight at a time, under the client's lock. That is what lets a call be sent
 * again after the daemon restarts, and still take effect once. */
#pragma once

#include "client/error.h"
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

    /* For opening and closing. Changing `heaps` takes this and then `lock`. */
    pthread_mutex_t handles_lock;
    LIST_HEAD(, heapd_heap) heaps;
    LIST_HEAD(, heapd_space) spaces;
    LIST_HEAD(, heapd_watch) watches;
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

/* client.c */

/* 0 if the client can be used in this process. */
int client_check(const heapd_client *client);
enum {
    NO_KEY = 1
};

/* A number above NO_KEY that is never repeated, but reads as 0 after a fork. NULL on failure. */
_Atomic uint64_t *key_new(void);
void key_renew(_Atomic uint64_t *key);
void key_free(_Atomic uint64_t *key);
/* Copies a caller's option struct, of any version, over a zeroed one. */
void options_copy(void *ours, size_t our_size, const void *theirs);

/* call.c */

/* Sends a request and waits for the reply, which must be of the kind `expected`. On success the
 * client stays locked and `*answer` valid until client_finish. `body` is NULL for an Empty. */
int client_call(heapd_client *client, Heapd__Request__BodyCase kind, ProtobufCMessage *body,
                Heapd__Reply__BodyCase expected, void *answer);
void client_finish(heapd_client *client);
/* A whole call that has an empty reply. */
int client_ask(heapd_client *client, Heapd__Request__BodyCase kind, ProtobufCMessage *body);
/* A whole call that has an empty reply and a descriptor, which becomes the caller's. */
int client_ask_descriptor(heapd_client *client, Heapd__Request__BodyCase kind,
                          ProtobufCMessage *body, int *descriptor);
/* Tells the daemon that leases were used: now, or when the call in flight ends. Never waits. */
void client_nudge(heapd_client *client);
/* Makes the lifeline, and says hello on it. */
int client_introduce(heapd_client *client, Heapd__Hello *hello);
