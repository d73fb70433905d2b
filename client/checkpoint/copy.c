/* Saves a space to a checkpoint, and restores it.
 *
 * Changes are found by comparing pages: a JIT, a GPU thread or another process can write through
 * its own mapping. Only a page that the owner's tracker vouches for is skipped. */
#include <stdlib.h>
#include <string.h>

#include "client/checkpoint/checkpoint.h"
#include "client/core/error.h"
#include "client/core/guard.h"

/* How often a call starts again when the space changes under it. */
enum {
    ATTEMPTS = 4
};

/* Walks live pages, in ascending order, beside those of a list. It does not read an untouched page,
 * which would make that resident. */
struct walk {
    struct page_cursor cursor;
    const unsigned char *first_live, *end; /* of the stretch */
    uint32_t first_number;
    const struct touched_pages *touched; /* NULL if all may be read */
    bool may_read_saved;                 /* a page that the list has is taken to be touched */
    const unsigned char *touched_from, *touched_to; /* as far as the kernel has been asked */
    const unsigned char *live, *saved;              /* the present page; either may be zero_page */
};

static void walk_enter(struct walk *walk, const unsigned char *live, uint32_t number,
                       uint32_t count)
{
    walk->first_live = walk->touched_from = walk->touched_to = live;
    walk->end = live + guest_bytes(count);
    walk->first_number = number;
}

static bool walk_is_touched(struct walk *walk, const unsigned char *page)
{
    if (page >= walk->touched_to) {
        uint64_t length = 0;

        walk->touched_from =
            page + touched_find(walk->touched, page, (uint64_t)(walk->end - page), &length);
        walk->touched_to = walk->touched_from + length;
    }
    return page >= walk->touched_from;
}

typedef uint64_t lanes __attribute__((vector_size(16), may_alias));

/* Faster than memcmp here, because it fetches the next pair of pages meanwhile: saved pages lie
 * scattered, and the processor cannot guess where. A prefetch never faults a page in, and
 * these ask not to push the emulator's data out of the caches. */
static bool pages_equal(const unsigned char *live, const unsigned char *saved,
                        const unsigned char *next_saved)
{
    lanes difference = {0};

    for (size_t line = 0; line < HEAPD_PAGE_SIZE; line += 4 * sizeof(lanes)) {
        const lanes *a = (const lanes *)(live + line);
        const lanes *b = (const lanes *)(saved + line);

        __builtin_prefetch(live + HEAPD_PAGE_SIZE + line, 0, 0);
        __builtin_prefetch(next_saved + line, 0, 0);
        difference |= (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]);
    }
    return (difference[0] | difference[1]) == 0;
}

/* Moves to page `index` of the stretch, and tells whether it equals the list's. Unless `is_kept`,
 * the live page counts as zero. */
static bool walk_compare(struct walk *walk, uint32_t index, bool is_kept)
{
    const unsigned char *page = walk->first_live + guest_bytes(index);

    walk->saved = page_cursor_find(&walk->cursor, walk->first_number + index);

    bool may_read = !walk->touched || (walk->may_read_saved && walk->saved != zero_page);
    walk->live = is_kept && (may_read || walk_is_touched(walk, page)) ? page : zero_page;

    struct page_cursor next = walk->cursor;
    return walk->live == walk->saved ||
           pages_equal(walk->live, walk->saved,
                       page_cursor_find(&next, walk->first_number + index + 1));
}

/* What a tracker knows of a stretch: by its pages' index, as in page_history. */
struct evidence {
    const uint32_t *written; /* NULL if nothing is known since the base */
    uint32_t *changed;       /* NULL if it is not tracked */
    uint32_t base_epoch, epoch;
};

static struct evidence evidence_for(const struct page_history *history,
                                    const heapd_checkpoint *base,
                                    const struct guest_stretch *stretch)
{
    if (!history || !base || base->epoch.tracker != history->now.tracker || stretch->backing < 0)
        return (struct evidence){0};

    bool is_known = base->epoch.number >= history->first_epoch;
    return (struct evidence){is_known ? history->written + stretch->backing : NULL,
                             history->changed + stretch->backing, base->epoch.number,
                             history->now.number};
}

