/* Holding a space still, and putting a saved state back. */
#include "client/space/halt.h"

#include "client/space/frame.h"
#include "client/space/info.h"
#include "client/space/job.h"
#include "client/space/mirror.h"

#include <stdlib.h>

struct space_halt {
    struct held_job job; /* no ticket if the daemon does not know of the halt */
    int timeout_ms;
    bool has_exchange;
    uint64_t sequence, frame;
    struct guest guest, fitted;
    unsigned char state[SPACE_MAX_STATE_SIZE];
    struct guest_stretch stretches[GUEST_MAX_RANGES];
};

/* ---- Halting ---- */

/* The first release promised hooks this much room, so they always get it. */
static int own_blob_reserve(heapd_space *space, size_t size)
{
    size = MAX(size, SPACE_EXCHANGE_BLOB_SIZE);
    if (size <= space->own_blob_room)
        return 0;
    free(space->own_blob);
    space->own_blob = malloc(size);
    space->own_blob_room = space->own_blob ? size : 0;
    return space->own_blob ? 0 : fail_errno("hold the emulator's state");
}

static int blob_check(size_t size)
{
    if (size == SPACE_NO_ROOM_FOR_BLOB)
        return fail(HEAPD_E_QUOTA,
                    "the emulator's state fits neither under its user's cap nor in its heap");
    if (size >= SPACE_UNSAVED_BLOB)
        return fail(HEAPD_E_SYSTEM, "the emulator could not save its state");
    if (size > SPACE_MAX_BLOB_SIZE)
        return fail(HEAPD_E_LIMIT, "the emulator's state has %zu bytes, and the limit is %d", size,
                    SPACE_MAX_BLOB_SIZE);
    return 0;
}

static int blob_capture_as_owner(heapd_space *space, struct space_capture *capture)
{
    const heapd_hooks *hooks = &space->view.hooks;
    size_t size = 0;
    int error = 0;

    for (int attempt = 0; hooks->save && attempt < 2 && !(error = own_blob_reserve(space, size));
         attempt++) {
        size = hooks->save(hooks->context, space->own_blob, space->own_blob_room);
        if ((error = blob_check(size)) || size <= space->own_blob_room)
            break;
    }
    capture->blob = space->own_blob;
    capture->blob_size = size;
    return error || size <= space->own_blob_room ? error : blob_check(SPACE_UNSAVED_BLOB);
}

static int blob_capture_as_tool(heapd_space *space, struct space_capture *capture)
{
    const struct held_job *job = &space->halt->job;
    int error = blob_check(job->blob_size);

    capture->blob = job->blob_area ? space->heap->base + space_area_offset(job->blob_area)
                                   : space->exchange->blob;
    capture->blob_size = job->blob_size;
    if (!error && !job->blob_area && job->blob_size > SPACE_EXCHANGE_BLOB_SIZE)
        return fail(HEAPD_E_LIMIT,
                    "the emulator's state has %u bytes, and its libheapd allows only %d",
                    job->blob_size, SPACE_EXCHANGE_BLOB_SIZE);
    return error;
}

static int halt_take(heapd_space *space, enum halt_purpose purpose, struct space_capture *capture)
{
    struct space_halt *halt = space->halt;
    bool saves = purpose == HALT_TO_SAVE;

    if (space->is_owner) {
        mirrors_copy(space);
        return saves ? blob_capture_as_owner(space, capture) : 0;
    }
    if (saves && space->heap->read_only && !space->page->tenure.owner)
        return 0;

    Heapd__JobKind kind = saves                         ? HEAPD__JOB_KIND__JOB_FREEZE_WITH_BLOB
                          : space_has_old_daemon(space) ? HEAPD__JOB_KIND__JOB_FREEZE
                                                        : HEAPD__JOB_KIND__JOB_RESTORE;
    halt->has_exchange = kind == HEAPD__JOB_KIND__JOB_FREEZE;

    int error = job_begin(space, kind, halt->timeout_ms, &halt->job);
    return error || !saves ? error : blob_capture_as_tool(space, capture);
}

