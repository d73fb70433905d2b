/* Saves a space to a checkpoint, and restores it.
 *
 * Changes are found by comparing pages: a JIT, a GPU thread or another process can write through
 * its own mapping, and no dirty bit of ours would see that. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/checkpoint.h"
#include "client/error.h"

/* How often a save starts again when the map of an ownerless space changes under it. */
enum {
    SAVE_ATTEMPTS = 4
};

/* Gives a frozen space's pages, asked for in ascending order. It never touches a hole, because
 * reading one through the mapping would make it resident. */
struct live_cursor {
    const struct space_capture *capture;
    struct range_cursor used;
    off_t data_start, data_end; /* the present or next stretch of the memfd that has pages */
};

static struct live_cursor live_cursor_start(const struct space_capture *capture)
{
    return (struct live_cursor){.capture = capture,
                                .used = {capture->ranges, capture->range_count}};
}

/* If the kernel will not say, everything counts as data. */
static void live_cursor_seek(struct live_cursor *cursor, off_t offset)
{
    off_t start = lseek(cursor->capture->fd, offset, SEEK_DATA);

    if (start < 0) {
        cursor->data_start = errno == ENXIO ? INT64_MAX : offset;
        cursor->data_end = INT64_MAX;
        return;
    }
    cursor->data_start = start;
    cursor->data_end = lseek(cursor->capture->fd, start, SEEK_HOLE);
}

static const unsigned char *live_cursor_find(struct live_cursor *cursor, uint32_t page)
{
    uint64_t distance = (uint64_t)page * HEAPD_PAGE_SIZE;
    off_t offset = (off_t)(cursor->capture->fd_offset + distance);

    if (!range_cursor_holds(&cursor->used, page))
        return checkpoint_zero_page;
    if (offset >= cursor->data_end)
        live_cursor_seek(cursor, offset);
    return offset < cursor->data_start ? checkpoint_zero_page : cursor->capture->backing + distance;
}

static bool pages_equal(const unsigned char *live, const unsigned char *saved)
{
    return live == saved || memcmp(live, saved, HEAPD_PAGE_SIZE) == 0;
}

static int page_save(heapd_checkpoint *checkpoint, uint32_t page, const unsigned char *live,
                     const unsigned char *before)
{
    if (before != checkpoint_zero_page && pages_equal(live, before))
        return checkpoint_share_page(checkpoint, page, before);
    if (pages_equal(live, checkpoint_zero_page))
        return 0;
    return checkpoint_copy_page(checkpoint, page, live);
}

static int pages_save(heapd_checkpoint *checkpoint, const struct space_capture *capture,
                      const heapd_checkpoint *base)
{
    struct live_cursor live = live_cursor_start(capture);
    struct page_cursor before = page_cursor_start(base);
    int error = 0;

    for (size_t i = 0; i < capture->range_count; i++) {
        struct space_range range = capture->ranges[i];

        for (uint32_t page = range.first; page < range.first + range.count && !error; page++)
            error = page_save(checkpoint, page, live_cursor_find(&live, page),
                              page_cursor_find(&before, page));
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
    int error = space_freeze(space, true, timeout_ms, &capture);

    if (error)
        return error;
    error = capture_save(&capture, base, &saved);

    int thaw_error = space_thaw(space);

    if (thaw_error)
        error = thaw_error;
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
    int error = HEAPD_E_BUSY;

    for (int attempt = 0; attempt < SAVE_ATTEMPTS && error == HEAPD_E_BUSY; attempt++)
        error = save_attempt(space, base, timeout_ms, checkpoint);
    return error;
}

/* Lists the checkpoint's pages that the space does not hold now. Returns how many. */
static size_t pages_differing(const heapd_checkpoint *checkpoint,
                              const struct space_capture *capture, struct space_page *pages)
{
    struct live_cursor live = live_cursor_start(capture);
    struct page_cursor saved = page_cursor_start(checkpoint);
    size_t count = 0;

    for (size_t i = 0; i < checkpoint->description.range_count; i++) {
        struct space_range range = checkpoint->description.ranges[i];

        for (uint32_t page = range.first; page < range.first + range.count; page++) {
            const unsigned char *bytes = page_cursor_find(&saved, page);

            if (!pages_equal(live_cursor_find(&live, page), bytes))
                pages[count++] = (struct space_page){page, bytes};
        }
    }
    return count;
}

/* `pages` has room for every page of the checkpoint. */
static int restore_through(heapd_space *space, const heapd_checkpoint *checkpoint, int timeout_ms,
                           struct space_page *pages)
{
    struct space_capture capture;
    int error = space_freeze(space, false, timeout_ms, &capture);

    if (error)
        return error;
    struct space_restore restore = {.state = checkpoint->state,
                                    .state_size = checkpoint->state_size,
                                    .blob = checkpoint->blob,
                                    .blob_size = checkpoint->blob_size,
                                    .pages = pages,
                                    .page_count = pages_differing(checkpoint, &capture, pages)};

    error = space_restore(space, &restore);
    space_thaw(space);
    return error;
}

int heapd_checkpoint_restore(heapd_space *space, const heapd_checkpoint *checkpoint, int timeout_ms)
{
    heapd_checkpoint_info info;

    heapd_checkpoint_get_info(checkpoint, &info);

    struct space_page *pages = reallocarray(NULL, info.bytes / HEAPD_PAGE_SIZE + 1, sizeof *pages);

    if (!pages)
        return fail(HEAPD_E_SYSTEM, "out of memory for a restore");
    int error = restore_through(space, checkpoint, timeout_ms, pages);

    free(pages);
    return error;
}
