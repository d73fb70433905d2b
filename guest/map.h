/* A guest's map: a sorted array of fragments, each a run of pages that are alike in every way. */
#pragma once

#include <stddef.h>
#include <sys/param.h>

#include "guest/profile.h"

enum {
    GUEST_LABEL_SIZE = 24
};

/* Where a fragment came from. The first four are backed at their own page number. */
enum {
    GUEST_KIND_LOADER, /* image and main stack */
    GUEST_KIND_SYSTEM, /* configuration, time, TLS */
    GUEST_KIND_HEAP,   /* ALLOC; the tag is its allocation, or the block that locks it, plus one */
    GUEST_KIND_LINEAR, /* likewise */
    GUEST_KIND_ALIAS,
    GUEST_KIND_BLOCK, /* a memory block or a bank; the tag is its slot plus one */
};

struct guest_fragment {
    uint32_t first, count;
    int32_t backing; /* of the first page; another space's lies outside this one's extent */
    uint32_t region_first, region_count; /* derived: what QueryMemory reports */
    uint8_t permissions, state, kind, tag;
    char label[GUEST_LABEL_SIZE];
};

enum {
    /* Edits may leave more fragments than any profile allows; the count is checked afterwards. */
    GUEST_MAP_ROOM = GUEST_MAX_FRAGMENTS + 1016,
    GUEST_MAP_SPARE = 1032, /* keeps `ends` where programs with an older library look for it */
};

/* How many fragments at the start and at the end of a map are as they were before its latest
 * change. The work of a change is in proportion to the rest. Zeros are always true. */
struct guest_margins {
    uint32_t head, tail;
};

struct guest_map {
    uint32_t count;
    struct guest_fragment fragments[GUEST_MAP_ROOM], spare[GUEST_MAP_SPARE];
    uint32_t ends[GUEST_MAP_ROOM]; /* of each fragment, packed so that a search stays in cache */
    struct guest_margins unchanged;
    uint32_t unchanged_pages; /* of the guest's own memory, in those fragments */
};

/* Consecutive fragments of a map. */
struct guest_slice {
    struct guest_fragment *begin, *end;
};

static inline uint32_t guest_fragment_end(const struct guest_fragment *fragment)
{
    return fragment->first + fragment->count;
}

static inline bool guest_fragment_is_own(const struct guest_fragment *fragment)
{
    return fragment->kind <= GUEST_KIND_LINEAR;
}

static inline bool guest_fragment_is_allocated(const struct guest_fragment *fragment)
{
    return fragment->kind == GUEST_KIND_HEAP || fragment->kind == GUEST_KIND_LINEAR;
}

/* The pages of the guest's own memory that a fragment stands for. */
static inline uint32_t guest_fragment_own_pages(const struct guest_fragment *fragment)
{
    return guest_fragment_is_own(fragment) ? fragment->count : 0;
}

/* Cuts margins down so that they do not overlap in a map of `count` fragments. */
static inline struct guest_margins guest_margins_within(struct guest_margins margins,
                                                        uint32_t count)
{
    uint32_t head = MIN(margins.head, count);

    return (struct guest_margins){head, MIN(margins.tail, count - head)};
}

/* What to add to one of the fragment's pages to get its backing page. */
static inline int64_t guest_fragment_shift(const struct guest_fragment *fragment)
{
    return (int64_t)fragment->backing - fragment->first;
}

/* The index of the first of `count` fragments that ends after `page`, or `count`. It stays within
 * these bounds even while the map is being overwritten. */
static inline uint32_t guest_map_search(const struct guest_map *map, uint32_t count, uint32_t page)
{
    uint32_t low = 0;

    /* A mask and not a branch, which random addresses would mispredict at every other step. */
    for (; count > 1; count -= count / 2)
        low += count / 2 & -(uint32_t)(map->ends[low + count / 2 - 1] <= page);
    return low + (count == 1 && map->ends[low] <= page);
}

/* ---- Reading a map that stands still ---- */

/* NULL if the page is not mapped. */
const struct guest_fragment *guest_map_find(const struct guest_map *map, uint32_t page);

bool guest_map_is_free(const struct guest_map *map, uint32_t first, uint32_t count);

typedef bool guest_fragment_test(const struct guest_fragment *fragment, const void *context);

/* Whether every page of the range is mapped and, if there is a test, passes it. */
bool guest_map_covers(const struct guest_map *map, uint32_t first, uint32_t count,
                      guest_fragment_test *test, const void *context);

/* Finds the lowest gap of `count` pages in the window. */
bool guest_map_find_gap(const struct guest_map *map, struct guest_window window, uint32_t count,
                        uint32_t *first);

/* Either fragment is NULL where its map has nothing. */
typedef void guest_change_fn(void *context, uint32_t first, uint32_t count,
                             const struct guest_fragment *was, const struct guest_fragment *now);

/* Reports, in address order, the pages that look different in a map and the one that replaced it.
 */
void guest_map_compare(const struct guest_map *old, const struct guest_map *new,
                       guest_change_fn *changed, void *context);

/* ---- Copying ---- */

/* Makes `to` a map of the fragments between the margins of `from`, with margins of zero. */
void guest_map_copy(struct guest_map *to, const struct guest_map *from,
                    struct guest_margins margins);
/* Replaces the fragments between the margins with `count` of another map's, from index `first`. */
void guest_map_splice(struct guest_map *map, struct guest_margins margins,
                      const struct guest_map *from, uint32_t first, uint32_t count);

/* ---- Editing; each edit adds at most two fragments ---- */

/* Comes before any change to the fragments that these calls do not make. */
void guest_map_touch_all(struct guest_map *map);

/* Splits fragments at the edges of the range, and returns those inside it. */
struct guest_slice guest_map_cut(struct guest_map *map, uint32_t first, uint32_t count);

void guest_map_remove(struct guest_map *map, uint32_t first, uint32_t count);

/* Replaces whatever was there. */
void guest_map_put(struct guest_map *map, const struct guest_fragment *fragment);

/* Joins neighbours that are alike, and derives the rest. */
void guest_map_tidy(struct guest_map *map);
