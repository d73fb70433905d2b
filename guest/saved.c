/* Saving a guest as bytes, and reading it back from bytes that anyone may have written. The checks
 * here are the whole list of what the rest of guest/ takes for granted, so tests use them as the
 * validator.
 *
 * The layout of the bytes is version 1, and never changes: files hold it, and programs that run an
 * older library stage it for a restore. It is spelled out here field by field, so that the structs
 * in memory can change. A field that is not saved is loaded as zero. */
#include "guest/saved.h"

#include <assert.h>
#include <string.h>

enum {
    SAVED_VERSION = 0x48470001,
    SAVED_THREADS = 32,
    SAVED_BLOCKS = 64,
    SAVED_FIXED_SIZE = 3488, /* all but the fragments */
    SAVED_FRAGMENT_SIZE = 48,
};

static_assert(SAVED_THREADS == (int)GUEST_MAX_THREADS && SAVED_BLOCKS == (int)GUEST_MAX_BLOCKS,
              "other counts need a new version");

/* One description of the layout serves both directions. Saving only reads the guest, and loading
 * only reads the bytes. */
struct codec {
    unsigned char *bytes;
    bool saving;
};

#define FIELD(codec, field, size)                                                                  \
    do {                                                                                           \
        static_assert(sizeof(field) == (size), "a field of another size needs a new version");     \
        codec_copy(codec, &(field), size);                                                         \
    } while (0)

static void codec_copy(struct codec *codec, void *field, size_t size)
{
    if (codec->saving)
        memcpy(codec->bytes, field, size);
    else
        memcpy(field, codec->bytes, size);
    codec->bytes += size;
}

static void codec_block(struct codec *codec, struct guest_block *block)
{
    FIELD(codec, block->handle, 4);
    FIELD(codec, block->count, 4);
    FIELD(codec, block->backing, 4);
    FIELD(codec, block->origin, 4);
    FIELD(codec, block->origin_handle, 4);
    FIELD(codec, block->place, 1);
    FIELD(codec, block->permissions, 1);
    FIELD(codec, block->other_permissions, 1);
    FIELD(codec, block->pin, 1);
    FIELD(codec, block->open, 1);
    FIELD(codec, block->exported, 1);
    FIELD(codec, block->service, 1);
    codec_copy(codec, &(uint8_t){0}, 1);
    FIELD(codec, block->name, 24);
}

static void codec_fragment(struct codec *codec, struct guest_fragment *fragment)
{
    if (!codec->saving)
        *fragment = (struct guest_fragment){0};
    FIELD(codec, fragment->first, 4);
    FIELD(codec, fragment->count, 4);
    FIELD(codec, fragment->backing, 4);
    FIELD(codec, fragment->region_first, 4);
    FIELD(codec, fragment->region_count, 4);
    FIELD(codec, fragment->permissions, 1);
    FIELD(codec, fragment->state, 1);
    FIELD(codec, fragment->kind, 1);
    FIELD(codec, fragment->tag, 1);
    FIELD(codec, fragment->label, 24);
}

/* Returns the version. */
static uint32_t codec_guest(struct codec *codec, struct guest *guest, size_t fragment_count)
{
    uint32_t version = SAVED_VERSION;

    FIELD(codec, version, 4);
    FIELD(codec, guest->profile, 4);
    FIELD(codec, guest->budget, 4);
    FIELD(codec, guest->new_linear, 4);
    FIELD(codec, guest->blocks_made, 4);
    FIELD(codec, guest->used, 4);
    FIELD(codec, guest->exempt, 4);
    FIELD(codec, guest->allocations, 64);
    for (int i = 0; i < SAVED_THREADS; i++) {
        FIELD(codec, guest->threads[i].live, 1);
        FIELD(codec, guest->threads[i].pin, 1);
    }
    for (int i = 0; i < SAVED_BLOCKS; i++)
        codec_block(codec, &guest->blocks[i]);
    FIELD(codec, guest->map.count, 4);
    for (size_t i = 0; i < fragment_count; i++)
        codec_fragment(codec, &guest->map.fragments[i]);
    return version;
}

size_t guest_saved_size(const struct guest *guest)
{
    return SAVED_FIXED_SIZE + (size_t)guest->map.count * SAVED_FRAGMENT_SIZE;
}

void guest_save(const struct guest *guest, void *bytes)
{
    codec_guest(&(struct codec){bytes, true}, (struct guest *)guest, guest->map.count);
}

static bool label_is_sound(const char *label)
{
    return guest_label_is_valid(label, strnlen(label, GUEST_LABEL_SIZE));
}

static bool settings_are_sound(const struct guest *guest)
{
    if (guest->profile >= GUEST_PROFILES)
        return false;

    const struct guest_profile *profile = guest_profile(guest);
    for (uint32_t slot = 0; slot < GUEST_MAX_ALLOCATIONS; slot++) {
        if (guest->allocations[slot] > (slot < profile->allocations ? guest->budget : 0))
            return false;
    }
    return guest->budget > 0 && guest->budget <= profile->max_budget &&
           guest->map.count <= profile->fragments &&
           (guest->new_linear == profile->new_linear ||
            (guest->new_linear == 1 && profile->aliases));
}

