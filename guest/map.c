/* Searching, comparing and editing a map. */
#include "guest/map.h"

#include <assert.h>
#include <string.h>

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

void guest_map_compare(const struct guest_map *old, const struct guest_map *new,
                       guest_change_fn *changed, void *context)
{
    struct guest_margins same = guest_margins_within(new->unchanged, MIN(old->count, new->count));
    uint32_t old_index = same.head;
    uint32_t old_tail = old->count - same.tail;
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

/* Copies `count` fragments and their ends. The two places may overlap. */
static void fragments_move(struct guest_map *to, uint32_t to_index, const struct guest_map *from,
                           uint32_t from_index, uint32_t count)
{
    assert(to_index + count <= GUEST_MAP_ROOM);
    memmove(to->fragments + to_index, from->fragments + from_index, count * sizeof(*to->fragments));
    memmove(to->ends + to_index, from->ends + from_index, count * sizeof(*to->ends));
}

void guest_map_touch_all(struct guest_map *map)
{
    map->unchanged = (struct guest_margins){0};
    map->unchanged_pages = 0;
}

void guest_map_copy(struct guest_map *to, const struct guest_map *from,
                    struct guest_margins margins)
{
    uint32_t count = MIN(from->count, GUEST_MAP_ROOM);

    margins = guest_margins_within(margins, count);
    to->count = count - margins.head - margins.tail;
    fragments_move(to, 0, from, margins.head, to->count);
    guest_map_touch_all(to);
}

/* Moves the fragments from index `from` onward to index `to`. */
static void map_shift(struct guest_map *map, uint32_t from, uint32_t to)
{
    if (from != to)
        fragments_move(map, to, map, from, map->count - from);
    map->count += to - from;
}

void guest_map_splice(struct guest_map *map, struct guest_margins margins,
                      const struct guest_map *from, uint32_t first, uint32_t count)
{
    map_shift(map, map->count - margins.tail, margins.head + count);
    fragments_move(map, margins.head, from, first, count);
}

static bool map_is_untouched(const struct guest_map *map)
{
    return map->unchanged.head + map->unchanged.tail > map->count;
}

/* Takes the fragments from index `begin` up to `end` out of the margins. */
static void map_touch(struct guest_map *map, uint32_t begin, uint32_t end)
{
    struct guest_margins *same = &map->unchanged;

    if (map_is_untouched(map))
        *same = (struct guest_margins){begin, map->count - begin};
    while (same->head > begin)
        map->unchanged_pages -= guest_fragment_own_pages(&map->fragments[--same->head]);
    while (map->count - same->tail < end)
        map->unchanged_pages -=
            guest_fragment_own_pages(&map->fragments[map->count - same->tail--]);
}

/* Narrows the fragment at `index` to the pages from `first` up to `end`. */
static void fragment_narrow(struct guest_map *map, uint32_t index, uint32_t first, uint32_t end)
{
    struct guest_fragment *fragment = &map->fragments[index];

    fragment->backing += (int32_t)(first - fragment->first);
    fragment->first = first;
    fragment->count = end - first;
    map->ends[index] = end;
}

/* The fragments that overlap a range, and the parts of them that stick out at either side. */
struct overlap {
    uint32_t begin, end;
    bool has_low, has_high;
};

static struct overlap overlap_touch(struct guest_map *map, uint32_t first, uint32_t end)
{
    struct overlap overlap = {.begin = map_index(map, first), .end = map_index(map, end)};

    overlap.has_low = overlap.begin < map->count && map->fragments[overlap.begin].first < first;
    overlap.has_high = overlap.end < map->count && map->fragments[overlap.end].first < end;
    overlap.end += overlap.has_high;
    map_touch(map, overlap.begin, overlap.end);
    return overlap;
}

/* Leaves room for `count` fragments between the parts that stick out. Returns its index. It moves
 * the rest of the map only once. */
static uint32_t overlap_replace(struct guest_map *map, struct overlap overlap, uint32_t first,
                                uint32_t end, uint32_t count)
{
    uint32_t inside = overlap.begin + overlap.has_low;
    struct guest_fragment high = map->fragments[overlap.end - overlap.has_high];

    map_shift(map, overlap.end, inside + count + overlap.has_high);
    if (overlap.has_low)
        fragment_narrow(map, overlap.begin, map->fragments[overlap.begin].first, first);
    if (overlap.has_high) {
        map->fragments[inside + count] = high;
        fragment_narrow(map, inside + count, end, guest_fragment_end(&high));
    }
    return inside;
}

struct guest_slice guest_map_cut(struct guest_map *map, uint32_t first, uint32_t count)
{
    uint32_t end = first + count;
    struct overlap overlap = overlap_touch(map, first, end);
    uint32_t length = overlap.end - overlap.begin;
    struct guest_fragment low = map->fragments[overlap.begin];
    uint32_t inside = overlap_replace(map, overlap, first, end, length);

    if (overlap.has_low) {
        fragments_move(map, inside, map, overlap.begin, length);
        map->fragments[inside] = low;
        fragment_narrow(map, inside, first, guest_fragment_end(&low));
    }
    if (overlap.has_high)
        fragment_narrow(map, inside + length - 1, map->fragments[inside + length - 1].first, end);
    return (struct guest_slice){map->fragments + inside, map->fragments + inside + length};
}

void guest_map_remove(struct guest_map *map, uint32_t first, uint32_t count)
{
    if (count)
        overlap_replace(map, overlap_touch(map, first, first + count), first, first + count, 0);
}

void guest_map_put(struct guest_map *map, const struct guest_fragment *fragment)
{
    uint32_t first = fragment->first;
    uint32_t end = guest_fragment_end(fragment);
    uint32_t index = overlap_replace(map, overlap_touch(map, first, end), first, end, 1);

    map->fragments[index] = *fragment;
    map->ends[index] = end;
}

static bool fragments_share_region(const struct guest_fragment *low,
                                   const struct guest_fragment *high)
{
    return guest_fragment_end(low) == high->first && low->permissions == high->permissions &&
           low->state == high->state;
}

/* Touches the regions on either side of the change, which it may have joined or parted. */
static void map_touch_neighbours(struct guest_map *map)
{
    const struct guest_fragment *fragments = map->fragments;
    uint32_t begin = map->unchanged.head - (map->unchanged.head > 0);
    uint32_t end = map->count - map->unchanged.tail + (map->unchanged.tail > 0);

    while (begin > 0 && fragments_share_region(&fragments[begin - 1], &fragments[begin]))
        begin--;
    while (end < map->count && fragments_share_region(&fragments[end - 1], &fragments[end]))
        end++;
    map_touch(map, begin, end);
}

static void map_join(struct guest_map *map)
{
    uint32_t begin = map->unchanged.head;
    uint32_t end = map->count - map->unchanged.tail;
    uint32_t kept = begin;

    for (uint32_t i = begin; i < end; i++) {
        const struct guest_fragment *next = &map->fragments[i];
        struct guest_fragment *last = &map->fragments[kept - (kept > begin)];

        if (kept > begin && fragments_share_region(last, next) &&
            fragments_look_alike(last, next) && last->kind == next->kind && last->tag == next->tag)
            last->count += next->count;
        else if (kept++ != i)
            map->fragments[kept - 1] = *next;
    }
    map_shift(map, end, kept);
}

void guest_map_tidy(struct guest_map *map)
{
    struct guest_fragment *fragments = map->fragments;

    if (map_is_untouched(map))
        return;
    map_touch_neighbours(map);
    map_join(map);

    uint32_t end = map->count - map->unchanged.tail;
    for (uint32_t i = map->unchanged.head; i < end;) {
        uint32_t first = fragments[i].first;
        uint32_t last = i;

        while (last + 1 < end && fragments_share_region(&fragments[last], &fragments[last + 1]))
            last++;
        for (; i <= last; i++) {
            fragments[i].region_first = first;
            fragments[i].region_count = guest_fragment_end(&fragments[last]) - first;
            map->ends[i] = guest_fragment_end(&fragments[i]);
        }
    }
}
