/* Saving a guest as bytes, and reading it back from bytes that anyone may have written. The checks
 * here are the whole list of what the rest of guest/ takes for granted, so tests use them as the
 * validator.
 *
 * A version's layout never changes: files hold it, and programs that run an older library stage it
 * for a restore. It is spelled out here field by field, so that the structs in memory can change. A
 * field that is not saved is loaded as zero. Version 2 adds to version 1, and a guest that needs
 * none of the additions is still saved as version 1. */
#include "guest/saved.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAVED_VERSION_1 = 0x48470001,
    SAVED_VERSION_2 = 0x48470002,
    SAVED_THREADS = 32,
    SAVED_BLOCKS = 64,
    SAVED_FIXED_SIZE = 3488, /* all but the fragments */
    SAVED_FRAGMENT_SIZE = 48,
    SAVED_POOL_SIZE = 8,
    SAVED_SLIVER_SIZE = 14,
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
    FIELD(codec, block->mirror, 1);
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

static void codec_fixed_part(struct codec *codec, struct guest *guest, uint32_t *version)
{
    FIELD(codec, *version, 4);
    FIELD(codec, guest->profile, 4);
    FIELD(codec, guest->budget, 4);
    FIELD(codec, guest->new_linear, 1);
    FIELD(codec, guest->has_pool_apart, 1);
    FIELD(codec, guest->sliver_count, 2);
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
}

static void codec_rest(struct codec *codec, struct guest *guest, uint32_t version)
{
    for (uint32_t i = 0; i < guest->map.count; i++)
        codec_fragment(codec, &guest->map.fragments[i]);
    if (version == SAVED_VERSION_1)
        return;
    FIELD(codec, guest->pool_apart.first, 4);
    FIELD(codec, guest->pool_apart.end, 4);
    for (uint32_t i = 0; i < guest->sliver_count; i++) {
        struct guest_sliver *sliver = &guest->slivers[i];

        if (!codec->saving)
            *sliver = (struct guest_sliver){0};
        FIELD(codec, sliver->address, 4);
        FIELD(codec, sliver->size, 4);
        FIELD(codec, sliver->offset, 4);
        FIELD(codec, sliver->permissions, 1);
        FIELD(codec, sliver->tag, 1);
    }
}

static uint32_t version_for(const struct guest *guest)
{
    bool needs_more = guest->has_pool_apart;

    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++)
        needs_more |= guest->blocks[slot].mirror ||
                      (guest->profile == GUEST_CUSTOM && guest->blocks[slot].origin);
    return needs_more ? SAVED_VERSION_2 : SAVED_VERSION_1;
}

static size_t size_in_version(const struct guest *guest, uint32_t version)
{
    size_t added = SAVED_POOL_SIZE + (size_t)guest->sliver_count * SAVED_SLIVER_SIZE;

    return SAVED_FIXED_SIZE + (size_t)guest->map.count * SAVED_FRAGMENT_SIZE +
           (version == SAVED_VERSION_1 ? 0 : added);
}

size_t guest_saved_size(const struct guest *guest)
{
    return size_in_version(guest, version_for(guest));
}

void guest_save(const struct guest *guest, void *bytes)
{
    struct codec codec = {bytes, true};
    uint32_t version = version_for(guest);

    codec_fixed_part(&codec, (struct guest *)guest, &version);
    codec_rest(&codec, (struct guest *)guest, version);
}

bool guest_saved_is_whole(const void *bytes)
{
    uint32_t version;

    memcpy(&version, bytes, sizeof(version));
    return version != SAVED_VERSION_1;
}

static int stretch_compare(const void *a, const void *b)
{
    uint32_t first = ((const struct guest_stretch *)a)->number;
    uint32_t second = ((const struct guest_stretch *)b)->number;

    return (first > second) - (first < second);
}

/* The banks of other spaces are numbered on from the end of the pool. */
static size_t bank_contents(const struct guest *guest, bool is_whole,
                            struct guest_stretch *stretches)
{
    uint32_t next_foreign = guest_pool(guest_profile(guest), guest->budget).end;
    size_t count = 0;

    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++) {
        const struct guest_block *bank = &guest->blocks[slot];
        bool is_foreign = bank->place == GUEST_BLOCK_FOREIGN;

        if (!bank->handle || (bank->mirror & GUEST_CONSTANT) || (is_foreign && !is_whole))
            continue;
        stretches[count++] = (struct guest_stretch){
            is_foreign ? next_foreign : (uint32_t)bank->backing - guest_own_pool(guest).first,
            (uint32_t)guest_pages_for(guest_block_size(bank)), bank->backing, (uint8_t)(slot + 1)};
        next_foreign += is_foreign ? bank->count : 0;
    }
    qsort(stretches, count, sizeof(*stretches), stretch_compare);
    return count;
}

size_t guest_contents(const struct guest *guest, bool is_whole, struct guest_stretch *stretches)
{
    struct guest_range ranges[GUEST_MAX_RANGES];

    if (!guest_profile(guest)->kernel)
        return bank_contents(guest, is_whole, stretches);

    size_t count = guest_backing(guest, (struct guest_margins){0}, ranges);
    for (size_t i = 0; i < count; i++)
        stretches[i] =
            (struct guest_stretch){ranges[i].first, ranges[i].count, (int32_t)ranges[i].first, 0};
    return count;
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
           guest->sliver_count <= (profile->kernel ? 0 : GUEST_MAX_SLIVERS) &&
           guest->has_pool_apart <= !profile->kernel &&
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
           guest_bytes((uint64_t)((int64_t)fragment->backing - block->backing) + fragment->count) <=
               guest_block_size(block);
}