static bool allocated_is_sound(const struct guest *guest, const struct guest_fragment *fragment)
{
    const struct guest_profile *profile = guest_profile(guest);
    bool linear = fragment->kind == GUEST_KIND_LINEAR;
    struct guest_window window = linear ? guest_linear_window(guest->new_linear)
                                        : (struct guest_window){GUEST_HEAP_FIRST, GUEST_HEAP_END};

    if (!guest_window_holds(window, fragment->first, fragment->count))
        return false;
    if (profile->allocations)
        return fragment->tag > 0 && fragment->tag <= profile->allocations &&
               fragment->state == (linear ? GUEST_CONTINUOUS : GUEST_PRIVATE);
    if (fragment->state != GUEST_LOCKED)
        return fragment->tag == 0 &&
               (fragment->state == GUEST_PRIVATE || fragment->state == GUEST_ALIASED ||
                (fragment->state == GUEST_CONTINUOUS && linear));
    return true;
}

/* Whether the fragment lies in the block that its tag names. */
static bool block_holds(const struct guest *guest, const struct guest_fragment *fragment)
{
    if (fragment->tag == 0 || fragment->tag > GUEST_MAX_BLOCKS)
        return false;

    const struct guest_block *block = &guest->blocks[fragment->tag - 1];
    return block->handle && fragment->backing >= block->backing &&
           (int64_t)fragment->backing + fragment->count <= (int64_t)block->backing + block->count;
}

static bool kind_is_sound(const struct guest *guest, const struct guest_fragment *fragment)
{
    const struct guest_profile *profile = guest_profile(guest);
    struct guest_window system = {
        GUEST_CONFIG_PAGE, GUEST_TLS_PAGE + profile->threads * GUEST_TLS_SIZE / GUEST_PAGE_SIZE};
    bool overlaps_system =
        fragment->first < system.end && guest_fragment_end(fragment) > system.first;

    if (!profile->kernel)
        return fragment->kind == GUEST_KIND_BLOCK && block_holds(guest, fragment);
    if (guest_fragment_is_own(fragment) && guest_fragment_shift(fragment) != 0)
        return false;
    if (fragment->kind == GUEST_KIND_SYSTEM)
        return guest_window_holds(system, fragment->first, fragment->count) &&
               fragment->state == GUEST_LOCKED;
    if (overlaps_system)
        return false;
    if (fragment->kind == GUEST_KIND_LOADER)
        return fragment->state == GUEST_CODE || fragment->state == GUEST_PRIVATE ||
               fragment->state == GUEST_LOCKED || fragment->state == GUEST_ALIASED;
    if (fragment->kind == GUEST_KIND_ALIAS)
        return profile->aliases && fragment->state == GUEST_ALIAS;
    if (fragment->kind == GUEST_KIND_BLOCK)
        return fragment->state == GUEST_SHARED && block_holds(guest, fragment);
    return guest_fragment_is_allocated(fragment) && allocated_is_sound(guest, fragment) &&
           (fragment->state != GUEST_LOCKED ||
            (block_holds(guest, fragment) &&
             guest->blocks[fragment->tag - 1].place == GUEST_BLOCK_SOURCED));
}

static bool fragments_are_sound(const struct guest *guest)
{
    struct guest_window rest = {0, guest_profile(guest)->end};

    for (uint32_t i = 0; i < guest->map.count; i++) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];

        if (fragment->count == 0 || !guest_window_holds(rest, fragment->first, fragment->count) ||
            fragment->permissions > GUEST_ANY_PERMISSION || fragment->state == GUEST_FREE ||
            !guest_state_name(fragment->state) || !label_is_sound(fragment->label) ||
            !kind_is_sound(guest, fragment))
            return false;
        rest.first = guest_fragment_end(fragment);
    }
    return true;
}

static bool allocations_are_sound(const struct guest *guest)
{
    uint32_t mapped[GUEST_MAX_ALLOCATIONS] = {0};

    for (uint32_t i = 0; guest_profile(guest)->allocations && i < guest->map.count; i++) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];

        if (!guest_fragment_is_allocated(fragment))
            continue;
        mapped[fragment->tag - 1] += fragment->count;
        if (mapped[fragment->tag - 1] > guest->allocations[fragment->tag - 1])
            return false;
    }
    return true;
}

static bool threads_are_sound(const struct guest *guest)
{
    const struct guest_profile *profile = guest_profile(guest);

    for (uint32_t slot = 0; slot < GUEST_MAX_THREADS; slot++) {
        const struct guest_thread *thread = &guest->threads[slot];
        uint32_t page = GUEST_TLS_PAGE + slot * GUEST_TLS_SIZE / GUEST_PAGE_SIZE;

        if (thread->pin > (thread->live ? profile->allocations : 0) ||
            (thread->live && (slot >= profile->threads || !guest_map_find(&guest->map, page))))
            return false;
    }
    return !profile->kernel || guest_map_covers(&guest->map, GUEST_CONFIG_PAGE, 3, NULL, NULL);
}

