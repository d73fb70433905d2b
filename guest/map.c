/* Searching, comparing and editing a map. */
#include "guest/map.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

static uint32_t map_index(const struct guest_map *map, uint32_t page)
{
    return guest_map_search(map, map->count, page);
}

const struct guest_fragment *guest_map_find(const struct guest_map *map, uint32_t page)
{
    uint32_t index = map_index(map, page);

    return index < map->count && map->fragments[index].first <= page ? &map->fragments[index]
                                                                     : NULL;
}

bool guest_map_is_free(const struct guest_map *map, uint32_t first, uint32_t count)
{
    uint32_t index = map_index(map, first);

    return index == map->count || map->fragments[index].first >= first + count;
}

bool guest_map_covers(const struct guest_map *map, uint32_t first, uint32_t count,
                      guest_fragment_test *test, const void *context)
{
    uint32_t page = first;

    for (uint32_t i = map_index(map, first); page < first + count; page = map->ends[i++]) {
        if (i == map->count || map->fragments[i].first > page)
            return false;
        if (test && !test(&map->fragments[i], context))
            return false;
    }
    return true;
}

bool guest_map_find_gap(const struct guest_map *map, struct guest_window window, uint32_t count,
                        uint32_t *first)
{
    uint32_t page = window.first;

    for (uint32_t i = map_index(map, page); i < map->count; page = map->ends[i++]) {
        if (map->fragments[i].first >= page + count)
            break;
    }
    if (!guest_window_holds(window, page, count))
        return false;
    *first = page;
    return true;
}

static bool fragments_look_alike(const struct guest_fragment *a, const struct guest_fragment *b)
{
    return guest_fragment_shift(a) == guest_fragment_shift(b) && a->permissions == b->permissions &&
           a->state == b->state && memcmp(a->label, b->label, sizeof(a->label)) == 0;
}

/* Steps `*index` up to `page`, and lowers `*end` to where the answer stops being true. */
static const struct guest_fragment *map_follow(const struct guest_map *map, uint32_t *index,
                                               uint32_t page, uint32_t *end)
{
    if (*index < map->count && map->ends[*index] <= page)
        ++*index;
    if (*index == map->count)
        return NULL;

    const struct guest_fragment *fragment = &map->fragments[*index];
    bool inside = fragment->first <= page;
    *end = MIN(*end, inside ? map->ends[*index] : fragment->first);
    return inside ? fragment : NULL;
}

static bool fragments_match(const struct guest_map *a, uint32_t a_index, const struct guest_map *b,
                            uint32_t b_index)
{
    return memcmp(&a->fragments[a_index], &b->fragments[b_index], sizeof(*a->fragments)) == 0;
}

void guest_map_compare(const struct guest_map *old, const struct guest_map *new,
                       guest_change_fn *changed, void *context)
{
    uint32_t old_index = 0;
    uint32_t old_tail = old->count;
    uint32_t new_tail = new->count;

    /* Most changes leave a long head and a long tail as they were. */
    while (old_index < MIN(old_tail, new_tail) && fragments_match(old, old_index, new, old_index))
        old_index++;
    while (old_index < MIN(old_tail, new_tail) &&
           fragments_match(old, old_tail - 1, new, new_tail - 1)) {
        old_tail--;
        new_tail--;
    }

    uint32_t new_index = old_index;
    uint32_t stop = old_tail < old->count ? old->fragments[old_tail].first : GUEST_PAGES;
    for (uint32_t page = old_index ? old->ends[old_index - 1] : 0; page < stop;) {
        uint32_t end = GUEST_PAGES;
        const struct guest_fragment *was = map_follow(old, &old_index, page, &end);
        const struct guest_fragment *now = map_follow(new, &new_index, page, &end);

        if (was && now ? !fragments_look_alike(was, now) : was || now)
            changed(context, page, end - page, was, now);
        page = end;
    }
}

