/* Memfds that survive the daemon in the descriptor store, and sparse private memory. */
#pragma once

#include "daemon/state/store.h"

/* A sparse memfd of sealed size that is stored and mapped. */
struct kept_file {
    unsigned char *base; /* NULL if there is no file */
    uint64_t size;
    const char *kind;
    uint32_t key;
    int descriptor;
};

bool kept_file_create(struct kept_file *file, const char *kind, uint32_t key, uint64_t size);
/* A file that an earlier daemon stored. */
bool kept_file_claim(struct kept_file *file, const char *kind, uint32_t key);
/* Maps a stored file for a while, and leaves it to be claimed. End with sparse_free. */
bool kept_file_borrow(struct kept_file *file, const char *kind, uint32_t key);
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

/* Test builds link tests/audit, which checks each commit against what really changed. */
__attribute__((weak)) void audit_map(const struct kept_file *file);
__attribute__((weak)) void audit_unmap(const struct kept_file *file);
__attribute__((weak)) void audit_commit(void);
