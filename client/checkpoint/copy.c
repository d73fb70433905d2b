/* Saves a space to a checkpoint, and restores it.
 *
 * Changes are found by comparing pages: a JIT, a GPU thread or another process can write through
 * its own mapping, and no dirty bit of ours would see that. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/checkpoint/checkpoint.h"
#include "client/core/error.h"
#include "client/core/guard.h"

/* How often a save starts again when the map of an ownerless space changes under it. */
enum {
    SAVE_ATTEMPTS = 4
};

/* Walks a halted space's pages, in ascending order, beside those of a checkpoint. It does not touch
 * a hole, because reading one through the mapping would make it resident. */
struct walk {
    const struct space_capture *capture;
    struct range_cursor used;
    struct page_cursor cursor;
    bool may_touch_saved;     /* a page that the checkpoint has is taken not to be a hole */
    off_t hole_end, data_end; /* in the memfd, as far as it has been asked */
    const unsigned char *live, *saved; /* the present page; either may be checkpoint_zero_page */
};

static struct walk walk_start(const struct space_capture *capture,
                              const heapd_checkpoint *checkpoint, bool may_touch_saved)
{
    return (struct walk){.capture = capture,
                         .used = {capture->ranges, capture->range_count},
                         .cursor = page_cursor_start(checkpoint),
                         .may_touch_saved = may_touch_saved};
}

/* If lseek fails, the page counts as data, which is always safe. */
static bool walk_is_hole(struct walk *walk, off_t offset)
{
    if (offset < walk->hole_end || offset < walk->data_end)
        return offset < walk->hole_end;

    off_t data = lseek(walk->capture->fd, offset, SEEK_DATA);

    walk->hole_end = data < 0 && errno == ENXIO ? INT64_MAX : data;
    if (offset >= walk->hole_end)
        walk->data_end = lseek(walk->capture->fd, offset, SEEK_HOLE);
    return offset < walk->hole_end;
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

/* Moves to a page, and tells whether the space and the checkpoint agree on it. */
static bool walk_compare(struct walk *walk, uint32_t page)
{
    uint64_t distance = (uint64_t)page * HEAPD_PAGE_SIZE;

    walk->saved = page_cursor_find(&walk->cursor, page);

    bool may_touch = walk->may_touch_saved && walk->saved != checkpoint_zero_page;
    bool has_data =
        range_cursor_holds(&walk->used, page) &&
        (may_touch || !walk_is_hole(walk, (off_t)(walk->capture->fd_offset + distance)));

    walk->live = has_data ? walk->capture->backing + distance : checkpoint_zero_page;
    return walk->live == walk->saved ||
           pages_equal(walk->live, walk->saved, page_cursor_find(&walk->cursor, page + 1));
}

static int page_save(heapd_checkpoint *checkpoint, struct walk *walk, uint32_t page)
{
    bool same = walk_compare(walk, page);

    if (same && walk->saved != checkpoint_zero_page)
        return checkpoint_share_page(checkpoint, page, walk->saved);
    if (same || memcmp(walk->live, checkpoint_zero_page, HEAPD_PAGE_SIZE) == 0)
        return 0;
    return checkpoint_copy_page(checkpoint, page, walk->live);
}

static int pages_save(heapd_checkpoint *checkpoint, const struct space_capture *capture,
                      const heapd_checkpoint *base)
{
    /* Only a change of the map turns a page with data into a hole. */
    bool same_map =
        base && base->origin == checkpoint->origin && base->generation == checkpoint->generation;
    struct walk walk = walk_start(capture, base, same_map);
    int error = 0;

    for (size_t i = 0; i < capture->range_count; i++) {
        struct guest_range range = capture->ranges[i];

        for (uint32_t page = range.first; page < range.first + range.count && !error; page++)
            error = page_save(checkpoint, &walk, page);
    }
    return error;
}

/* Sets `*checkpoint` as soon as there is one to free. */
static int capture_save(const struct space_capture *capture, const heapd_checkpoint *base,
                        heapd_checkpoint **checkpoint)
{
    int error = checkpoint_new(base, capture->state_size, capture->blob_size, checkpoint);

    if (error)
        return error;
    (*checkpoint)->frame = capture->frame;
    (*checkpoint)->origin = capture->backing;
    (*checkpoint)->generation = capture->generation;
    memcpy((*checkpoint)->state, capture->state, capture->state_size);
    if (capture->blob_size > 0)
        memcpy((*checkpoint)->blob, capture->blob, capture->blob_size);
    page_store_lock((*checkpoint)->store);
    error = pages_save(*checkpoint, capture, base);
    page_store_unlock((*checkpoint)->store);
    return error;
}

static int save_attempt(heapd_space *space, const heapd_checkpoint *base, int timeout_ms,
                        heapd_checkpoint **checkpoint)
{
    struct space_capture capture;
    heapd_checkpoint *saved = NULL;
    int error = space_halt(space, true, timeout_ms, &capture);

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
    checkpoint_finish(saved);
    *checkpoint = saved;
    return 0;
}

int heapd_checkpoint_save(heapd_space *space, const heapd_checkpoint *base, int timeout_ms,
                          heapd_checkpoint **checkpoint)
{
    DEFER_CANCELLATION;
    int error = checkpoint ? HEAPD_E_BUSY : fail_missing("the place for the checkpoint");

    for (int attempt = 0; attempt < SAVE_ATTEMPTS && error == HEAPD_E_BUSY; attempt++)
        error = save_attempt(space, base, timeout_ms, checkpoint);
    return error;
}

/* Lists the checkpoint's pages that the space does not hold now. Returns how many. */
static size_t pages_differing(const heapd_checkpoint *checkpoint,
                              const struct space_capture *capture, struct space_page *pages)
{
    /* A hole under a saved page is about to be filled anyway. */
    struct walk walk = walk_start(capture, checkpoint, true);
    size_t count = 0;

    for (size_t i = 0; i < checkpoint->description.range_count; i++) {
        struct guest_range range = checkpoint->description.ranges[i];

        for (uint32_t page = range.first; page < range.first + range.count; page++)
            if (!walk_compare(&walk, page))
                pages[count++] = (struct space_page){page, walk.saved};
    }
    return count;
}

/* `pages` has room for every page of the checkpoint. */
static int restore_through(heapd_space *space, const heapd_checkpoint *checkpoint, int timeout_ms,
                           struct space_page *pages)
{
    struct space_capture capture;
    int error = space_halt(space, false, timeout_ms, &capture);

    if (error)
        return error;
    struct space_restore restore = {.state = checkpoint->state,
                                    .state_size = checkpoint->state_size,
                                    .blob = checkpoint->blob,
                                    .blob_size = checkpoint->blob_size,
                                    .pages = pages,
                                    .page_count = pages_differing(checkpoint, &capture, pages)};

    error = space_restore(space, &restore);
    space_proceed(space);
    return error;
}

int heapd_checkpoint_restore(heapd_space *space, const heapd_checkpoint *checkpoint, int timeout_ms)
{
    DEFER_CANCELLATION;
    heapd_checkpoint_info info;

    if (!checkpoint)
        return fail_missing("the checkpoint");
    heapd_checkpoint_get_info(checkpoint, &info);

    struct space_page *pages = reallocarray(NULL, info.bytes / HEAPD_PAGE_SIZE + 1, sizeof *pages);

    if (!pages)
        return fail(HEAPD_E_SYSTEM, "out of memory for a restore");
    int error = restore_through(space, checkpoint, timeout_ms, pages);

    free(pages);
    return error;
}
