#include "client/checkpoint/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/core/error.h"

_Alignas(max_align_t) const unsigned char zero_page[HEAPD_PAGE_SIZE];

static bool spans_resize(struct page_list *list, size_t capacity)
{
    struct page_span *spans = reallocarray(list->spans, capacity, sizeof *spans);

    if (!spans)
        return false;
    list->spans = spans;
    list->span_capacity = capacity;
    return true;
}

static bool span_continues(const struct page_span *span, struct page_span next)
{
    return next.first == span->first + span->count &&
           next.bytes == span->bytes + (size_t)span->count * HEAPD_PAGE_SIZE;
}

/* Takes over one count of each page, also if it fails. */
static int span_append(struct page_list *list, struct page_span span)
{
    size_t count = list->span_count;

    if (count > 0 && span_continues(&list->spans[count - 1], span)) {
        list->spans[count - 1].count += span.count;
    } else if (count < list->span_capacity || spans_resize(list, 2 * count + 64)) {
        list->spans[list->span_count++] = span;
    } else {
        page_store_release(list->store, span.bytes, span.count);
        return fail_errno("make a checkpoint");
    }
    list->page_count += span.count;
    return 0;
}

int page_list_copy(struct page_list *list, uint32_t page, const unsigned char *bytes)
{
    if (memcmp(bytes, zero_page, HEAPD_PAGE_SIZE) == 0)
        return 0;

    unsigned char *stored = page_store_take(list->store);
    if (!stored)
        return fail_errno("make a checkpoint");
    memcpy(stored, bytes, HEAPD_PAGE_SIZE);
    list->own_page_count++;
    return span_append(list, (struct page_span){page, 1, stored});
}

int page_list_share(struct page_list *list, struct page_cursor *from, uint32_t first, uint32_t end)
{
    int error = 0;

    while (!error && first < end) {
        const unsigned char *bytes = page_cursor_find(from, first);

        if (from->span == from->end)
            break;

        uint32_t next =
            bytes == zero_page ? from->span->first : from->span->first + from->span->count;
        struct page_span span = {first, (uint16_t)(MIN(next, end) - first), bytes};
        if (bytes != zero_page) {
            page_store_retain(bytes, span.count);
            error = span_append(list, span);
        }
        first = next;
    }
    return error;
}

void page_list_finish(struct page_list *list)
{
    if (list->span_count > 0)
        spans_resize(list, list->span_count);
}

void page_list_release(struct page_list *list)
{
    for (size_t i = list->span_count; i-- > 0;)
        page_store_release(list->store, list->spans[i].bytes, list->spans[i].count);
    free(list->spans);
}

static int span_compare(const void *key, const void *element)
{
    uint64_t page = *(const uint64_t *)key;
    const struct page_span *span = element;

    return page < span->first ? -1 : page - span->first >= span->count;
}

const unsigned char *page_list_find(const struct page_list *list, uint64_t page)
{
    const struct page_span *span =
        list->span_count == 0
            ? NULL
            : bsearch(&page, list->spans, list->span_count, sizeof *span, span_compare);

    return span ? span->bytes + (page - span->first) * HEAPD_PAGE_SIZE : zero_page;
}
