/* Watches, on names or on anything else. */
#pragma once

#include "client/core/client.h"

/* Subscribes with a request that the daemon answers with a socket. The watch keeps a copy of the
 * request, to send again after a restart. */
int watch_new(heapd_client *client, Heapd__Request__BodyCase kind, void *body, heapd_watch **made);
