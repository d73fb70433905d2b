/* A list of numbered pages whose bytes live in a store. Pages that are zero are left out. */
#pragma once

#include "client/checkpoint/store.h"
#include "heapd.h"

/* Pages that follow each other in the store too, and so lie in one slab. It is packed because, in a
 * long ring, these can take more room than the pages that changed. */
struct __attribute__((packed)) page_span {
    uint32_t first;
    uint16_t count;
    const unsigned char *bytes;
};

struct page_list {
    struct page_store *store;
    struct page_span *spans; /* in ascending order */
    size_t span_count, span_capacity;
    uint32_t page_count;
    uint32_t own_page_count; /* that it did not share with another list */
};

extern _Alignas(max_align_t) const unsigned char zero_page[HEAPD_PAGE_SIZE];

/* Looks pages up in ascending order, in constant time for each. */
struct page_cursor {
    const struct page_span *span, *end;
};

/* `list` may be NULL, and then has no pages. */
static inline struct page_cursor page_cursor_start(const struct page_list *list)
{
    if (!list || list->span_count == 0)
        return (struct page_cursor){0};
    return (struct page_cursor){list->spans, list->spans + list->span_count};
}

/* The page's bytes, or zero_page. */
static inline const unsigned char *page_cursor_find(struct page_cursor *cursor, uint32_t page)
{
    while (cursor->span != cursor->end && cursor->span->first + cursor->span->count <= page)
        cursor->span++;
    if (cursor->span == cursor->end || page < cursor->span->first)
        return zero_page;
    return cursor->span->bytes + (size_t)(page - cursor->span->first) * HEAPD_PAGE_SIZE;
}

/* Add pages in ascending order, and hold the lock of a store that other lists share. */
int page_list_copy(struct page_list *list, uint32_t page, const unsigned char *bytes);
/* Shares the pages from `first` up to `end` that the cursor's list has. */
int page_list_share(struct page_list *list, struct page_cursor *from, uint32_t first, uint32_t end);
/* Gives up the room for more. */
void page_list_finish(struct page_list *list);
/* Needs the store's lock too. */
void page_list_release(struct page_list *list);

/* The page's bytes, or zero_page. */
const unsigned char *page_list_find(const struct page_list *list, uint64_t page);
