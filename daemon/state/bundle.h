/* Bundles: many descriptors in one place of the store.
 *
 * systemd's time to reload grows with the square of the number of stored descriptors, and leases
 * would be half of them. A bundle is a socket with one unread message, which carries descriptors
 * and their names. It is never changed: a new one is stored, and then the old one is removed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    BUNDLE_SIZE = 64
};

/* Six characters: at the next start, a full store's names must fit one environment variable. */
struct stored_name {
    char text[8];
};

struct bundle {
    size_t count;
    struct stored_name names[BUNDLE_SIZE];
    int descriptors[BUNDLE_SIZE];
};

/* The socket, or -1 with errno set. */
int bundle_pack(const struct bundle *bundle);
/* Gives new descriptors, and leaves the message in the socket. False with errno set. */
bool bundle_unpack(int socket, struct bundle *bundle);