static bool is_held_by_block(const struct guest_fragment *fragment, const void *context)
{
    const struct guest_block *block = context;

    if (!guest_fragment_is_allocated(fragment))
        return false;
    return block->pin ? fragment->tag == block->pin
                      : fragment->state == GUEST_LOCKED &&
                            fragment->tag == guest_block_slot(block->handle) + 1;
}

static bool pooled_is_sound(const struct guest *guest, const struct guest_block *block)
{
    if (!guest_window_holds(guest_pool(guest_profile(guest), guest->budget),
                            (uint32_t)block->backing, block->count))
        return false;
    for (const struct guest_block *other = guest->blocks; other < block; other++) {
        if (other->place == GUEST_BLOCK_POOLED &&
            other->backing < (int64_t)block->backing + block->count &&
            block->backing < (int64_t)other->backing + other->count)
            return false;
    }
    return true;
}

static bool block_is_sound(const struct guest *guest, uint32_t slot)
{
    static const struct guest_block empty;
    const struct guest_block *block = &guest->blocks[slot];
    bool foreign = block->place == GUEST_BLOCK_FOREIGN;

    if (!block->handle)
        return memcmp(block, &empty, sizeof(empty)) == 0;
    if (guest_block_slot(block->handle) != slot || block->count == 0 ||
        block->count > GUEST_PAGES || !label_is_sound(block->name) ||
        (block->permissions | block->other_permissions) > GUEST_READ_WRITE ||
        block->pin > guest_profile(guest)->allocations || foreign != (block->origin != 0))
        return false;
    if (block->place == GUEST_BLOCK_SOURCED)
        return (uint32_t)block->backing < GUEST_KERNEL_END &&
               guest_map_covers(&guest->map, (uint32_t)block->backing, block->count,
                                is_held_by_block, block);
    return foreign || (block->place == GUEST_BLOCK_POOLED && pooled_is_sound(guest, block));
}

static bool is_aliased(const struct guest_fragment *fragment, const void *context)
{
    (void)context;
    return fragment->state == GUEST_ALIASED;
}

/* Whether aliases and aliased pages pair off one to one. */
static bool aliases_are_sound(const struct guest *guest)
{
    uint8_t taken[GUEST_KERNEL_END / 8] = {0};
    uint32_t unpaired = 0;

    for (uint32_t i = 0; i < guest->map.count; i++) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];
        uint32_t source = (uint32_t)fragment->backing;

        unpaired += fragment->state == GUEST_ALIASED ? fragment->count : 0;
        if (fragment->kind != GUEST_KIND_ALIAS)
            continue;
        if (source >= GUEST_KERNEL_END ||
            !guest_map_covers(&guest->map, source, fragment->count, is_aliased, NULL))
            return false;
        for (uint32_t page = source; page < source + fragment->count; page++, unpaired--) {
            if (taken[page / 8] & (1U << page % 8))
                return false;
            taken[page / 8] |= (uint8_t)(1U << page % 8);
        }
    }
    return unpaired == 0;
}

const char *guest_load(struct guest *guest, const void *bytes, size_t size)
{
    size_t fragment_count = (size - SAVED_FIXED_SIZE) / SAVED_FRAGMENT_SIZE;

    if (size < SAVED_FIXED_SIZE || fragment_count > GUEST_MAP_ROOM)
        return "its size is impossible";
    memset(guest, 0, offsetof(struct guest, map.fragments));
    if (codec_guest(&(struct codec){(void *)bytes, false}, guest, fragment_count) != SAVED_VERSION)
        return "it is of another version";
    guest->format = GUEST_FORMAT;
    if (!settings_are_sound(guest) || guest_saved_size(guest) != size)
        return "its profile, budget or size is wrong";
    if (!fragments_are_sound(guest))
        return "a mapping is out of place, or breaks the profile's rules";
    guest_map_tidy(&guest->map);
    if (!allocations_are_sound(guest))
        return "an allocation is smaller than its mappings";
    if (!threads_are_sound(guest))
        return "a thread or a system page is wrong";
    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        if (!block_is_sound(guest, slot))
            return "a memory block is wrong";
    }
    if (!aliases_are_sound(guest))
        return "an alias and its source do not match";
    return guest_finish(guest) == GUEST_OK ? NULL : "it is over the profile's limits";
}

static bool blocks_are_same(const struct guest_block *a, const struct guest_block *b)
{
    return a->handle == b->handle && a->count == b->count && a->backing == b->backing &&
           a->origin == b->origin && a->origin_handle == b->origin_handle && a->place == b->place;
}

const char *guest_succeed(struct guest *loaded, const struct guest *present)
{
    if (loaded->profile != present->profile || loaded->budget != present->budget)
        return "it is of another profile or budget";

    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        struct guest_block *then = &loaded->blocks[slot];
        const struct guest_block *now = &present->blocks[slot];

        if (then->place == GUEST_BLOCK_FOREIGN && !blocks_are_same(then, now))
            return "it has a block of another space, which this space does not have now";
        if (now->exported && !blocks_are_same(then, now))
            return "another space is using a block that it does not have";
        then->exported = now->exported;
    }
    guest_finish(loaded);
    return NULL;
}
