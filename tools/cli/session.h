/* What lasts from one command of a script to the next: one connection, made when it is first
 * needed, and the heaps and spaces that are open on it. */
#pragma once

#include <heapd.h>

struct session {
    const char *socket_path; /* NULL for the default */
    uint64_t quota;          /* 0 for the default */
    bool json;
    bool in_script;
    heapd_client *client;
    struct handle *handles;
};

void session_deinit(struct session *session);

/* These return as the library does. A name has one handle for each value of `flags`. */
int session_client(struct session *session, heapd_client **client);
int session_heap(struct session *session, const char *name, unsigned flags, heapd_heap **heap);
int session_space(struct session *session, const char *name, unsigned flags, heapd_space **space);
/* Closes every heap and space that is open under `name`, so that a destroyed one can go. */
void session_forget(struct session *session, const char *name);
