/* Descriptors that outlive the daemon, in the service manager's store. Without a service
 * manager they are only held.
 *
 * A descriptor is stored before the record that names it commits, and forgotten after the record's
 * removal commits. Recovery forgets those that nothing claims. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    STORE_KEY_BITS = 30
};

/* Takes over the descriptors that the service manager passed. */
bool store_init(void);
bool store_is_present(void);
/* How many descriptors it has room for in all. */
uint64_t store_capacity(void);
/* From now on, stores leases in bundles (bundle.h). A bundle's descriptors count as in flight,
 * which can keep the other programs of the daemon's user from sending any. So a user's own daemon,
 * whose store is no burden on the system's manager, does not call this. */
void store_bundle_leases(void);
/* The listening socket from socket activation, or -1. */
int store_claim_listener(void);

/* A descriptor is named by the first letter of its kind, and the table_key of its record. */
bool store_keep(const char *kind, uint32_t key, int descriptor);
/* The descriptor that an earlier daemon kept, or -1. Claiming it keeps it in the store. */
int store_find(const char *kind, uint32_t key);
int store_claim(const char *kind, uint32_t key);
void store_forget(const char *kind, uint32_t key);
void store_forget_unclaimed(void);
/* Tells the clients of an earlier daemon to ask again, and changes nothing else. */
void store_wake_unclaimed(void);
