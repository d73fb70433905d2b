/* A checkpoint in memory: a space's state, its pages, and the emulator's blob.
 *
 * The pages of the guest and the whole pages of the blob live in a store that related checkpoints
 * share. A finished checkpoint never changes. */
#pragma once

#include <sys/queue.h>

#include "client/checkpoint/pages.h"
#include "client/space/halt.h"

struct heapd_checkpoint {
    TAILQ_ENTRY(heapd_checkpoint) link; /* in a rewind ring */
    struct page_store *store;
    struct page_list memory, blob;
    heapd_identity identity;
    uint64_t frame;
    const void *origin; /* stands for the handle that saved it; only ever compared */
    uint64_t sequence;  /* of that space's map */
    struct epoch epoch;
    struct space_description description;
    size_t state_size, blob_size;
    unsigned char *blob_tail;          /* what is left after the whole pages */
    unsigned char *_Atomic whole_blob; /* made for the first caller who asks */
    _Alignas(max_align_t) unsigned char state[];
};

/* To build one: checkpoint_new, fill `state` and `blob_tail`, checkpoint_describe, add the pages,
 * checkpoint_finish. heapd_checkpoint_free will do at any stage. */
int checkpoint_new(const heapd_checkpoint *base, size_t state_size, size_t blob_size,
                   heapd_checkpoint **checkpoint);
int checkpoint_describe(heapd_checkpoint *checkpoint);
void checkpoint_finish(heapd_checkpoint *checkpoint);

static inline uint32_t checkpoint_blob_pages(const heapd_checkpoint *checkpoint)
{
    return (uint32_t)(checkpoint->blob_size / HEAPD_PAGE_SIZE);
}

static inline size_t checkpoint_tail_size(const heapd_checkpoint *checkpoint)
{
    return checkpoint->blob_size % HEAPD_PAGE_SIZE;
}

void checkpoint_copy_blob(const heapd_checkpoint *checkpoint, unsigned char *out);
/* The pages of guest memory that it stands for, zero or not. */
uint64_t checkpoint_guest_pages(const heapd_checkpoint *checkpoint);
/* The bytes that it takes besides its pages. */
uint64_t checkpoint_overhead(const heapd_checkpoint *checkpoint);