static bool is_locked_by_block(const struct guest *guest, const struct guest_fragment *fragment)
{
    return fragment->state == GUEST_LOCKED && block_holds(guest, fragment) &&
           guest->blocks[fragment->tag - 1].place == GUEST_BLOCK_SOURCED;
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
    if (fragment->kind == GUEST_KIND_LOADER && fragment->tag)
        return profile->lenient_blocks && is_locked_by_block(guest, fragment);
    if (fragment->kind == GUEST_KIND_LOADER)
        return fragment->state == GUEST_CODE || fragment->state == GUEST_PRIVATE ||
               fragment->state == GUEST_LOCKED || fragment->state == GUEST_ALIASED;
    if (fragment->kind == GUEST_KIND_ALIAS)
        return profile->aliases && fragment->state == GUEST_ALIAS;
    if (fragment->kind == GUEST_KIND_BLOCK)
        return fragment->state == GUEST_SHARED && block_holds(guest, fragment);
    return guest_fragment_is_allocated(fragment) && allocated_is_sound(guest, fragment) &&
           (fragment->state != GUEST_LOCKED || is_locked_by_block(guest, fragment));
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

    if (block->pin)
        return guest_fragment_is_allocated(fragment) && fragment->tag == block->pin;
    return (guest_fragment_is_allocated(fragment) || fragment->kind == GUEST_KIND_LOADER) &&
           fragment->state == GUEST_LOCKED && fragment->tag == guest_block_slot(block->handle) + 1;
}

static bool pooled_is_sound(const struct guest *guest, const struct guest_block *block)
{
    if (!guest_window_holds(guest_own_pool(guest), (uint32_t)block->backing, block->count))
        return false;
    for (const struct guest_block *other = guest->blocks; other < block; other++) {
        if (other->place == GUEST_BLOCK_POOLED &&
            other->backing < (int64_t)block->backing + block->count &&
            block->backing < (int64_t)other->backing + other->count)
            return false;
    }
    return true;
}

static bool mirror_is_sound(const struct guest *guest, const struct guest_block *block)
{
    return !guest_profile(guest)->kernel && block->place == GUEST_BLOCK_POOLED &&
           (block->mirror & ~GUEST_CONSTANT) == GUEST_MIRRORED &&
           block->count == guest_mirror_pages(block->mirror, block->length);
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
        block->pin > guest_profile(guest)->allocations || foreign != (block->origin != 0) ||
        (block->mirror && !mirror_is_sound(guest, block)))
        return false;
    if (block->place == GUEST_BLOCK_SOURCED)
        return guest_profile(guest)->kernel && (uint32_t)block->backing < GUEST_KERNEL_END &&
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

static bool slivers_are_sound(const struct guest *guest)
{
    uint64_t end = 0;

    for (uint32_t i = 0; i < guest->sliver_count; i++) {
        const struct guest_sliver *sliver = &guest->slivers[i];
        uint32_t first = sliver->address / GUEST_PAGE_SIZE;

        if (sliver->address < end || sliver->tag == 0 || sliver->tag > GUEST_MAX_BLOCKS)
            return false;
        end = (uint64_t)sliver->address + sliver->size;

        const struct guest_block *bank = &guest->blocks[sliver->tag - 1];
        if (sliver->size == 0 || end > guest_bytes(GUEST_PAGES) || !bank->mirror ||
            (uint64_t)sliver->offset + sliver->size > bank->length ||
            sliver->permissions > GUEST_ANY_PERMISSION ||
            !guest_map_is_free(&guest->map, first, (uint32_t)guest_pages_for(end) - first))
            return false;
    }
    return true;
}

static bool pool_apart_is_sound(const struct guest *guest)
{
    struct guest_window pool = guest->pool_apart;
    uint32_t count = pool.end ? guest_pool(guest_profile(guest), guest->budget).end : 0;

    return pool.first <= INT32_MAX / 2 && pool.end == pool.first + count;
}

static const char *guest_decode(struct guest *guest, const void *bytes, size_t size)
{
    struct codec codec = {(void *)bytes, false};
    uint32_t version = 0;

    if (size < SAVED_FIXED_SIZE)
        return "its size is impossible";
    codec_fixed_part(&codec, guest, &version);
    if (version != SAVED_VERSION_1 && version != SAVED_VERSION_2)
        return "it is of another version";
    if (!settings_are_sound(guest) || size_in_version(guest, version) != size ||
        (version == SAVED_VERSION_1 && (guest->sliver_count || guest->has_pool_apart)))
        return "its profile, budget or size is wrong";
    guest->format = GUEST_FORMAT;
    guest->pool_apart = (struct guest_window){0};
    guest_map_touch_all(&guest->map);
    codec_rest(&codec, guest, version);
    return NULL;
}

const char *guest_load(struct guest *guest, const void *bytes, size_t size)
{
    const char *fault = guest_decode(guest, bytes, size);

    if (fault)
        return fault;
    if (guest->has_pool_apart && !pool_apart_is_sound(guest))
        return "its pool is out of place";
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
    if (!slivers_are_sound(guest))
        return "a mapping of part of a page is wrong";
    if (!aliases_are_sound(guest))
        return "an alias and its source do not match";
    return guest_finish(guest) == GUEST_OK ? NULL : "it is over the profile's limits";
}