int space_release(heapd_space *space)
{
    const struct space_halt *halt = space->halt;
    int error = halt->job.ticket ? job_end(space, halt->job.ticket, halt->timeout_ms) : 0;

    free(space->halt);
    pthread_mutex_unlock(&space->halt_lock);
    return error;
}

int space_halt(heapd_space *space, enum halt_purpose purpose, int timeout_ms,
               struct space_capture *capture)
{
    int error = space_check(space, SPACE_TO_READ);

    if (error)
        return error;

    struct space_halt *halt = malloc(sizeof(*halt));
    if (!halt)
        return fail_errno("copy a map");
    memset(halt, 0, offsetof(struct space_halt, guest));
    halt->timeout_ms = timeout_ms;
    pthread_mutex_lock(&space->halt_lock);
    space->halt = halt;
    *capture = (struct space_capture){.state = halt->state,
                                      .stretches = halt->stretches,
                                      .memory = space->view.memory,
                                      .touched = &space->touched};
    error = halt_take(space, purpose, capture);
    if (error) {
        space_release(space);
        return error;
    }
    capture->sequence = halt->sequence = guest_read_copy(space->view.record, &halt->guest);
    capture->frame = halt->frame = space->exchange->frame;
    if (purpose == HALT_TO_SAVE) {
        guest_save(&halt->guest, halt->state);
        capture->state_size = guest_saved_size(&halt->guest);
        capture->stretch_count = guest_contents(&halt->guest, true, halt->stretches);
        capture->history = tracker_advance(space, &halt->guest, halt->sequence);
    }
    return 0;
}

/* An owner that gave up waiting for a slow daemon may not know that it is halted. */
static bool owner_has_run(const heapd_space *space)
{
    return !space->is_owner &&
           (space->exchange->runs_on || space->exchange->frame != space->halt->frame);
}

static int fail_for_change(const heapd_space *space)
{
    return fail(HEAPD_E_BUSY, "space \"%s\" changed meanwhile; try again", space->page->name);
}

int space_proceed(heapd_space *space)
{
    bool held =
        guest_read_holds(space->view.record, space->halt->sequence) && !owner_has_run(space);
    uint32_t ticket = space->halt->job.ticket;
    bool lapsed = ticket && job_await(space, ticket) == HEAPD_E_TIMEOUT;
    int error = space_release(space);

    if (lapsed)
        return fail(HEAPD_E_TIMEOUT,
                    "the copy took too long, so the emulator ran on; pause it first");
    if (error || (error = space_check(space, SPACE_TO_READ)) || held)
        return error;
    return fail_for_change(space);
}

/* ---- Restoring ---- */

static int state_load(struct guest *guest, const void *state, size_t size)
{
    const char *fault = guest_load(guest, state, size);

    return fault ? fail(HEAPD_E_FORMAT, "the checkpoint's map cannot be used: %s", fault) : 0;
}

static int state_fit(heapd_space *space, const void *state, size_t size,
                     struct space_capture *capture, enum guest_misfit *misfit)
{
    struct space_halt *halt = space->halt;
    struct guest_succession succession = {.is_owned = space->page->tenure.owner};
    int error = state_load(&halt->fitted, state, size);

    if (error)
        return error;
    succession.is_whole = guest_saved_is_whole(state);
    capture->stretch_count = guest_contents(&halt->fitted, succession.is_whole, halt->stretches);
    *misfit = guest_succeed(&halt->fitted, &halt->guest, &succession);
    for (size_t i = 0; i < capture->stretch_count; i++)
        if (halt->stretches[i].tag)
            halt->stretches[i].backing = succession.backing[halt->stretches[i].tag - 1];
    return 0;
}

