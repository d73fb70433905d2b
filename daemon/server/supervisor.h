/* `heapd --supervise`: the daemon's parent where there is no systemd. */
#pragma once

/* Listens on the socket, and starts a daemon whenever there is none. It returns only in each new
 * daemon's process. Its own exits when it is told to stop, or if the first daemon cannot start. */
void supervise(const char *socket_path);
