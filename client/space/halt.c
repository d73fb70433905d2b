/* Holding a space still, and putting a saved state back. */
#include "client/space/halt.h"

#include "client/space/frame.h"
#include "client/space/info.h"
#include "client/space/job.h"
#include "guest/saved.h"

#include <stdlib.h>

static_assert(SPACE_MAX_STATE == SPACE_MAX_STATE_SIZE, "any saved state can be staged");

struct space_halt {
    uint32_t ticket; /* 0 for the owner, and for a reader of an ownerless space */
    bool restored;
    uint64_t sequence;
    struct guest guest;
    unsigned char state[SPACE_MAX_STATE];
    struct guest_range ranges[GUEST_MAX_RANGES];
};

static int halt_take(heapd_space *space, bool with_blob, int timeout_ms, uint32_t *ticket)
{
    if (space->is_owner && with_blob)
        space_save_blob(space);
    if (space->is_owner || (space->heap->read_only && !space->page->tenure.owner))
        return 0;
    return job_begin(
        space, with_blob ? HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB : HEAPD__JOB_KIND__JOB_FREEZE,
        timeout_ms, ticket);
}

static int halt_release(heapd_space *space)
{
    int error = space->halt->ticket ? job_end(space, space->halt->ticket, -1) : 0;

    free(space->halt);
    pthread_mutex_unlock(&space->halt_lock);
    return error;
}

int space_halt(heapd_space *space, bool with_blob, int timeout_ms, struct space_capture *capture)
{
    int error = space_check(space, SPACE_TO_READ);

    if (error)
        return error;

    struct space_halt *halt = malloc(sizeof(*halt));
    if (!halt)
        return fail_errno("copy a map");
    halt->ticket = 0;
    halt->restored = false;
    pthread_mutex_lock(&space->halt_lock);
    space->halt = halt;
    error = halt_take(space, with_blob, timeout_ms, &halt->ticket);

    size_t blob_size = with_blob && space->page->tenure.owner ? space->exchange->blob_size : 0;
    if (!error && blob_size == UINT32_MAX)
        error = fail(HEAPD_E_SYSTEM, "the emulator could not save its state");
    if (!error && blob_size > SPACE_MAX_BLOB_SIZE)
        error = fail(HEAPD_E_LIMIT, "the emulator's state has %zu bytes, and the limit is %d",
                     blob_size, SPACE_MAX_BLOB_SIZE);
    if (error) {
        halt_release(space);
        return error;
    }
    halt->sequence = guest_read_copy(space->view.record, &halt->guest);
    guest_save(&halt->guest, halt->state);
    *capture = (struct space_capture){.state = halt->state,
                                      .state_size = guest_saved_size(&halt->guest),
                                      .blob = space->exchange->blob,
                                      .blob_size = blob_size,
                                      .ranges = halt->ranges,
                                      .range_count = guest_backing(&halt->guest, halt->ranges),
                                      .backing = space->view.memory,
                                      .fd = space->view.fd,
                                      .fd_offset = space->view.fd_offset,
                                      .frame = space->exchange->frame,
                                      .generation = space->page->guest.counters.generation};
    return 0;
}

int space_proceed(heapd_space *space)
{
    bool restored = space->halt->restored;
    bool held = guest_read_holds(space->view.record, space->halt->sequence);
    uint32_t ticket = space->halt->ticket;
    bool lapsed = !restored && ticket && job_await(space, ticket) == HEAPD_E_TIMEOUT;
    int error = halt_release(space);

    if (restored)
        return 0;
    if (lapsed)
        return fail(HEAPD_E_TIMEOUT,
                    "the copy took too long, so the emulator ran on; pause it first");
    if (error || (error = space_check(space, SPACE_TO_READ)) || held)
        return error;
    return fail(HEAPD_E_BUSY, "the map of space \"%s\" changed meanwhile; try again",
                space->page->name);
}

static int restore_check(const heapd_space *space, const struct space_restore *restore)
{
    const struct space_file *page = space->page;
    const struct guest_profile *profile = &guest_profiles[page->profile];
    bool fits = restore->state_size <= SPACE_MAX_STATE_SIZE &&
                restore->blob_size <= SPACE_MAX_BLOB_SIZE &&
                restore->page_count <= guest_most_pages(profile, page->budget);
    uint32_t end = guest_pool(profile, page->budget).end;

    for (size_t i = 0; fits && i < restore->page_count; i++)
        fits = restore->pages[i].page < end;
    if (!fits)
        return fail(HEAPD_E_INVALID,
                    "the checkpoint does not fit space \"%s\": it is of another profile or budget",
                    page->name);
    return space_check(space, SPACE_TO_WRITE);
}

