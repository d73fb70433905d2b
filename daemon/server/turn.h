/* Turns: how connections share the loop.
 *
 * In a turn a connection is read once, served until its input, its time or its room for replies
 * runs out, and written once. It works in buffers that all connections share, and keeps only what
 * is left over. While replies are left over it is not read, so a client that does not read is
 * paused. After a slow turn it rests for as long, if anyone else is active. And in one pass of
 * the loop a user gets only a few milliseconds, however many connections they have. While its
 * request is asleep on a watch, a connection is polled only for a hang-up. */
#pragma once

#include "daemon/server/connection.h"

bool turns_init(void);
void turn_on_ready(uv_poll_t *poll, int status, int events);
/* Takes the connection out of the line of those that wait for a turn. */
void turn_forget(struct connection *connection);
/* Whether the connection is being served, in which case the turn will close it when it ends. */
bool turn_is_serving(const struct connection *connection);
