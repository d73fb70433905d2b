/* A server that only sends back what it is sent, from one thread, as the daemon has. The time that
 * it takes is what the machine's sockets and scheduler add to every request. */
#pragma once

#include "tools/cli/call.h"

struct echo;

/* False if the call fails. `*echo` is set only on success. */
bool echo_start(struct call *call, struct echo **echo);
/* Returns a new connection's socket, or -1 with errno set. */
int echo_connect(struct echo *echo);
/* Close all the connections first. NULL is fine. */
void echo_stop(struct echo *echo);
