/* The model's few calls upward. Any free can leave an attachment or a heap with nothing to keep
 * it, but ending one involves every noun, so that code lives above them and registers here. */
#pragma once

#include "daemon/state/chore.h"

struct client;

extern struct hooks {
    chore_fn *end_attachment, *end_heap; /* teardown.c */
    void (*start_decay)(void);           /* decay.c */
    void (*hang_up)(struct client *);    /* the server: closes the sockets of an ended client */
} hooks;
