/* Counted pages, in slabs of 2 MiB whose first page holds the counts.
 *
 * malloc would cost a page fault for each page saved and a cache miss for each count. A slab can be
 * one huge page, and its counts lie together. */
#include "client/checkpoint/store.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "client/core/aligned.h"
#include "heapd.h"

enum {
    SLAB_PAGES = 512,
    SLAB_SIZE = SLAB_PAGES * HEAPD_PAGE_SIZE,
    /* A full ring empties slabs as fast as it fills them, and a new one must be cleared. */
    MAX_SPARE_SLABS = 8,
};

struct slab {
    LIST_ENTRY(slab) link; /* while it has a free page */
    uint32_t counts[SLAB_PAGES];
    uint16_t free_pages[SLAB_PAGES];
    uint32_t free_count;
};

static_assert(sizeof(struct slab) <= HEAPD_PAGE_SIZE, "the header takes one page");

struct page_store {
    LIST_ENTRY(page_store) link;
    atomic_size_t references;
    atomic_size_t page_count;
    pthread_mutex_t lock;
    LIST_HEAD(, slab) roomy;
    struct slab *spares[MAX_SPARE_SLABS]; /* empty */
    size_t spare_count;
};

/* A fork locks every store, so that a child finds each whole, and can use the checkpoints that it
 * inherited. */
static LIST_HEAD(, page_store) stores;
static pthread_mutex_t stores_lock = PTHREAD_MUTEX_INITIALIZER;

static void stores_lock_all(void)
{
    struct page_store *store;

    pthread_mutex_lock(&stores_lock);
    LIST_FOREACH (store, &stores, link)
        page_store_lock(store);
}

static void stores_unlock_all(void)
{
    struct page_store *store;

    LIST_FOREACH (store, &stores, link)
        page_store_unlock(store);
    pthread_mutex_unlock(&stores_lock);
}

__attribute__((constructor)) static void stores_watch_forks(void)
{
    pthread_atfork(stores_lock_all, stores_unlock_all, stores_unlock_all);
}

/* Aligned to its size, so that a page finds its slab by masking. */
static struct slab *slab_new(bool huge)
{
    struct slab *slab = map_aligned(SLAB_SIZE, SLAB_SIZE, PROT_READ | PROT_WRITE, -1);

    if (!slab)
        return NULL;
    madvise(slab, SLAB_SIZE, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    for (uint16_t page = SLAB_PAGES - 1; page > 0; page--)
        slab->free_pages[slab->free_count++] = page;
    return slab;
}

static struct slab *slab_of(const unsigned char *page)
{
    return (struct slab *)(page - (uintptr_t)page % SLAB_SIZE);
}

static uint16_t slab_index_of(const unsigned char *page)
{
    return (uint16_t)((uintptr_t)page % SLAB_SIZE / HEAPD_PAGE_SIZE);
}

struct page_store *page_store_new(void)
{
    struct page_store *store = malloc(sizeof *store);

    if (!store)
        return NULL;
    *store = (struct page_store){.references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&stores_lock);
    LIST_INSERT_HEAD(&stores, store, link);
    pthread_mutex_unlock(&stores_lock);
    return store;
}

struct page_store *page_store_ref(struct page_store *store)
{
    store->references++;
    return store;
}

void page_store_unref(struct page_store *store)
{
    if (store && --store->references == 0) {
        pthread_mutex_lock(&stores_lock);
        LIST_REMOVE(store, link);
        pthread_mutex_unlock(&stores_lock);
        while (store->spare_count > 0)
            munmap(store->spares[--store->spare_count], SLAB_SIZE);
        pthread_mutex_destroy(&store->lock);
        free(store);
    }
}

void page_store_lock(struct page_store *store)
{
    pthread_mutex_lock(&store->lock);
}

void page_store_unlock(struct page_store *store)
{
    pthread_mutex_unlock(&store->lock);
}

unsigned char *page_store_take(struct page_store *store)
{
    struct slab *slab = LIST_FIRST(&store->roomy);

    if (!slab) {
        /* A small guest should not cost a huge page. */
        slab = store->spare_count > 0 ? store->spares[--store->spare_count]
                                      : slab_new(store->page_count > 0);
        if (!slab)
            return NULL;
        LIST_INSERT_HEAD(&store->roomy, slab, link);
    }
    size_t index = slab->free_pages[--slab->free_count];

    if (slab->free_count == 0)
        LIST_REMOVE(slab, link);
    slab->counts[index] = 1;
    store->page_count++;
    return (unsigned char *)slab + index * HEAPD_PAGE_SIZE;
}

void page_store_retain(const unsigned char *pages, uint32_t count)
{
    uint32_t *counts = &slab_of(pages)->counts[slab_index_of(pages)];

    for (uint32_t i = 0; i < count; i++)
        counts[i]++;
}

void page_store_release(struct page_store *store, const unsigned char *pages, uint32_t count)
{
    struct slab *slab = slab_of(pages);
    uint32_t free_before = slab->free_count;

    /* Backward, so that they are taken again in order. */
    while (count > 0) {
        uint16_t index = (uint16_t)(slab_index_of(pages) + --count);

        if (--slab->counts[index] == 0)
            slab->free_pages[slab->free_count++] = index;
    }
    store->page_count -= slab->free_count - free_before;
    if (free_before == 0 && slab->free_count > 0)
        LIST_INSERT_HEAD(&store->roomy, slab, link);
    if (slab->free_count == SLAB_PAGES - 1) {
        LIST_REMOVE(slab, link);
        if (store->spare_count < MAX_SPARE_SLABS)
            store->spares[store->spare_count++] = slab;
        else
            munmap(slab, SLAB_SIZE);
    }
}

uint64_t page_store_bytes(const struct page_store *store)
{
    return (uint64_t)store->page_count * HEAPD_PAGE_SIZE;
}
