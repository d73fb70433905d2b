/* Memfds that survive the daemon in the descriptor store, and sparse private memory. */
#pragma once

#include "daemon/state/store.h"

/* A sparse memfd that is stored. It can never shrink, so nobody can cause a SIGBUS in another. */
struct kept_file {
    unsigned char *base; /* NULL until it is mapped */
    uint64_t size;       /* of the mapping */
    const char *kind;    /* NULL if there is no file */
    uint32_t key;
    int descriptor;
};

/* A file of fixed size, mapped whole: a new one, or one that an earlier daemon stored. */
bool kept_file_create(struct kept_file *file, const char *kind, uint32_t key, uint64_t size);
bool kept_file_claim(struct kept_file *file, const char *kind, uint32_t key);
/* As kept_file_claim, but leaves the file to be claimed later. End with sparse_free. */
bool kept_file_borrow(struct kept_file *file, const char *kind, uint32_t key);

/* A file that starts empty and grows, and of which the caller maps any part. */
bool kept_file_create_growing(struct kept_file *file, const char *kind, uint32_t key);
bool kept_file_claim_growing(struct kept_file *file, const char *kind, uint32_t key);
bool kept_file_map(struct kept_file *file, uint64_t offset, uint64_t size);
/* Makes it at least this long. */
bool kept_file_grow(const struct kept_file *file, uint64_t length);

/* Does nothing if there is no file. */
void kept_file_destroy(struct kept_file *file);
/* A new descriptor for a client, or -1. The kernel keeps a read-only one so. */
int kept_file_share(const struct kept_file *file, bool read_only);
/* Makes a range read as zero, and gives its whole pages back to the kernel. */
void kept_file_discard(const struct kept_file *file, uint64_t offset, uint64_t size);
uint64_t kept_file_resident(const struct kept_file *file);
/* The first offset from this one that is not in a hole, or UINT64_MAX. */
uint64_t kept_file_next_data(const struct kept_file *file, uint64_t offset);

/* Private zeroed memory that costs nothing until it is touched; NULL after a refusal. */
void *sparse_new(uint64_t size);
/* Only address space, which `ulimit -d` and strict overcommit do not count until it is opened. */
void *sparse_reserve(uint64_t size);
bool sparse_open(void *memory, uint64_t size);
void sparse_free(void *memory, uint64_t size);
/* The same without stalling the loop, for memory that may be large and resident. */
void sparse_free_soon(void *memory, uint64_t size);

/* Test builds link tests/audit, which checks each commit against what really changed. */
__attribute__((weak)) void audit_map(const struct kept_file *kept);
__attribute__((weak)) void audit_unmap(const struct kept_file *kept);
__attribute__((weak)) void audit_commit(void);
