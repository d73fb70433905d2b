/* The inner loop of a scan: tests the values in one page, and keeps the candidates that pass. */
#pragma once

#include "tools/guest/chain.h"
#include "tools/guest/value.h"

enum {
    MATCH_MAX_SIZE = 256, /* of a text or a pattern, in bytes */
    MATCH_GROUP = 64,     /* bytes, which have one word of a bitmap */
    MATCH_GROUPS = HEAPD_PAGE_SIZE / MATCH_GROUP,
};

enum match_test {
    MATCH_ANY,
    MATCH_EQUAL,  /* bit for bit: to `low` if numeric, else to `pattern` wherever `mask` is set */
    MATCH_WITHIN, /* from `low` to `high` */
    /* The rest compare with the last scan. */
    MATCH_UNCHANGED,
    MATCH_CHANGED,
    MATCH_MORE,
    MATCH_LESS,
    MATCH_MOVED, /* by either `low` or `high` */
};

struct match {
    enum match_test test;
    bool numeric;
    struct value_type type; /* of a text or a pattern, only the size is set */
    uint32_t alignment;     /* a power of two */
    union value low, high;
    uint8_t pattern[MATCH_MAX_SIZE], mask[MATCH_MAX_SIZE];
};

/* A copy of a guest page, and of as much of the next one as its last value needs. */
struct page {
    struct place place;
    uint64_t candidates[MATCH_GROUPS]; /* a bit for each offset at which a value may start */
    _Alignas(MATCH_GROUP) uint8_t bytes[HEAPD_PAGE_SIZE + MATCH_MAX_SIZE];
};

/* How many of a page's `bytes` values of this size can reach. */
static inline uint32_t page_reach(uint32_t size, uint32_t alignment)
{
    return HEAPD_PAGE_SIZE + (uint32_t)room_under(size, alignment);
}

/* Processors do not prefetch across pages, so this lets the next page load while one is tested. */
static inline void page_prefetch(const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += MATCH_GROUP)
        __builtin_prefetch(bytes + at);
}

/* Makes a candidate of every aligned offset. */
void page_take_all(struct page *page, uint32_t alignment);
/* Drops the candidates below the offset `start`, and those from `end` on. */
void page_clip(struct page *page, uint64_t start, uint64_t end);
/* Tests the candidates, and counts those that pass. Unless none does, the others are dropped. `old`
 * has the last scan's bytes. */
uint32_t page_match(struct page *page, const struct match *match, const uint8_t *old);
/* The offsets of the first candidate and the last. False if there is none. */
bool page_bounds(const struct page *page, uint32_t *first, uint32_t *last);
/* Lists the candidates in order, and returns their count. */
size_t page_list(const struct page *page, uint16_t offsets[HEAPD_PAGE_SIZE]);
