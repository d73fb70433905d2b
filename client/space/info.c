/* Looking at spaces: their figures, maps and events. */
#include "client/space/info.h"
#include "client/core/watch.h"

#include <stdio.h>
#include <stdlib.h>

static_assert(HEAPD_LABEL_SIZE == GUEST_LABEL_SIZE &&
                  (int)HEAPD_PROFILE_CUSTOM == (int)GUEST_CUSTOM &&
                  HEAPD_REGISTERS == SPACE_REGISTERS && HEAPD_MAX_BLOB == SPACE_MAX_BLOB_SIZE,
              "heapd.h repeats these");

const char *heapd_profile_name(uint32_t profile)
{
    return profile < GUEST_PROFILES ? guest_profiles[profile].name : NULL;
}

const char *heapd_state_name(uint32_t state)
{
    return guest_state_name(state) ? guest_state_name(state) : "unknown";
}

static void info_copy(heapd_space_info *info, const Heapd__SpaceInfo *space)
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
                               .last_result = space->last_result};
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
    info_copy(info, &message);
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

    heapd_space_info *infos = calloc(answer->n_spaces + 1, sizeof(*infos));
    if (infos) {
        for (size_t i = 0; i < answer->n_spaces; i++)
            info_copy(&infos[i], answer->spaces[i]);
        *spaces = infos;
        *count = answer->n_spaces;
    }
    client_finish(client);
    return infos ? 0 : fail_errno("list the spaces");
}

int mappings_new(const struct guest_map *map, uint64_t base, heapd_mapping **mappings)
{
    heapd_mapping *made = calloc(map->count + 1, sizeof(*made));

    if (!made)
        return fail_errno("copy a map");
    for (uint32_t i = 0; i < map->count; i++) {
        const struct guest_fragment *fragment = &map->fragments[i];

        made[i] = (heapd_mapping){
            .address = fragment->first * GUEST_PAGE_SIZE,
            .permissions = fragment->permissions,
            .state = fragment->state,
            .size = guest_bytes(fragment->count),
            .offset = base + (uint64_t)((int64_t)fragment->backing * GUEST_PAGE_SIZE),
        };
        memcpy(made[i].label, fragment->label, sizeof(fragment->label));
    }
    *mappings = made;
    return 0;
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
    error = mappings_new(&guest->map, space->page->extent_offset, mappings);
    if (!error) {
        *count = guest->map.count;
        for (size_t i = 0; i < *count; i++)
            (*mappings)[i].host = space->heap->base + (*mappings)[i].offset;
    }
    free(guest);
    return error;
}

struct space_history space_history(const heapd_space *space)
{
    const struct space_file *page = space->page;

    return (struct space_history){page->guest.counters.generation, page->restores,
                                  page->tenure.changes, page->pauses, page->tenure.ended};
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
           (now.ended != told.ended ? HEAPD_EVENT_END : 0U);
}

int heapd_watch_space(heapd_space *space, heapd_watch **watch)
{
    int error = space_check(space, SPACE_TO_READ);

    if (error)
        return error;

    Heapd__Space message = {.space = space->id};
    return watch_new(space->client, REQUEST(WATCH_SPACE), &message, watch);
}
