/* Memory blocks, and banks, which are blocks with a name that can be mapped in any part. */
#include <string.h>

#include "guest/guest.h"

enum {
    MAX_MIRROR_SIZE = 1 << 30
};

const struct guest_block *guest_block_find(const struct guest *guest, uint32_t handle)
{
    const struct guest_block *block = &guest->blocks[guest_block_slot(handle)];

    return block->open && block->handle == handle ? block : NULL;
}

const struct guest_block *guest_block_named(const struct guest *guest, const char *name)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        if (guest->blocks[slot].open && strcmp(guest->blocks[slot].name, name) == 0)
            return &guest->blocks[slot];
    }
    return NULL;
}

static uint8_t block_tag(uint32_t handle)
{
    return (uint8_t)(guest_block_slot(handle) + 1);
}

uint32_t guest_handle_new(struct guest *guest, uint32_t slot)
{
    guest->blocks_made = guest->blocks_made % ((1U << 24) / GUEST_MAX_BLOCKS - 1) + 1;
    return guest->blocks_made * GUEST_MAX_BLOCKS + slot;
}

/* Returns the block's handle, or 0 if there is no slot. */
static uint32_t block_add(struct guest *guest, struct guest_block block)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        if (guest->blocks[slot].handle)
            continue;
        block.handle = guest_handle_new(guest, slot);
        block.open = true;
        guest->blocks[slot] = block;
        return block.handle;
    }
    return 0;
}

/* A pooled block that has any of these pages, or NULL. */
static const struct guest_block *pool_occupant(const struct guest *guest, uint32_t first,
                                               uint32_t count)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &guest->blocks[slot];
        uint32_t start = (uint32_t)block->backing;

        if (block->place == GUEST_BLOCK_POOLED && start < first + count &&
            first < start + block->count)
            return block;
    }
    return NULL;
}

bool guest_pool_is_free(const struct guest *guest, uint32_t first, uint32_t count)
{
    return guest_window_holds(guest_own_pool(guest), first, count) &&
           !pool_occupant(guest, first, count);
}

bool guest_pool_place(const struct guest *guest, struct guest_block *block)
{
    struct guest_window pool = guest_own_pool(guest);
    uint32_t first = pool.first;

    for (const struct guest_block *other; (other = pool_occupant(guest, first, block->count));)
        first = (uint32_t)other->backing + other->count;
    block->backing = (int32_t)first;
    return guest_window_holds(pool, first, block->count);
}

static guest_result pool_take(const struct guest *guest, struct guest_block *block)
{
    if (!block->service && (uint64_t)guest->used + block->count > guest->budget)
        return guest_profile(guest)->over_budget;
    return guest_pool_place(guest, block) ? GUEST_OK : GUEST_EXHAUSTED;
}

struct source {
    uint8_t pin;
    bool may_be_image;
};

static bool may_be_source(const struct guest_fragment *fragment, const void *context)
{
    const struct source *source = context;

    return (guest_fragment_is_allocated(fragment) ||
            (source->may_be_image && fragment->kind == GUEST_KIND_LOADER)) &&
           fragment->permissions == GUEST_READ_WRITE &&
           (fragment->state == GUEST_PRIVATE || fragment->state == GUEST_CONTINUOUS) &&
           fragment->tag == source->pin;
}

static guest_result source_take(const struct guest *guest, struct guest_block *block,
                                uint32_t first)
{
    const struct guest_fragment *start = guest_map_find(&guest->map, first);

    block->place = GUEST_BLOCK_SOURCED;
    block->backing = (int32_t)first;
    block->pin = start ? start->tag : 0;
    return guest_map_covers(&guest->map, first, block->count, may_be_source,
                            &(struct source){block->pin, guest_profile(guest)->lenient_blocks})
               ? GUEST_OK
               : GUEST_WRONG_STATE;
}