void guest_map_aliases(const struct guest_map *map, int64_t offset, uint64_t size,
                       guest_alias_fn *found, void *context)
{
    for (uint32_t i = 0; i < map->count; i++) {
        const struct guest_fragment *fragment = &map->fragments[i];
        int64_t start = (int64_t)fragment->backing * GUEST_PAGE_SIZE;
        int64_t from = MAX(offset, start);
        int64_t to = MIN(offset + (int64_t)size, start + (int64_t)guest_bytes(fragment->count));

        if (from < to)
            found(context, fragment, fragment->first * GUEST_PAGE_SIZE + (uint32_t)(from - start),
                  (uint64_t)(to - from));
    }
}

void guest_map_copy(struct guest_map *to, const struct guest_map *from)
{
    uint32_t count = from->count;

    to->count = count;
    memcpy(to->fragments, from->fragments, count * sizeof(*to->fragments));
    memcpy(to->ends, from->ends, count * sizeof(*to->ends));
}

/* Moves the fragments from index `from` onward to index `to`. */
static void map_shift(struct guest_map *map, uint32_t from, uint32_t to)
{
    uint32_t moved = map->count - from;

    assert(to + moved <= GUEST_MAP_ROOM);
    memmove(map->fragments + to, map->fragments + from, moved * sizeof(*map->fragments));
    memmove(map->ends + to, map->ends + from, moved * sizeof(*map->ends));
    map->count = to + moved;
}

/* Returns the index of the first fragment that starts at or after `page`. */
static uint32_t map_split(struct guest_map *map, uint32_t page)
{
    uint32_t index = map_index(map, page);

    if (index == map->count || map->fragments[index].first >= page)
        return index;

    map_shift(map, index, index + 1);
    struct guest_fragment *low = &map->fragments[index];
    struct guest_fragment *high = low + 1;
    low->count = page - low->first;
    map->ends[index] = page;
    high->first = page;
    high->count -= low->count;
    high->backing += (int32_t)low->count;
    return index + 1;
}

struct guest_slice guest_map_cut(struct guest_map *map, uint32_t first, uint32_t count)
{
    uint32_t begin = map_split(map, first);
    uint32_t end = map_split(map, first + count);

    return (struct guest_slice){map->fragments + begin, map->fragments + end};
}

void guest_map_remove(struct guest_map *map, uint32_t first, uint32_t count)
{
    uint32_t begin = map_split(map, first);

    map_shift(map, map_split(map, first + count), begin);
}

void guest_map_put(struct guest_map *map, const struct guest_fragment *fragment)
{
    uint32_t begin = map_split(map, fragment->first);

    map_shift(map, map_split(map, guest_fragment_end(fragment)), begin + 1);
    map->fragments[begin] = *fragment;
    map->ends[begin] = guest_fragment_end(fragment);
}

static bool fragments_share_region(const struct guest_fragment *low,
                                   const struct guest_fragment *high)
{
    return guest_fragment_end(low) == high->first && low->permissions == high->permissions &&
           low->state == high->state;
}

static void map_join(struct guest_map *map)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < map->count; i++) {
        const struct guest_fragment *next = &map->fragments[i];
        struct guest_fragment *last = &map->fragments[kept ? kept - 1 : 0];

        if (kept && fragments_share_region(last, next) && fragments_look_alike(last, next) &&
            last->kind == next->kind && last->tag == next->tag)
            last->count += next->count;
        else if (kept++ != i)
            map->fragments[kept - 1] = *next;
    }
    map->count = kept;
}

void guest_map_tidy(struct guest_map *map)
{
    struct guest_fragment *fragments = map->fragments;

    map_join(map);
    for (uint32_t i = 0; i < map->count;) {
        uint32_t first = fragments[i].first;
        uint32_t last = i;

        while (last + 1 < map->count &&
               fragments_share_region(&fragments[last], &fragments[last + 1]))
            last++;
        for (; i <= last; i++) {
            fragments[i].region_first = first;
            fragments[i].region_count = guest_fragment_end(&fragments[last]) - first;
            map->ends[i] = guest_fragment_end(&fragments[i]);
        }
    }
}
