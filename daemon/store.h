/* Descriptors that outlive the daemon, in the service manager's store, and the memory behind them.
 * Without a service manager they are only held.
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
/* The listening socket from socket activation, or -1. */
int store_claim_listener(void);

/* A descriptor is named by the first letter of its kind, and the table_key of its record. */
bool store_keep(const char *kind, uint32_t key, int descriptor);
/* The descriptor that an earlier daemon kept, or -1. */
int store_claim(const char *kind, uint32_t key);
void store_forget(const char *kind, uint32_t key);
void store_forget_unclaimed(void);
/* Tells the clients of an earlier daemon to ask again, and changes nothing else. */
void store_wake_unclaimed(void);

/* A sparse memfd of sealed size that is stored and mapped. */
struct kept_file {
    unsigned char *base; /* NULL if there is no file */
    uint64_t size;
    const char *kind;
    uint32_t key;
    int descriptor;
};

bool kept_file_create(struct kept_file *file, const char *kind, uint32_t key, uint64_t size);
bool kept_file_claim(struct kept_file *file, const char *kind, uint32_t key);
/* Does nothing if there is no file. */
void kept_file_destroy(struct kept_file *file);
/* A new descriptor for a client, or -1. The kernel keeps a read-only one so. */
int kept_file_share(const struct kept_file *file, bool read_only);
/* Gives pages back to the kernel; they read as zero. */
void kept_file_discard(const struct kept_file *file, uint64_t offset, uint64_t size);
uint64_t kept_file_resident(const struct kept_file *file);

/* Private zeroed memory that costs nothing until it is touched; NULL after a refusal. */
void *sparse_new(uint64_t size);
void sparse_free(void *memory, uint64_t size);
