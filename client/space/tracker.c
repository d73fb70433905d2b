#include "client/space/tracker.h"

#include "client/core/guard.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The interface of Linux 6.7, which older headers lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, found, found_room, most_pages;
    uint64_t inverted, all_of, any_of, reported;
};

struct scan_range {
    uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)

enum {
    CATEGORY_WRITTEN = 1 << 1,
    FEATURE_ASYNCHRONOUS = 1 << 15,
    SCAN_RANGES = 512,
    MOST_PAGES = HEAP_MAX_RESERVE / GUEST_PAGE_SIZE,
};

struct tracker {
    struct descriptor faults, pagemap;
    struct page_history history;
    uint32_t *written;
    /* What the protection was set up for. A change to either starts the history afresh. */
    uint64_t sequence, arena_changes;
    bool is_set_up;
    uint64_t noted_writes;
    struct guest_range ranges[GUEST_MAX_RANGES];
    size_t range_count;
};

static size_t history_size(void)
{
    return 2 * sizeof(uint32_t) * MOST_PAGES;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    descriptor_close(&tracker->faults);
    descriptor_close(&tracker->pagemap);
    if (tracker->written)
        munmap(tracker->written, history_size());
    free(tracker);
}

static int tracker_open(struct tracker *tracker)
{
    DEFER_CANCELLATION;
    RESERVE_STANDARD_STREAMS;
    struct uffdio_api api = {UFFD_API, FEATURE_ASYNCHRONOUS | UFFD_FEATURE_WP_HUGETLBFS_SHMEM, 0};

    tracker->pagemap = descriptor_of(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    tracker->faults = descriptor_of((int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
    if (tracker->pagemap.fd < 0 || tracker->faults.fd < 0 || getpagesize() != GUEST_PAGE_SIZE ||
        ioctl(tracker->faults.fd, UFFDIO_API, &api) < 0)
        return fail(HEAPD_E_UNSUPPORTED,
                    "tracking writes needs Linux 6.7, pages of 4096 bytes, userfaultfd and "
                    "/proc/self/pagemap; saves will compare all pages");

    uint32_t *epochs = mmap(NULL, history_size(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (epochs == MAP_FAILED)
        return fail_errno("track writes");
    tracker->history.written = tracker->written = epochs;
    tracker->history.changed = epochs + MOST_PAGES;
    return 0;
}

int heapd_track_writes(heapd_space *space)
{
    static _Atomic uint32_t trackers;
    int error = space_check(space, SPACE_TO_OWN);

    if (error || space->tracker)
        return error;

    struct tracker *tracker = calloc(1, sizeof(*tracker));
    if (!tracker)
        return fail_errno("track writes");
    tracker->history.now.tracker = ++trackers;
    error = tracker_open(tracker);
    if (error)
        tracker_free(tracker);
    else
        space->tracker = tracker;
    return error;
}

/* If this fails the pages stay unprotected, and so count as written. */
static void pages_protect(const struct tracker *tracker, uintptr_t start, uint64_t count)
{
    struct uffdio_writeprotect protect = {{start, guest_bytes(count)}, UFFDIO_WRITEPROTECT_MODE_WP};

    if (count)
        ioctl(tracker->faults.fd, UFFDIO_WRITEPROTECT, &protect);
}

static bool pages_register(const struct tracker *tracker, const void *start, uint64_t count)
{
    struct uffdio_register wanted = {
        {(uintptr_t)start, guest_bytes(count)}, UFFDIO_REGISTER_MODE_WP, 0};

    return !count || ioctl(tracker->faults.fd, UFFDIO_REGISTER, &wanted) == 0;
}

static void pages_note(struct tracker *tracker, int64_t first, int64_t end)
{
    for (int64_t page = MAX(first, 0); page < MIN(end, MOST_PAGES); page++)
        tracker->written[page] = tracker->history.now.number;
}

/* Notes unprotected pages, which are mapped at `start`, and protects them again. Those that changed
 * in the last epoch are left as they are, since comparing a page costs less than a fault. */
static void pages_renew(struct tracker *tracker, uintptr_t start, int64_t first, uint32_t count)
{
    uint32_t last_epoch = tracker->history.now.number - 1;
    uint32_t from = 0;

    if (first < 0)
        return;
    pages_note(tracker, first, first + count);
    for (uint32_t i = 0; i <= count; i++) {
        if (i == count || tracker->history.changed[first + i] == last_epoch) {
            pages_protect(tracker, start + guest_bytes(from), i - from);
            from = i + 1;
        }
    }
}

/* `first` and `end` are pages of the space's backing or, with a map, of its arena. */
static void found_renew(struct tracker *tracker, const unsigned char *base,
                        const struct guest_map *map, uint32_t first, uint32_t end)
{
    if (!map) {
        pages_renew(tracker, (uintptr_t)base + guest_bytes(first), first, end - first);
        return;
    }
    for (uint32_t i = guest_map_search(map, map->count, first);
         i < map->count && map->fragments[i].first < end; i++) {
        uint32_t from = MAX(first, map->fragments[i].first);

        pages_renew(tracker, (uintptr_t)base + guest_bytes(from),
                    guest_fragment_shift(&map->fragments[i]) + from, MIN(end, map->ends[i]) - from);
    }
}

static bool pages_scan(struct tracker *tracker, const unsigned char *base,
                       const struct guest_map *map, struct guest_range range)
{
    struct scan_range found[SCAN_RANGES] = {0};
    struct scan_request scan = {.size = sizeof(scan),
                                .walk_end = (uintptr_t)base + guest_bytes(range.first),
                                .end = (uintptr_t)base + guest_bytes(range.first + range.count),
                                .found = (uintptr_t)found,
                                .found_room = SCAN_RANGES,
                                .all_of = CATEGORY_WRITTEN,
                                .reported = CATEGORY_WRITTEN};

    while (scan.walk_end < scan.end) {
        scan.start = scan.walk_end;

        int count = ioctl(tracker->pagemap.fd, SCAN_PAGES, &scan);
        if (count < 0)
            return false;
        for (int i = 0; i < count; i++)
            found_renew(tracker, base, map,
                        (uint32_t)((found[i].start - (uintptr_t)base) / GUEST_PAGE_SIZE),
                        (uint32_t)((found[i].end - (uintptr_t)base) / GUEST_PAGE_SIZE));
    }
    return true;
}

static bool tracker_set_up(struct tracker *tracker, const heapd_space *space,
                           const struct guest *guest)
{
    const struct space_view *view = &space->view;
    struct guest_window pool = guest_own_pool(guest);
    uint32_t lowest = guest->has_pool_apart ? pool.first : 0;

    tracker->range_count = guest_backing(guest, (struct guest_margins){0}, tracker->ranges);
    tracker->noted_writes = space->page->write_count;
    tracker->arena_changes = view->arena_changes;
    if (!pages_register(tracker, view->memory + guest_bytes(lowest), pool.end - lowest) ||
        (view->arena && !pages_register(tracker, view->arena, GUEST_PAGES)))
        return false;
    for (size_t i = 0; i < tracker->range_count; i++)
        pages_protect(tracker, (uintptr_t)view->memory + guest_bytes(tracker->ranges[i].first),
                      tracker->ranges[i].count);
    for (uint32_t i = 0; view->arena && i < guest->map.count; i++)
        pages_protect(tracker, (uintptr_t)view->arena + guest_bytes(guest->map.fragments[i].first),
                      guest->map.fragments[i].count);
    return true;
}

static void write_note(heapd_space *space, int64_t offset, uint64_t size)
{
    struct tracker *tracker = space->tracker;

    if (size > guest_bytes(GUEST_PAGES))
        tracker->history.first_epoch = tracker->history.now.number;
    else
        pages_note(tracker, offset / GUEST_PAGE_SIZE,
                   (offset + (int64_t)size) / GUEST_PAGE_SIZE + 1);
}

/* Other processes write shared blocks. Mirrored banks are written whole at every frame. */
static void blocks_note(struct tracker *tracker, const struct guest *guest)
{
    for (const struct guest_block *block = guest->blocks; block < guest->blocks + GUEST_MAX_BLOCKS;
         block++) {
        if (!block->exported && !block->origin && block->mirror != GUEST_MIRRORED)
            continue;
        for (int64_t page = MAX(block->backing, 0); page < block->backing + (int64_t)block->count;
             page++) {
            tracker->written[page] = tracker->history.now.number;
            tracker->history.changed[page] = tracker->history.now.number - 1;
        }
    }
}

static bool tracker_collect(struct tracker *tracker, heapd_space *space, const struct guest *guest)
{
    const struct space_view *view = &space->view;

    space_visit_writes(space, &tracker->noted_writes, write_note);
    blocks_note(tracker, guest);
    for (size_t i = 0; i < tracker->range_count; i++)
        if (!pages_scan(tracker, view->memory, NULL, tracker->ranges[i]))
            return false;
    return !view->arena ||
           pages_scan(tracker, view->arena, &guest->map, (struct guest_range){0, GUEST_PAGES});
}

const struct page_history *tracker_advance(heapd_space *space, const struct guest *guest,
                                           uint64_t sequence)
{
    KEEP_ERRNO;
    struct tracker *tracker = space->tracker;

    if (!tracker || !descriptor_is_intact(&tracker->faults) ||
        !descriptor_is_intact(&tracker->pagemap))
        return NULL;
    pthread_mutex_lock(&space->view.lock);
    tracker->history.now.number++;
    if (!tracker->is_set_up || tracker->sequence != sequence ||
        tracker->arena_changes != space->view.arena_changes ||
        !tracker_collect(tracker, space, guest)) {
        tracker->history.first_epoch = tracker->history.now.number;
        tracker->sequence = sequence;
        tracker->is_set_up = tracker_set_up(tracker, space, guest);
    }
    pthread_mutex_unlock(&space->view.lock);
    return &tracker->history;
}
