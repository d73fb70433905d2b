/* Counted pages, shared by a checkpoint and all that descend from it.
 *
 * A page never moves, and never changes while it is counted, so reading one takes no lock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct page_store;

/* NULL if there is no memory, here and in page_store_take. */
struct page_store *page_store_new(void);
struct page_store *page_store_ref(struct page_store *store);
void page_store_unref(struct page_store *store);

/* Hold the lock to take, retain or release pages in a store that other checkpoints share. */
void page_store_lock(struct page_store *store);
void page_store_unlock(struct page_store *store);

/* A page to fill, counted once. */
unsigned char *page_store_take(struct page_store *store);
/* For `count` pages that follow each other in memory. */
void page_store_retain(const unsigned char *pages, uint32_t count);
void page_store_release(struct page_store *store, const unsigned char *pages, uint32_t count);

/* The size of all the pages that are in use. */
uint64_t page_store_bytes(const struct page_store *store);
