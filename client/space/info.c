/* Looking at spaces: their figures, maps and events. */
#include "client/space/info.h"
#include "client/core/watch.h"

#include <stdio.h>
#include <stdlib.h>

static_assert(HEAPD_LABEL_SIZE == GUEST_LABEL_SIZE &&
                  (int)HEAPD_PROFILE_CUSTOM == (int)GUEST_CUSTOM &&
                  HEAPD_REGISTERS == SPACE_REGISTERS && HEAPD_MAX_BLOB == SPACE_MAX_BLOB_SIZE &&
                  sizeof(heapd_identity) == sizeof(struct space_identity),
              "heapd.h repeats these");

const char *heapd_profile_name(uint32_t profile)
{
    return profile < GUEST_PROFILES ? guest_profiles[profile].name : NULL;
}

const char *heapd_state_name(uint32_t state)
{
    return guest_state_name(state) ? guest_state_name(state) : "unknown";
}

void identity_copy(heapd_identity *identity, const Heapd__SpaceInfo *info)
{
    *identity =
        (heapd_identity){.byte_order = info->big_endian ? HEAPD_BIG_ENDIAN : HEAPD_LITTLE_ENDIAN};
    snprintf(identity->system, sizeof(identity->system), "%s", info->system);
    snprintf(identity->emulator, sizeof(identity->emulator), "%s", info->emulator);
    snprintf(identity->content, sizeof(identity->content), "%s", info->content);
    snprintf(identity->cpu, sizeof(identity->cpu), "%s", info->cpu);
}

static void info_copy(heapd_space_info *info, const Heapd__SpaceInfo *space,
                      const heapd_identity *identity)
{
    *info = (heapd_space_info){.uid = space->uid,
                               .heap = space->heap,
                               .owner = space->owner,
                               .owner_pid = space->owner_pid,
                               .profile = (uint32_t)space->profile,
                               .paused = space->paused,
                               .limit = space->limit,
                               .used = space->used,
                               .requests = space->requests,
                               .failures = space->failures,
                               .generation = space->generation,
                               .exec_generation = space->exec_generation,
                               .frame = space->frame,
                               .restores = space->restores,
                               .last_operation = space->last_operation,
                               .last_address = space->last_address,
                               .last_result = space->last_result,
                               .idle = space->idle,
                               .loads = space->loads,
                               .resets = space->resets,
                               .identity = identity};
    snprintf(info->name, sizeof(info->name), "%s", space->name);
    snprintf(info->heap_name, sizeof(info->heap_name), "%s", space->heap_name);
}

int heapd_space_get_info(heapd_space *space, heapd_space_info *info)
{
    Heapd__SpaceInfo message;
    int error = info ? space_check(space, SPACE_TO_READ) : fail_missing("the place for the info");

    if (error)
        return error;
    space_fill_info(space->page, space->exchange, &message);
    info_copy(info, &message, &space->identity);
    return 0;
}

int heapd_list_spaces(heapd_client *client, heapd_space_info **spaces, size_t *count)
{
    const Heapd__Spaces *answer = NULL;

    if (!spaces || !count)
        return fail_missing("the place for the spaces");

    int error = client_call(client, REQUEST(LIST_SPACES), NULL, REPLY(SPACES), &answer);
    if (error)
        return error;

    /* The identities follow the list, so that one free() ends both. */
    heapd_space_info *infos = calloc(answer->n_spaces + 1, sizeof(*infos) + sizeof(heapd_identity));
    if (infos) {
        heapd_identity *identities = (heapd_identity *)(infos + answer->n_spaces);

        for (size_t i = 0; i < answer->n_spaces; i++) {
            identity_copy(&identities[i], answer->spaces[i]);
            info_copy(&infos[i], answer->spaces[i], &identities[i]);
        }
        *spaces = infos;
        *count = answer->n_spaces;
    }
    client_finish(client);
    return infos ? 0 : fail_errno("list the spaces");
}

