/* The model's few calls upward. Any free can leave an attachment or a heap with nothing to keep
 * it, but ending one involves every noun, so that code lives above them and registers here. */
#pragma once

#include "daemon/state/chore.h"

struct client;
struct hosted_heap;

extern struct hooks {
    chore_fn *end_attachment, *end_heap; /* teardown.c */
    void (*start_decay)(void);           /* decay.c */
    void (*hang_up)(struct client *);    /* the server: closes the sockets of an ended client */
    void (*wake)(struct client *);       /* the server: handles its sleeping request again */

    /* queue/upkeep.c. Whatever serves the leases' frees serves the queues' too. */
    chore_fn *review_queue;
    bool (*collect_heap)(struct hosted_heap *);
    bool (*collect_all)(void);
    void (*wake_queues)(const struct client *);
} hooks;
