/* A checkpoint in memory: a space's state, the emulator's blob, and the pages that are not zero.
 *
 * Pages are named by backing page (see halt.h), and their bytes live in a store that related
 * checkpoints share. A finished checkpoint never changes. */
#pragma once

#include <sys/queue.h>

#include "client/checkpoint/store.h"
#include "client/space/halt.h"

/* Backing pages that follow each other in the store too. */
struct page_span {
    uint32_t first, count;
    const unsigned char *bytes;
};

struct heapd_checkpoint {
    TAILQ_ENTRY(heapd_checkpoint) link; /* in a rewind ring */
    struct page_store *store;
    struct page_span *spans; /* in ascending order */
    size_t span_count, span_capacity;
    uint32_t page_count;
    uint32_t own_page_count; /* that it did not share with its base */
    uint64_t frame;
    const void *origin;  /* where its space was mapped; only ever compared */
    uint64_t generation; /* of that space's map */
    struct space_description description;
    size_t state_size, blob_size;
    unsigned char *blob;
    _Alignas(max_align_t) unsigned char state[];
};

/* To build one: checkpoint_new, fill `state` and `blob`, checkpoint_describe, add the pages in
 * ascending order, checkpoint_finish. heapd_checkpoint_free will do at any stage. While adding
 * pages, hold the lock of a store that is shared with a base. */
int checkpoint_new(const heapd_checkpoint *base, size_t state_size, size_t blob_size,
                   heapd_checkpoint **checkpoint);
int checkpoint_describe(heapd_checkpoint *checkpoint);
int checkpoint_copy_page(heapd_checkpoint *checkpoint, uint32_t page, const unsigned char *bytes);
/* `stored` is one of the base's pages. */
int checkpoint_share_page(heapd_checkpoint *checkpoint, uint32_t page, const unsigned char *stored);
void checkpoint_finish(heapd_checkpoint *checkpoint);

/* The bytes that it takes besides its pages. */
uint64_t checkpoint_overhead(const heapd_checkpoint *checkpoint);

extern _Alignas(max_align_t) const unsigned char checkpoint_zero_page[HEAPD_PAGE_SIZE];

/* Looks pages up in ascending order, in constant time for each. */
struct page_cursor {
    const struct page_span *span, *end;
};

/* `checkpoint` may be NULL, and then has no pages. */
static inline struct page_cursor page_cursor_start(const heapd_checkpoint *checkpoint)
{
    if (!checkpoint || checkpoint->span_count == 0)
        return (struct page_cursor){0};
    return (struct page_cursor){checkpoint->spans, checkpoint->spans + checkpoint->span_count};
}

/* The page's bytes, or checkpoint_zero_page. */
static inline const unsigned char *page_cursor_find(struct page_cursor *cursor, uint32_t page)
{
    while (cursor->span != cursor->end && cursor->span->first + cursor->span->count <= page)
        cursor->span++;
    if (cursor->span == cursor->end || page < cursor->span->first)
        return checkpoint_zero_page;
    return cursor->span->bytes + (size_t)(page - cursor->span->first) * HEAPD_PAGE_SIZE;
}

/* Tells whether ranges hold pages that are asked for in ascending order. */
struct range_cursor {
    const struct guest_range *ranges;
    size_t count;
};

static inline bool range_cursor_holds(struct range_cursor *cursor, uint32_t page)
{
    for (; cursor->count > 0; cursor->ranges++, cursor->count--)
        if (page < cursor->ranges->first + cursor->ranges->count)
            return page >= cursor->ranges->first;
    return false;
}
