/* The listening socket. */
#pragma once

#include <stdbool.h>

/* Takes the service manager's socket, or binds `path`. It replaces the socket of a daemon that has
 * died, and is refused beside one that lives. */
bool listener_open(const char *path);
/* Removes the socket, if this daemon bound it. */
void listener_close(void);
