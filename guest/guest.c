/* What follows from a guest's map and blocks: what is still alive, what it costs, what backs it. */
#include "guest/guest.h"

#include <string.h>
#include <sys/param.h>

void guest_copy(struct guest *to, const struct guest *from)
{
    memcpy(to, from, offsetof(struct guest, map));
    guest_map_copy(&to->map, &from->map);
}

static void source_unlock(struct guest_map *map, uint32_t slot)
{
    for (uint32_t i = 0; i < map->count; i++) {
        struct guest_fragment *fragment = &map->fragments[i];

        if (guest_fragment_is_allocated(fragment) && fragment->state == GUEST_LOCKED &&
            fragment->tag == slot + 1) {
            fragment->state = GUEST_PRIVATE;
            fragment->permissions = GUEST_READ_WRITE;
            fragment->tag = 0;
        }
    }
}

static void blocks_collect(struct guest *guest)
{
    bool mapped[GUEST_MAX_BLOCKS + 1] = {0};

    for (uint32_t i = 0; i < guest->map.count; i++) {
        if (guest->map.fragments[i].kind == GUEST_KIND_BLOCK)
            mapped[guest->map.fragments[i].tag] = true;
    }
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        struct guest_block *block = &guest->blocks[slot];

        if (!block->handle || block->open || block->exported || mapped[slot + 1])
            continue;
        source_unlock(&guest->map, slot);
        *block = (struct guest_block){0};
    }
}

static void map_count_pages(struct guest *guest)
{
    const struct guest_profile *profile = guest_profile(guest);
    bool retained[GUEST_MAX_ALLOCATIONS + 1] = {0};

    for (uint32_t i = 0; i < guest->map.count; i++) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];

        if (guest_fragment_is_allocated(fragment) && profile->allocations)
            retained[fragment->tag] = true;
        else if (fragment->kind == GUEST_KIND_SYSTEM && profile->service_budget)
            guest->exempt += fragment->count;
        else if (guest_fragment_is_own(fragment))
            guest->used += fragment->count;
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
    guest->map.count = 0;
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

size_t guest_backing(const struct guest *guest, struct guest_range ranges[GUEST_MAX_RANGES])
{
    struct guest_range pooled[GUEST_MAX_BLOCKS];
    size_t pooled_count = pooled_ranges(guest, pooled);
    size_t count = 0;

    for (uint32_t i = 0; i < guest->map.count; i++) {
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
                          guest_range_fn *found, void *context)
{
    struct guest_range ours[GUEST_MAX_RANGES];
    struct guest_range theirs[GUEST_MAX_RANGES];
    size_t their_count = guest_backing(other, theirs);
    size_t our_count = guest ? guest_backing(guest, ours) : 1;
    size_t next = 0;

    if (!guest)
        ours[0] = (struct guest_range){0, guest_pool(guest_profile(other), other->budget).end};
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
