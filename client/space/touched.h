/* Which pages of a heap have been touched. Reading any other page through a mapping would make it
 * resident, so tools ask the kernel first, and remember the answers until the map changes. A stale
 * answer costs a page of memory, and never gives a wrong value. */
#pragma once

#include "guest/profile.h"

#include <stdatomic.h>
#include <stddef.h>

struct touched_pages {
    _Atomic uint64_t sequence; /* of the map for which the bits hold */
    _Atomic uint8_t *bits;     /* for each page of the heap */
    size_t size;
    const unsigned char *heap;
    int fd;
};

int touched_init(struct touched_pages *touched, int fd, const unsigned char *heap,
                 uint64_t reserved);
void touched_deinit(struct touched_pages *touched);
/* Forgets what was known under another map. */
void touched_follow(struct touched_pages *touched, uint64_t sequence);

static inline bool touched_is_known(const struct touched_pages *touched, const unsigned char *byte)
{
    size_t page = (size_t)(byte - touched->heap) / GUEST_PAGE_SIZE;

    return atomic_load_explicit(&touched->bits[page / 8], memory_order_relaxed) >> page % 8 & 1;
}

/* As memcpy from the heap, with zeros for untouched pages. */
void touched_read(struct touched_pages *touched, unsigned char *out, const unsigned char *from,
                  size_t size);

/* Asks the kernel how many of these bytes of the heap come before the first touched page, and how
 * many touched ones follow from there. If it cannot tell, all count as touched. */
uint64_t touched_find(const struct touched_pages *touched, const unsigned char *from, uint64_t size,
                      uint64_t *length);