static void source_lock(struct guest *guest, const struct guest_block *block)
{
    struct guest_slice slice = guest_map_cut(&guest->map, (uint32_t)block->backing, block->count);

    for (struct guest_fragment *fragment = slice.begin; fragment < slice.end; fragment++) {
        fragment->state = GUEST_LOCKED;
        fragment->permissions = block->permissions;
        fragment->tag = block_tag(block->handle);
    }
}

static guest_result request_check(const struct guest_block_request *request)
{
    if (!guest_is_aligned(request->address))
        return GUEST_MISALIGNED_ADDRESS;
    if (request->size == 0 || !guest_is_aligned(request->size) ||
        request->size > guest_bytes(GUEST_PAGES))
        return GUEST_MISALIGNED_SIZE;
    if ((request->permissions | request->other_permissions) > GUEST_READ_WRITE ||
        (request->service && request->address))
        return GUEST_BAD_COMBINATION;
    return GUEST_OK;
}

uint64_t guest_mirror_pages(uint8_t mirror, uint64_t length)
{
    uint64_t pages = guest_pages_for(length);

    return mirror & GUEST_CONSTANT ? pages : 2 * pages + (pages + 7) / 8;
}

struct guest_answer guest_block_create(struct guest *guest, struct guest_block_request request)
{
    uint32_t length = request.mirror ? (uint32_t)request.size : 0;

    if (request.mirror && request.size > MAX_MIRROR_SIZE)
        return guest_answer(guest, GUEST_MISALIGNED_SIZE, 0);
    if (request.mirror)
        request.size = guest_bytes(guest_mirror_pages(request.mirror, length));

    struct guest_block block = {
        .count = (uint32_t)(request.size / GUEST_PAGE_SIZE),
        .length = length,
        .mirror = request.mirror,
        .permissions = (uint8_t)request.permissions,
        .other_permissions = (uint8_t)request.other_permissions,
        .service = request.service,
    };
    guest_result result = request_check(&request);

    strncpy(block.name, request.name ? request.name : "block", sizeof(block.name) - 1);
    if (result == GUEST_OK)
        result = request.address ? source_take(guest, &block, request.address / GUEST_PAGE_SIZE)
                                 : pool_take(guest, &block);
    if (result != GUEST_OK)
        return guest_answer(guest, result, 0);

    block.handle = block_add(guest, block);
    if (block.handle && block.place == GUEST_BLOCK_SOURCED && !block.pin)
        source_lock(guest, &block);
    return guest_answer(guest, block.handle ? GUEST_OK : GUEST_EXHAUSTED, block.handle);
}

struct guest_answer guest_block_import(struct guest *guest, const struct guest_block *block,
                                       uint32_t origin, int32_t distance)
{
    if (!block || block->place == GUEST_BLOCK_FOREIGN || block->mirror)
        return guest_answer(guest, GUEST_BAD_HANDLE, 0);

    struct guest_block import = {
        .count = block->count,
        .backing = block->backing + distance,
        .origin = origin,
        .origin_handle = block->handle,
        .place = GUEST_BLOCK_FOREIGN,
        .permissions = block->other_permissions,
    };
    memcpy(import.name, block->name, sizeof(import.name));

    uint32_t handle = block_add(guest, import);
    return guest_answer(guest, handle ? GUEST_OK : GUEST_EXHAUSTED, handle);
}

void guest_block_set_exported(struct guest *guest, uint32_t handle, bool exported)
{
    guest->blocks[guest_block_slot(handle)].exported = exported;
}

bool guest_shares(const struct guest *guest)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++)
        if (guest->blocks[slot].exported || guest->blocks[slot].origin)
            return true;
    return false;
}

bool guest_imports(const struct guest *guest, uint32_t origin, uint32_t origin_handle)
{
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *block = &guest->blocks[slot];

        if (block->origin == origin && block->origin_handle == origin_handle)
            return true;
    }
    return false;
}

static uint32_t block_mapping_count(const struct guest_map *map, uint8_t tag)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < map->count; i++)
        count += map->fragments[i].kind == GUEST_KIND_BLOCK && map->fragments[i].tag == tag;
    return count;
}