static int restore_ask(heapd_space *space, const struct space_restore *restore, size_t staged_pages)
{
    Heapd__Restore message = {.space = space->id,
                              .ticket = space->halt->ticket,
                              .sequence = space->halt->sequence,
                              .state_size = (uint32_t)restore->state_size,
                              .blob_size = (uint32_t)restore->blob_size,
                              .page_count = (uint32_t)staged_pages};

    memcpy(space->exchange->staged_state, restore->state, restore->state_size);
    return client_ask(space->client, REQUEST(RESTORE), &message);
}

static uint32_t page_number(const void *pages, size_t index)
{
    return ((const struct space_page *)pages)[index].page;
}

/* The owner stages no pages: no guest runs on if it dies halfway. */
static int restore_as_owner(heapd_space *space, const struct space_restore *restore)
{
    int error = restore_ask(space, restore, 0);

    if (error)
        return error;
    for (size_t i = 0; i < restore->page_count; i++)
        memcpy(space->view.memory + guest_bytes(restore->pages[i].page), restore->pages[i].bytes,
               GUEST_PAGE_SIZE);
    return space_report_restore(space, page_number, restore->pages, restore->page_count,
                                restore->blob, restore->blob_size);
}

static int restore_as_tool(heapd_space *space, const struct space_restore *restore)
{
    struct space_exchange *exchange = space->exchange;

    for (size_t i = 0; i < restore->page_count; i++) {
        atomic_store_explicit(&exchange->staged_numbers[i], restore->pages[i].page,
                              memory_order_relaxed);
        memcpy(exchange->staged_pages[i], restore->pages[i].bytes, GUEST_PAGE_SIZE);
    }
    if (restore->blob_size)
        memcpy(exchange->staged_blob, restore->blob, restore->blob_size);

    int error = restore_ask(space, restore, restore->page_count);
    if (error || (error = job_await(space, space->halt->ticket)))
        return error;
    /* An owner has copied the pages by now. With none, that is for the tool to do. */
    if (space->page->staged.copier)
        space_copy_staged(space->page, space->view.memory, (uint32_t)restore->page_count);
    return 0;
}

int space_restore(heapd_space *space, const struct space_restore *restore)
{
    int error = restore_check(space, restore);

    if (!error)
        error =
            space->is_owner ? restore_as_owner(space, restore) : restore_as_tool(space, restore);
    space->halt->restored = !error;
    return error;
}

static int guest_describe(struct guest *guest, struct space_description *description)
{
    struct guest_range *ranges = calloc(guest->map.count + GUEST_MAX_BLOCKS, sizeof(*ranges));
    heapd_mapping *mappings = NULL;

    if (!ranges)
        return fail_errno("describe a checkpoint");
    for (uint32_t i = guest->map.count; i-- > 0;) {
        const struct guest_fragment *fragment = &guest->map.fragments[i];

        if (fragment->kind == GUEST_KIND_BLOCK &&
            guest->blocks[fragment->tag - 1].place == GUEST_BLOCK_FOREIGN)
            guest_map_remove(&guest->map, fragment->first, fragment->count);
    }

    int error = mappings_new(&guest->map, 0, &mappings);
    if (error) {
        free(ranges);
        return error;
    }
    *description = (struct space_description){guest->profile, guest_bytes(guest->budget),
                                              mappings,       guest->map.count,
                                              ranges,         guest_backing(guest, ranges)};
    return 0;
}

int space_describe(const void *state, size_t size, struct space_description *description)
{
    struct guest *guest = malloc(sizeof(*guest));

    if (!guest)
        return fail_errno("describe a checkpoint");
    guest->format = GUEST_FORMAT;

    const char *fault = guest_load(guest, state, size);
    int error = fault ? fail(guest->format == GUEST_FORMAT ? HEAPD_E_FORMAT : HEAPD_E_VERSION,
                             "the checkpoint's map cannot be used: %s", fault)
                      : guest_describe(guest, description);
    free(guest);
    return error;
}