int space_fit(heapd_space *space, const void *state, size_t size, struct space_capture *capture)
{
    struct space_halt *halt = space->halt;
    enum guest_misfit misfit = GUEST_FITS;
    int error = state_fit(space, state, size, capture, &misfit);

    if (misfit == GUEST_NEEDS_POOL && !(error = client_ask(space->client, REQUEST(RESERVE_POOL),
                                                           &(Heapd__Space){.space = space->id}))) {
        halt->sequence = guest_read_copy(space->view.record, &halt->guest);
        error = state_fit(space, state, size, capture, &misfit);
    }
    if (error || !misfit)
        return error;
    return fail(misfit == GUEST_OTHER_BANKS ? HEAPD_E_MISMATCH : HEAPD_E_INVALID,
                "the checkpoint does not fit space \"%s\": %s", space->page->name,
                guest_misfit_text(misfit));
}

bool space_keeps_page(const heapd_space *space, int32_t page)
{
    return guest_uses(&space->halt->guest, page);
}

bool space_stretch_is_volatile(const heapd_space *space, const struct guest_stretch *stretch)
{
    const struct guest_block *bank = guest_block_at(&space->halt->guest, stretch->backing);

    return stretch->tag && bank && bank->mirror && space->page->tenure.owner;
}

static Heapd__Restore restore_message(const heapd_space *space, const struct space_restore *restore)
{
    const struct space_halt *halt = space->halt;

    return (Heapd__Restore){.space = space->id,
                            .ticket = halt->job.ticket,
                            .sequence = halt->sequence,
                            .state_size = (uint32_t)guest_saved_size(&halt->fitted),
                            .blob_size = (uint32_t)restore->blob_size,
                            .page_count = (uint32_t)restore->page_count};
}

static int32_t page_number(const void *pages, size_t index)
{
    return ((const struct space_page *)pages)[index].page;
}

/* The owner copies the pages straight to their places. */
static int restore_directly(heapd_space *space, const struct space_restore *restore)
{
    Heapd__Restore message = restore_message(space, restore);
    int error = own_blob_reserve(space, restore->blob_size);

    if (error)
        return error;
    restore->copy_blob(restore->context, space->own_blob);

    const char *objection = restore_objection(space, space->own_blob, restore->blob_size);
    if (objection)
        return fail(HEAPD_E_MISMATCH, SPACE_OBJECTION_FORMAT, space->page->name, objection);
    guest_save(&space->halt->fitted, space->halt->state);
    message.state = (ProtobufCBinaryData){message.state_size, space->halt->state};
    if (space_has_old_daemon(space))
        memcpy(space->exchange->staged_state, message.state.data, message.state.len);
    error = client_ask(space->client, REQUEST(RESTORE), &message);
    if (error)
        return error;
    restore_prepare(space);
    for (size_t i = 0; i < restore->page_count; i++)
        memcpy(space->view.memory + guest_offset(restore->pages[i].page), restore->pages[i].bytes,
               GUEST_PAGE_SIZE);
    restore_report(space, page_number, restore->pages, restore->page_count, space->own_blob,
                   restore->blob_size);
    return 0;
}

/* An old daemon has only the exchange, which is the halt's already. */
static int area_reserve(heapd_space *space, const Heapd__Restore *message, Heapd__Area *answer)
{
    const struct space_file *page = space->page;
    Heapd__ReserveArea reserve = {.space = space->id,
                                  .ticket = message->ticket,
                                  .blob_size = message->blob_size,
                                  .page_count = message->page_count};

    if (!space->halt->has_exchange)
        return client_fetch(space->client, REQUEST(RESERVE_AREA), &reserve, REPLY(AREA), answer);
    if (message->blob_size > SPACE_EXCHANGE_BLOB_SIZE ||
        message->page_count > guest_most_pages(&guest_profiles[page->profile], page->budget))
        return fail(HEAPD_E_VERSION, "a restore this large needs a newer daemon; restart it");
    return 0;
}