/* Adds the walk's stretch to a list. What has not changed is shared, many pages at a time. */
static int stretch_save(struct page_list *list, struct walk *walk, struct evidence evidence)
{
    uint32_t count = (uint32_t)((walk->end - walk->first_live) / HEAPD_PAGE_SIZE);
    struct page_cursor shared = walk->cursor;
    uint32_t unshared = walk->first_number;

    for (uint32_t i = 0; i < count; i++) {
        uint32_t number = walk->first_number + i;

        if ((evidence.written && evidence.written[i] <= evidence.base_epoch) ||
            walk_compare(walk, i, true))
            continue;

        int error = page_list_share(list, &shared, unshared, number);
        if (error || (error = page_list_copy(list, number, walk->live)))
            return error;
        unshared = number + 1;
        if (evidence.changed)
            evidence.changed[i] = evidence.epoch;
    }
    return page_list_share(list, &shared, unshared, walk->first_number + count);
}

static int pages_save(heapd_checkpoint *checkpoint, const struct space_capture *capture,
                      const heapd_checkpoint *base)
{
    /* Only a change to the guest turns a touched page into an untouched one. */
    struct walk walk = {.cursor = page_cursor_start(base ? &base->memory : NULL),
                        .touched = capture->touched,
                        .may_read_saved = base && base->origin == checkpoint->origin &&
                                          base->sequence == checkpoint->sequence};
    int error = 0;

    for (size_t i = 0; i < capture->stretch_count && !error; i++) {
        const struct guest_stretch *stretch = &capture->stretches[i];

        walk_enter(&walk, capture->memory + guest_offset(stretch->backing), stretch->number,
                   stretch->count);
        error =
            stretch_save(&checkpoint->memory, &walk, evidence_for(capture->history, base, stretch));
    }
    return error;
}

static int blob_save(heapd_checkpoint *checkpoint, const unsigned char *blob,
                     const heapd_checkpoint *base)
{
    struct walk walk = {.cursor = page_cursor_start(base ? &base->blob : NULL)};

    if (checkpoint->blob_size == 0)
        return 0;
    walk_enter(&walk, blob, 0, checkpoint_blob_pages(checkpoint));
    memcpy(checkpoint->blob_tail, walk.end, checkpoint_tail_size(checkpoint));
    return stretch_save(&checkpoint->blob, &walk, (struct evidence){0});
}

/* Sets `*checkpoint` as soon as there is one to free. */
static int capture_save(const struct space_capture *capture, const heapd_checkpoint *base,
                        heapd_checkpoint **checkpoint)
{
    int error = checkpoint_new(base, capture->state_size, capture->blob_size, checkpoint);

    if (error)
        return error;

    heapd_checkpoint *made = *checkpoint;
    made->frame = capture->frame;
    made->origin = capture->touched;
    made->sequence = capture->sequence;
    if (capture->history)
        made->epoch = capture->history->now;
    memcpy(made->state, capture->state, capture->state_size);
    page_store_lock(made->store);
    error = pages_save(made, capture, base);
    if (!error)
        error = blob_save(made, capture->blob, base);
    page_store_unlock(made->store);
    return error;
}

static int save_attempt(heapd_space *space, const heapd_checkpoint *base, int timeout_ms,
                        heapd_checkpoint **checkpoint)
{
    struct space_capture capture;
    heapd_checkpoint *saved = NULL;
    int error = space_halt(space, HALT_TO_SAVE, timeout_ms, &capture);

    if (error)
        return error;
    error = capture_save(&capture, base, &saved);

    int proceed_error = space_proceed(space);

    if (proceed_error)
        error = proceed_error;
    if (!error)
        error = checkpoint_describe(saved);
    if (error) {
        heapd_checkpoint_free(saved);
        return error;
    }
    saved->identity = space->identity;
    checkpoint_finish(saved);
    *checkpoint = saved;
    return 0;
}

