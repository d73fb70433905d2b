/* Requests that only look. Each drains the queued frees first, so that it sees what clients did. */
#pragma once

#include "daemon/client.h"

/* snapshot.c */

void snapshot_drop(struct client *client);
bool handle_snapshot(struct request *request, const Heapd__TakeSnapshot *take);
bool handle_snapshot_page(struct request *request);
bool handle_validate(struct request *request, const Heapd__Handle *handle);

/* listing.c */

/* Whether the client may see everyone's accounting. */
bool client_sees_all(const struct client *client);
bool handle_list(struct request *request);