/* Everything is staged first, so the daemon can finish whoever dies. */
static int restore_by_staging(heapd_space *space, const struct space_restore *restore)
{
    Heapd__Restore message = restore_message(space, restore);
    Heapd__Area answer = {0};
    int error = area_reserve(space, &message, &answer);

    if (error)
        return error;
    space_unprotect(space);

    struct space_staging staging = space_staging(space->page, space->heap->base, answer.area,
                                                 message.blob_size, message.page_count);
    for (size_t i = 0; i < restore->page_count; i++) {
        atomic_store_explicit(&staging.numbers[i], (uint32_t)restore->pages[i].page,
                              memory_order_relaxed);
        memcpy(staging.pages + guest_bytes(i), restore->pages[i].bytes, GUEST_PAGE_SIZE);
    }
    restore->copy_blob(restore->context, staging.blob);
    guest_save(&space->halt->fitted, staging.state);
    if (owner_has_run(space) && !(error = job_await(space, message.ticket)))
        error = fail_for_change(space);
    if (error || (error = client_ask(space->client, REQUEST(RESTORE), &message)))
        return error;
    error = job_await(space, message.ticket);
    /* With no owner, an old daemon leaves the copying to the tool. */
    for (uint32_t i = 0; !error && space->page->staged.copier && i < message.page_count; i++)
        space_copy_staged(&staging, i, &space->halt->fitted, space->view.memory);
    return error;
}

/* Whether anyone could still see the guest's memory if the owner died. */
static bool memory_outlives_owner(const heapd_space *space)
{
    return space->page->tenure.keep || guest_shares(&space->halt->guest);
}

int space_restore(heapd_space *space, const struct space_restore *restore)
{
    struct space_halt *halt = space->halt;
    int error = 0;

    if (space->is_owner && memory_outlives_owner(space) && !space_has_old_daemon(space))
        error = job_begin(space, HEAPD__JOB_KIND__JOB_RESTORE, halt->timeout_ms, &halt->job);
    if (error)
        return error;
    return halt->job.ticket ? restore_by_staging(space, restore) : restore_directly(space, restore);
}

/* ---- Describing ---- */

/* Numbers a mapping's bytes as a checkpoint does, if it holds them. */
static bool place_in_checkpoint(const void *context, struct guest_mapping *mapping)
{
    const struct space_description *description = context;
    const struct guest_block *block = mapping->block;

    if (guest_profiles[description->profile].kernel)
        return !block || block->place != GUEST_BLOCK_FOREIGN;
    for (size_t i = 0; i < description->stretch_count; i++) {
        const struct guest_stretch *stretch = &description->stretches[i];

        if (stretch->tag == guest_block_slot(block->handle) + 1) {
            mapping->offset += guest_offset((int64_t)stretch->number - stretch->backing);
            return true;
        }
    }
    return false;
}

static int guest_describe(const struct guest *guest, bool is_whole,
                          struct space_description *description)
{
    struct space_description made = {.profile = guest->profile,
                                     .budget = guest_bytes(guest->budget)};
    struct guest_stretch *stretches =
        calloc(guest->map.count + GUEST_MAX_BLOCKS, sizeof(*stretches));

    if (!stretches)
        return fail_errno("describe a checkpoint");
    made.stretches = stretches;
    made.stretch_count = guest_contents(guest, is_whole, stretches);

    int error =
        mappings_new(guest, place_in_checkpoint, &made, &made.mappings, &made.mapping_count);
    if (error)
        free(stretches);
    else
        *description = made;
    return error;
}

int space_describe(const void *state, size_t size, struct space_description *description)
{
    struct guest *guest = malloc(sizeof(*guest));
    int error = guest ? state_load(guest, state, size) : fail_errno("describe a checkpoint");

    if (guest && !error)
        error = guest_describe(guest, guest_saved_is_whole(state), description);
    free(guest);
    return error;
}