int heapd_checkpoint_save(heapd_space *space, const heapd_checkpoint *base, int timeout_ms,
                          heapd_checkpoint **checkpoint)
{
    DEFER_CANCELLATION;
    int error = checkpoint ? HEAPD_E_BUSY : fail_missing("the place for the checkpoint");

    for (int attempt = 0; attempt < ATTEMPTS && error == HEAPD_E_BUSY; attempt++)
        error = save_attempt(space, base, timeout_ms, checkpoint);
    return error;
}

/* Lists the checkpoint's pages that the space does not hold now. Returns how many. */
static size_t pages_differing(const heapd_space *space, const heapd_checkpoint *checkpoint,
                              const struct space_capture *capture, struct space_page *pages)
{
    struct walk walk = {.cursor = page_cursor_start(&checkpoint->memory),
                        .touched = capture->touched};
    size_t count = 0;

    for (const struct guest_stretch *stretch = capture->stretches;
         stretch < capture->stretches + capture->stretch_count; stretch++) {
        bool is_volatile = space_stretch_is_volatile(space, stretch);

        walk_enter(&walk, capture->memory + guest_offset(stretch->backing), stretch->number,
                   stretch->count);
        for (uint32_t i = 0; i < stretch->count; i++) {
            int32_t page = stretch->backing + (int32_t)i;

            if (!walk_compare(&walk, i, space_keeps_page(space, page)) || is_volatile)
                pages[count++] = (struct space_page){page, walk.saved};
        }
    }
    return count;
}

static void blob_copy(const void *checkpoint, unsigned char *out)
{
    checkpoint_copy_blob(checkpoint, out);
}

static int restore_halted(heapd_space *space, const heapd_checkpoint *checkpoint,
                          struct space_capture *capture)
{
    int error = space_fit(space, checkpoint->state, checkpoint->state_size, capture);

    if (error)
        return error;

    struct space_page *pages =
        reallocarray(NULL, checkpoint_guest_pages(checkpoint) + 1, sizeof *pages);
    if (!pages)
        return fail_errno("restore a checkpoint");
    error = space_restore(
        space, &(struct space_restore){pages, pages_differing(space, checkpoint, capture, pages),
                                       checkpoint->blob_size, blob_copy, checkpoint});
    free(pages);
    return error;
}

static int restore_attempt(heapd_space *space, const heapd_checkpoint *checkpoint, int timeout_ms)
{
    struct space_capture capture;
    int error = space_halt(space, HALT_TO_RESTORE, timeout_ms, &capture);

    if (error)
        return error;
    error = restore_halted(space, checkpoint, &capture);
    space_release(space);
    return error;
}

static int text_check(const heapd_space *space, const char *what, const char *saved,
                      const char *live)
{
    if (!saved[0] || !live[0] || strcmp(saved, live) == 0)
        return 0;
    return fail(HEAPD_E_MISMATCH,
                "the checkpoint's %s is \"%s\", and that of space \"%s\" is \"%s\"", what, saved,
                space->page->name, live);
}

/* The emulator matters only for its blob. */
static int identity_check(const heapd_space *space, const heapd_checkpoint *checkpoint)
{
    const heapd_identity *saved = &checkpoint->identity;
    const heapd_identity *live = &space->identity;
    int error = text_check(space, "system", saved->system, live->system);

    if (error || (error = text_check(space, "content", saved->content, live->content)))
        return error;
    return checkpoint->blob_size ? text_check(space, "emulator", saved->emulator, live->emulator)
                                 : 0;
}

int heapd_checkpoint_restore(heapd_space *space, const heapd_checkpoint *checkpoint, int timeout_ms)
{
    DEFER_CANCELLATION;
    int error = checkpoint ? space_check(space, SPACE_TO_WRITE) : fail_missing("the checkpoint");

    if (error || (error = identity_check(space, checkpoint)))
        return error;
    error = HEAPD_E_BUSY;
    for (int attempt = 0; attempt < ATTEMPTS && error == HEAPD_E_BUSY; attempt++)
        error = restore_attempt(space, checkpoint, timeout_ms);
    return error;
}
