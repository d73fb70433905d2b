/* One number for all that the daemon shows of its state. */
#pragma once

#include <heapd.h>

/* Covers the clients, the heaps with their modes, the blocks with their owners and holders, the
 * names, and the spaces with their maps and contents. It leaves out ids and places, which differ
 * from one round to the next, and what is parked, since the library may do without a lease. */
uint64_t digest_take(heapd_client *viewer);

/* A hash of the numbers, in their order. */
#define DIGEST_OF(...)                                                                             \
    digest_of_bytes((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

uint64_t digest_of_bytes(const void *bytes, size_t size);
