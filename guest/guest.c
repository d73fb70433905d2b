/* What follows from a guest's map and blocks: what is still alive, what it costs, what backs it. */
#include "guest/guest.h"

#include <string.h>

void guest_copy_rest(struct guest *to, const struct guest *from)
{
    memcpy(to, from, offsetof(struct guest, map));
    memcpy(to->slivers, from->slivers,
           MIN(to->sliver_count, GUEST_MAX_SLIVERS) * sizeof(*to->slivers));
    to->pool_apart = from->pool_apart;
}

void guest_copy(struct guest *to, const struct guest *from)
{
    guest_copy_rest(to, from);
    guest_map_copy(&to->map, &from->map, (struct guest_margins){0});
}

void guest_begin(struct guest *guest)
{
    struct guest_map *map = &guest->map;

    /* Allocations that are told apart are counted afresh each time, and there are few. */
    if (guest_profile(guest)->allocations) {
        guest_map_touch_all(map);
        return;
    }
    map->unchanged = (struct guest_margins){map->count, map->count};
    map->unchanged_pages = guest->used + guest->exempt;
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        if (guest->blocks[slot].place == GUEST_BLOCK_POOLED)
            map->unchanged_pages -= guest->blocks[slot].count;
    }
}

static void source_unlock(struct guest_map *map, const struct guest_block *block)
{
    struct guest_slice slice = guest_map_cut(map, (uint32_t)block->backing, block->count);

    for (struct guest_fragment *fragment = slice.begin; fragment < slice.end; fragment++) {
        fragment->state = GUEST_PRIVATE;
        fragment->permissions = GUEST_READ_WRITE;
        fragment->tag = 0;
    }
}

static bool block_is_mapped(const struct guest *guest, const struct guest_block *block)
{
    struct guest_cursor cursor = {.guest = guest};
    struct guest_mapping mapping;

    while (guest_next_mapping(&cursor, &mapping)) {
        if (mapping.block == block)
            return true;
    }
    return false;
}

static void blocks_collect(struct guest *guest)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        struct guest_block *block = &guest->blocks[slot];

        if (!block->handle || block->open || block->exported || block_is_mapped(guest, block))
            continue;
        if (block->place == GUEST_BLOCK_SOURCED && !block->pin)
            source_unlock(&guest->map, block);
        *block = (struct guest_block){0};
    }
}

static uint32_t system_page_count(const struct guest_map *map)
{
    uint32_t count = 0;

    for (uint32_t i = guest_map_search(map, map->count, GUEST_CONFIG_PAGE);
         i < map->count && map->fragments[i].kind == GUEST_KIND_SYSTEM; i++)
        count += map->fragments[i].count;
    return count;
}

static void map_count_pages(struct guest *guest)
{
    const struct guest_profile *profile = guest_profile(guest);
    const struct guest_map *map = &guest->map;
    struct guest_margins same = guest_margins_within(map->unchanged, map->count);
    uint32_t exempt = profile->service_budget ? system_page_count(map) : 0;
    bool retained[GUEST_MAX_ALLOCATIONS + 1] = {0};

    guest->exempt += exempt;
    guest->used += map->unchanged_pages - exempt;
    for (uint32_t i = same.head; i < map->count - same.tail; i++) {
        const struct guest_fragment *fragment = &map->fragments[i];

        if (guest_fragment_is_allocated(fragment) && profile->allocations)
            retained[fragment->tag] = true;
        else
            guest->used += guest_fragment_own_pages(fragment);
    }
    for (uint32_t slot = 0; slot < GUEST_MAX_ALLOCATIONS; slot++) {
        if (!retained[slot + 1])
            guest->allocations[slot] = 0;
        guest->used += guest->allocations[slot];
    }
}

guest_result guest_finish(struct guest *guest)
{
    const struct guest_profile *profile = guest_profile(guest);
    uint32_t blocks = 0;

    blocks_collect(guest);
    guest_map_tidy(&guest->map);

    guest->used = guest->exempt = 0;
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &guest->blocks[slot];
        bool exempt = block->service && profile->service_budget;

        blocks += block->handle && !exempt;
        if (block->handle && block->place == GUEST_BLOCK_POOLED)
            *(exempt ? &guest->exempt : &guest->used) += block->count;
    }
    uint32_t service_pages = guest->exempt;
    map_count_pages(guest);

    if (guest->used > guest->budget)
        return profile->over_budget;
    if (service_pages > profile->service_budget || blocks > profile->blocks ||
        guest->map.count > profile->fragments)
        return GUEST_EXHAUSTED;
    return GUEST_OK;
}

struct guest_answer guest_answer(struct guest *guest, guest_result result, uint32_t value)
{
    if (result == GUEST_OK)
        result = guest_finish(guest);
    return (struct guest_answer){.result = result, .value = result == GUEST_OK ? value : 0};
}

