/* What a client has open: heaps, spaces, watches and so on. Each embeds a struct handle, through
 * which the client reaches it without knowing what it is. */
#pragma once

#include "client/core/client.h"

struct handle {
    const struct handle_kind *kind;
    const struct handle *parent; /* or NULL */
    LIST_ENTRY(handle) link;
};

struct handle_kind {
    /* Frees the object without telling the daemon. A disconnect discards the newest first, so an
     * object goes before those that it was made from. */
    void (*discard)(struct handle *handle);
    /* Optional. The daemon has ended the client, or is gone. Runs under the lock for calls. */
    void (*stop)(struct handle *handle);
};

void handle_add(heapd_client *client, struct handle *handle, const struct handle_kind *kind);
/* Discarding the parent will discard this handle first. */
void handle_set_parent(heapd_client *client, struct handle *handle, const struct handle *parent);
/* One of the handles that have this parent, or NULL. */
struct handle *handle_find_child(heapd_client *client, const struct handle *parent);
/* Takes the handle from the client's list, and discards it. */
void handle_discard(heapd_client *client, struct handle *handle);

/* Keeps other threads from opening and closing. It nests. In a forked child it does nothing, since
 * a thread of the parent may have held the lock at the fork. */
void handles_lock(heapd_client *client);
void handles_unlock(heapd_client *client);
