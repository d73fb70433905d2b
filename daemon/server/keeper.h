/* What the daemon needs of a service manager: a process that outlives it, and keeps its socket and
 * its stored descriptors. A keeper speaks systemd's protocol for that, as sd_notify(3) and
 * sd_listen_fds(3) describe it, so the daemon cannot tell the two apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/un.h>

struct keeper {
    int listener;
    int notifications; /* a socket: call keeper_receive whenever it is readable */
    struct sockaddr_un address;
    struct stored_descriptor *store;
    size_t count, capacity;
    bool is_ready; /* the latest daemon has said that it serves */
};

/* Binds the socket for notifications beside `socket_path`, where `listener` listens. Descriptors 0
 * to 2 must be open. */
bool keeper_init(struct keeper *keeper, int listener, const char *socket_path, size_t capacity);
/* Drops the store, and removes the socket for notifications. The listener stays the caller's. */
void keeper_deinit(struct keeper *keeper);

/* Acts on all the notifications that are waiting. */
void keeper_receive(struct keeper *keeper);

/* As fork(2). The child has the descriptors and the environment that a daemon expects, and is
 * killed if the keeper dies. */
pid_t keeper_fork(struct keeper *keeper);
