/* A watch is a socket on which the daemon drops a byte when something changes. Watches are not
 * kept: when the daemon dies, the client sees its end close, and asks for another. */
#pragma once

#include "daemon/model/client.h"

LIST_HEAD(watch_list, watch);

/* Adds a watch to the list of the thing watched. It hears of one topic, or of all if that is empty,
 * and ends with the attachment `through`. Gives the client's end, or -1 after a refusal. */
int watch_new(struct watch_list *list, struct client *client, const void *through,
              const char *topic);
/* A watch with no socket, for the client's request that is waiting. It has the server handle that
 * again when it hears something, when it is closed, or at the client's `wait_deadline`. */
bool watch_for_request(struct watch_list *list, struct client *client, const void *through,
                       const char *topic);
/* NULL is fine. */
void watch_close(struct watch *watch);
/* Never blocks. A watcher that is behind has bytes waiting already. */
void watches_notify(const struct watch_list *list, const char *topic);
void watches_close_of(struct client *client, const void *through);
void watches_close_list(struct watch_list *list);