/* A mirrored bank's mapping may be made of whole pages and of slivers. */
static bool mapping_goes_on(const heapd_mapping *last, const struct guest_mapping *next)
{
    return next->block && next->block->mirror && last->address + last->size == next->address &&
           last->offset + last->size == (uint64_t)next->offset &&
           last->permissions == next->permissions && strcmp(last->label, next->label) == 0;
}

int mappings_new(const struct guest *guest, mapping_place_fn *place, const void *context,
                 heapd_mapping **mappings, size_t *count)
{
    heapd_mapping *made = calloc(guest->map.count + guest->sliver_count + 1U, sizeof(*made));
    struct guest_cursor cursor = {.guest = guest};
    struct guest_mapping next;
    size_t found = 0;

    if (!made)
        return fail_errno("copy a map");
    while (guest_next_mapping(&cursor, &next)) {
        if (!place(context, &next))
            continue;
        if (found && mapping_goes_on(&made[found - 1], &next)) {
            made[found - 1].size += next.size;
            continue;
        }
        made[found] = (heapd_mapping){.address = next.address,
                                      .permissions = next.permissions,
                                      .state = next.state,
                                      .size = next.size,
                                      .offset = (uint64_t)next.offset};
        memcpy(made[found++].label, next.label, GUEST_LABEL_SIZE);
    }
    *mappings = made;
    *count = found;
    return 0;
}

static bool place_in_heap(const void *page, struct guest_mapping *mapping)
{
    mapping->offset += (int64_t)((const struct space_file *)page)->extent_offset;
    return true;
}

int heapd_space_maps(heapd_space *space, heapd_mapping **mappings, size_t *count)
{
    int error = mappings && count ? space_check(space, SPACE_TO_READ)
                                  : fail_missing("the place for the map");

    if (error)
        return error;

    struct guest *guest = malloc(sizeof(*guest));
    if (!guest)
        return fail_errno("copy a map");
    guest_read_copy(&space->page->guest, guest);
    error = mappings_new(guest, place_in_heap, space->page, mappings, count);
    for (size_t i = 0; !error && i < *count; i++)
        (*mappings)[i].host = space->heap->base + (*mappings)[i].offset;
    free(guest);
    return error;
}

struct space_history space_history(const heapd_space *space)
{
    const struct space_file *page = space->page;
    struct space_history now = {page->guest.counters.generation,
                                page->restores,
                                page->tenure.changes,
                                page->pauses,
                                page->tenure.ended,
                                space->told.loads,
                                space->told.resets};

    /* The exchange goes back to the heap when the space ends. */
    if (!now.ended) {
        now.loads = space->exchange->loads;
        now.resets = space->exchange->resets;
    }
    return now;
}

unsigned heapd_space_events(heapd_space *space)
{
    if (!space || !*space->key) {
        space_check(space, SPACE_TO_READ);
        return 0;
    }
    pthread_mutex_lock(&space->events_lock);

    struct space_history told = space->told;
    struct space_history now = space_history(space);
    space->told = now;
    pthread_mutex_unlock(&space->events_lock);
    return (now.generation != told.generation ? HEAPD_EVENT_MAP : 0U) |
           (now.restores != told.restores ? HEAPD_EVENT_RESTORE : 0U) |
           (now.owners != told.owners ? HEAPD_EVENT_OWNER : 0U) |
           (now.pauses != told.pauses ? HEAPD_EVENT_PAUSE : 0U) |
           (now.ended != told.ended ? HEAPD_EVENT_END : 0U) |
           (now.loads != told.loads ? HEAPD_EVENT_LOAD : 0U) |
           (now.resets != told.resets ? HEAPD_EVENT_RESET : 0U);
}

int heapd_watch_space(heapd_space *space, heapd_watch **watch)
{
    int error = space_check(space, SPACE_TO_READ);

    if (error)
        return error;

    Heapd__Space message = {.space = space->id};
    return watch_new(space->client, REQUEST(WATCH_SPACE), &message, watch);
}