struct guest_fragment guest_block_fragment(const struct guest_block *block, uint32_t first,
                                           uint32_t permissions)
{
    struct guest_fragment fragment = {
        .first = first,
        .count = block->count,
        .backing = block->backing,
        .permissions = (uint8_t)permissions,
        .state = GUEST_SHARED,
        .kind = GUEST_KIND_BLOCK,
        .tag = block_tag(block->handle),
    };

    memcpy(fragment.label, block->name, sizeof(fragment.label));
    return fragment;
}

static guest_result block_map(struct guest *guest, const struct guest_block *block,
                              uint32_t *address, uint32_t permissions)
{
    bool is_lenient = guest_profile(guest)->lenient_blocks;
    struct guest_window window = {is_lenient ? GUEST_HEAP_FIRST : GUEST_HEAP_END, GUEST_SHARED_END};
    uint32_t granted = block->service ? block->other_permissions : block->permissions;
    struct guest_fragment fragment = guest_block_fragment(
        block, *address / GUEST_PAGE_SIZE, permissions == GUEST_DONT_CARE ? granted : permissions);

    if (!guest_is_aligned(*address))
        return GUEST_MISALIGNED_ADDRESS;
    if (is_lenient && block->service && *address == 0) {
        window = guest_linear_window(false);
        if (!guest_map_find_gap(&guest->map, window, fragment.count, &fragment.first))
            return GUEST_EXHAUSTED;
        *address = fragment.first * GUEST_PAGE_SIZE;
    }
    if (!guest_window_holds(window, fragment.first, fragment.count))
        return GUEST_OUT_OF_RANGE;
    if (permissions != GUEST_DONT_CARE && (permissions & ~granted))
        return GUEST_BAD_COMBINATION;
    if (block_mapping_count(&guest->map, fragment.tag) >= GUEST_MAX_BLOCK_MAPPINGS ||
        guest->map.count >= guest_profile(guest)->fragments)
        return GUEST_EXHAUSTED;
    if (!guest_map_is_free(&guest->map, fragment.first, fragment.count))
        return GUEST_WRONG_STATE;
    guest_map_put(&guest->map, &fragment);
    return GUEST_OK;
}

struct guest_answer guest_block_map(struct guest *guest, uint32_t handle, uint32_t address,
                                    uint32_t permissions)
{
    const struct guest_block *block = guest_block_find(guest, handle);
    guest_result result = block ? block_map(guest, block, &address, permissions) : GUEST_BAD_HANDLE;

    return guest_answer(guest, result, address);
}

struct guest_answer guest_block_unmap(struct guest *guest, uint32_t handle, uint32_t address)
{
    const struct guest_fragment *fragment = guest_map_find(&guest->map, address / GUEST_PAGE_SIZE);

    if (!guest_block_find(guest, handle))
        return guest_answer(guest, GUEST_BAD_HANDLE, 0);
    if (!fragment || guest_bytes(fragment->first) != address ||
        fragment->kind != GUEST_KIND_BLOCK || fragment->tag != block_tag(handle))
        return guest_answer(guest, guest_profile(guest)->wrong_unmap, 0);
    guest_map_remove(&guest->map, fragment->first, fragment->count);
    return guest_answer(guest, GUEST_OK, address);
}

struct guest_answer guest_block_close(struct guest *guest, uint32_t handle)
{
    if (!guest_block_find(guest, handle))
        return guest_answer(guest, GUEST_BAD_HANDLE, 0);
    guest->blocks[guest_block_slot(handle)].open = false;
    return guest_answer(guest, GUEST_OK, 0);
}

bool guest_text_is_printable(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] < ' ' || text[i] > '~')
            return false;
    }
    return true;
}

bool guest_label_is_valid(const char *label, size_t length)
{
    return length < GUEST_LABEL_SIZE && guest_text_is_printable(label, length);
}