void guest_end(struct guest *guest)
{
    guest_map_touch_all(&guest->map);
    guest->map.count = 0;
    guest->sliver_count = 0;
    memset(guest->threads, 0, sizeof(guest->threads));
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        struct guest_block *block = &guest->blocks[slot];

        block->open = false;
        block->pin = 0;
        if (block->place == GUEST_BLOCK_SOURCED)
            block->place = GUEST_BLOCK_POOLED; /* the pages are now the block's alone */
    }
    guest_finish(guest);
}

/* Adds a range that starts no earlier than the last one does. */
static size_t ranges_append(struct guest_range *ranges, size_t count, struct guest_range next)
{
    struct guest_range *last = &ranges[count ? count - 1 : 0];

    if (count == 0 || last->first + last->count < next.first) {
        ranges[count] = next;
        return count + 1;
    }
    last->count = MAX(last->count, next.first + next.count - last->first);
    return count;
}

static size_t pooled_ranges(const struct guest *guest, struct guest_range *sorted)
{
    size_t count = 0;

    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &guest->blocks[slot];
        size_t i = count;

        if (!block->handle || block->place != GUEST_BLOCK_POOLED)
            continue;
        for (count++; i > 0 && sorted[i - 1].first > (uint32_t)block->backing; i--)
            sorted[i] = sorted[i - 1];
        sorted[i] = (struct guest_range){(uint32_t)block->backing, block->count};
    }
    return count;
}

size_t guest_backing(const struct guest *guest, struct guest_margins margins,
                     struct guest_range ranges[GUEST_MAX_RANGES])
{
    struct guest_range pooled[GUEST_MAX_BLOCKS];
    size_t pooled_count = pooled_ranges(guest, pooled);
    size_t count = 0;

    margins = guest_margins_within(margins, guest->map.count);
    for (uint32_t i = margins.head; i < guest->map.count - margins.tail; i++) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];

        if (guest_fragment_is_own(fragment))
            count = ranges_append(ranges, count,
                                  (struct guest_range){fragment->first, fragment->count});
    }
    for (size_t i = 0; i < pooled_count; i++)
        count = ranges_append(ranges, count, pooled[i]);
    return count;
}

void guest_backing_beyond(const struct guest *guest, const struct guest *other,
                          struct guest_margins margins, guest_range_fn *found, void *context)
{
    struct guest_range ours[GUEST_MAX_RANGES];
    struct guest_range theirs[GUEST_MAX_RANGES];
    size_t their_count = guest_backing(other, margins, theirs);
    size_t our_count = guest ? guest_backing(guest, margins, ours) : 1;
    struct guest_window pool = guest_own_pool(other);
    uint32_t lowest = other->has_pool_apart ? pool.first : 0;
    size_t next = 0;

    if (!guest)
        ours[0] = (struct guest_range){lowest, pool.end - lowest};
    for (size_t i = 0; i < our_count; i++) {
        uint32_t end = ours[i].first + ours[i].count;

        for (uint32_t page = ours[i].first; page < end;) {
            while (next < their_count && theirs[next].first + theirs[next].count <= page)
                next++;

            struct guest_range shared =
                next < their_count ? theirs[next] : (struct guest_range){end, 0};
            if (shared.first > page)
                found(context, page, MIN(shared.first, end) - page);
            page = shared.first + shared.count;
        }
    }
}

const struct guest_block *guest_block_at(const struct guest *guest, int64_t page)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        if ((uint64_t)(page - guest->blocks[slot].backing) < guest->blocks[slot].count)
            return &guest->blocks[slot];
    }
    return NULL;
}

bool guest_uses(const struct guest *guest, int64_t page)
{
    const struct guest_fragment *fragment =
        (uint64_t)page < GUEST_KERNEL_END ? guest_map_find(&guest->map, (uint32_t)page) : NULL;

    return (fragment && guest_fragment_is_own(fragment)) || guest_block_at(guest, page);
}

bool guest_next_mapping(struct guest_cursor *cursor, struct guest_mapping *mapping)
{
    const struct guest *guest = cursor->guest;
    const struct guest_fragment *fragment = &guest->map.fragments[cursor->fragment];
    const struct guest_sliver *sliver = &guest->slivers[cursor->sliver];
    bool has_fragment = cursor->fragment < guest->map.count;

    if (cursor->sliver < guest->sliver_count &&
        (!has_fragment || sliver->address < guest_bytes(fragment->first))) {
        const struct guest_block *bank = &guest->blocks[sliver->tag - 1];

        *mapping = (struct guest_mapping){
            sliver->address,     sliver->size,  guest_offset(bank->backing) + sliver->offset,
            sliver->permissions, GUEST_PRIVATE, bank,
            bank->name};
        cursor->sliver++;
        return true;
    }
    if (!has_fragment)
        return false;
    *mapping = (struct guest_mapping){
        fragment->first * GUEST_PAGE_SIZE,
        guest_bytes(fragment->count),
        guest_offset(fragment->backing),
        fragment->permissions,
        fragment->state,
        fragment->kind == GUEST_KIND_BLOCK ? &guest->blocks[fragment->tag - 1] : NULL,
        fragment->label};
    cursor->fragment++;
    return true;
}
