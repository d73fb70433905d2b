/* The listening socket. */
#pragma once

#include <stdbool.h>

/* Binds `path` and listens there, for a supervisor. Returns the socket, or -1 after a refusal. */
int listener_bind(const char *path);
/* Takes the service manager's socket, or binds `path`. It replaces the socket of a daemon that has
 * died, and is refused beside one that lives. */
bool listener_open(const char *path);
/* Removes the socket, if this process bound it. */
void listener_close(void);
