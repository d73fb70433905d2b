/* Watches, on names or on anything else. */
#pragma once

#include "client/core/handle.h"

/* Subscribes with a request that the daemon answers with a socket. The watch keeps a copy of the
 * request, to send again after a restart. */
int watch_new(heapd_client *client, Heapd__Request__BodyCase kind, void *body, heapd_watch **made);
/* The watch will end with that handle. */
void watch_set_parent(heapd_watch *watch, const struct handle *parent);
