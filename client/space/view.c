/* Keeping the owner's views equal to the map. Work is in proportion to what changed. */
#include "client/space/view.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/core/error.h"
#include "client/core/guard.h"

/* With room for the widest access at the last address. */
#define ARENA_SIZE (guest_bytes(GUEST_PAGES) + GUEST_PAGE_SIZE)
#define RESERVE_ONLY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* This is large, but only the parts that are touched become resident. */
struct view_storage {
    unsigned char *load[GUEST_PAGES], *store[GUEST_PAGES];
    uint8_t *tables[VIEW_TABLES][GUEST_PAGES];
    uint8_t marks[GUEST_PAGES];
    struct guest shown, change;
    struct guest_map before, after; /* the part of the map around the latest change */
};

int view_init(struct space_view *view)
{
    struct view_storage *storage =
        mmap(NULL, sizeof(*storage), PROT_READ | PROT_WRITE, RESERVE_ONLY, -1, 0);

    if (storage == MAP_FAILED)
        return fail(HEAPD_E_SYSTEM, "cannot map a space's page tables: %m");
    view->storage = storage;
    /* A forked child finds the tables empty, so its accessors call the library and are refused. */
    if (madvise(storage, sizeof(*storage), MADV_WIPEONFORK) < 0)
        return fail_errno("guard against fork");
    view->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    view->cache = (struct heapd_page_cache){storage->load, storage->store};
    view->sequence = guest_read_copy(view->record, &storage->shown);
    return 0;
}

void view_deinit(struct space_view *view, bool is_forked)
{
    /* A forked child never had the arena, and may have other mappings there by now. */
    if (view->arena && !is_forked)
        munmap(view->arena, ARENA_SIZE);
    if (view->storage)
        munmap(view->storage, sizeof(*view->storage));
}

const struct guest *view_guest(const struct space_view *view)
{
    return &view->storage->shown;
}

static unsigned char *page_host(const struct space_view *view,
                                const struct guest_fragment *fragment, uint32_t page)
{
    return view->memory + (guest_fragment_shift(fragment) + page) * GUEST_PAGE_SIZE;
}

/* Other threads read entries without the lock. Clearing a clear one would make it resident. */
static void entry_set(unsigned char **entry, unsigned char *host)
{
    if (*entry != host)
        __atomic_store_n(entry, host, __ATOMIC_RELAXED);
}

void view_cache_page(struct space_view *view, uint32_t page)
{
    pthread_mutex_lock(&view->lock);

    const struct guest_fragment *fragment = guest_map_find(&view_guest(view)->map, page);
    if (fragment && (fragment->permissions & GUEST_READ))
        entry_set(&view->cache.load[page], page_host(view, fragment, page));
    /* A store in a mirrored bank would be lost at the next copy, so the daemon must make it. */
    if (fragment && (fragment->permissions & GUEST_WRITE) &&
        !(fragment->kind == GUEST_KIND_BLOCK && view_guest(view)->blocks[fragment->tag - 1].mirror))
        entry_set(&view->cache.store[page], page_host(view, fragment, page));
    view->cached_groups[page / VIEW_GROUP_PAGES] = true;
    pthread_mutex_unlock(&view->lock);
}

static void cache_forget(struct space_view *view, uint32_t first, uint32_t end)
{
    for (uint32_t group = first / VIEW_GROUP_PAGES; group * VIEW_GROUP_PAGES < end; group++) {
        uint32_t from = MAX(first, group * VIEW_GROUP_PAGES);
        uint32_t to = MIN(end, (group + 1) * VIEW_GROUP_PAGES);

        for (uint32_t page = from; view->cached_groups[group] && page < to; page++) {
            entry_set(&view->cache.load[page], NULL);
            entry_set(&view->cache.store[page], NULL);
        }
        view->cached_groups[group] &= to - from < VIEW_GROUP_PAGES;
    }
}

/* An arena that shows the wrong pages is worse than one that faults everywhere. Changing the
 * protection of whole mappings needs no new one, so it works when the process has run out. */
static void arena_close(struct space_view *view)
{
    view->arena_failure = errno;
    mprotect(view->arena, ARENA_SIZE, PROT_NONE);
}

static void arena_show(struct space_view *view, uint32_t first, uint32_t end,
                       const struct guest_fragment *fragment)
{
    uint8_t *start = view->arena + guest_bytes(first);
    size_t size = guest_bytes(end - first);
    void *shown;

    if (fragment && (fragment->permissions & GUEST_READ))
        shown =
            mmap(start, size, PROT_READ | (fragment->permissions & GUEST_WRITE ? PROT_WRITE : 0),
                 MAP_SHARED | MAP_FIXED, view->fd,
                 (off_t)view->fd_offset + (page_host(view, fragment, first) - view->memory));
    else
        shown = mmap(start, size, PROT_NONE, RESERVE_ONLY | MAP_FIXED, -1, 0);
    view->arena_changes++;
    if (shown == MAP_FAILED) {
        arena_close(view);
        return;
    }
    madvise(start, size, MADV_DONTDUMP);
    madvise(start, size, MADV_DONTFORK);
}

static void tables_show(struct space_view *view, uint32_t first, uint32_t end,
                        const struct guest_fragment *fragment)
{
    static const uint8_t needs[] = {
        [VIEW_WRITABLE_TABLE] = GUEST_READ_WRITE, [VIEW_READABLE_TABLE] = GUEST_READ};

    for (int table = 0; table < VIEW_TABLES; table++) {
        bool is_direct = fragment && (fragment->permissions & needs[table]) == needs[table];

        for (uint32_t page = first; view->has_table[table] && page < end; page++)
            entry_set(&view->storage->tables[table][page],
                      is_direct ? page_host(view, fragment, page) : NULL);
    }
}

/* Updates the tables and the arena for pages of one fragment, or of none. */
static void pages_show(struct space_view *view, uint32_t first, uint32_t end,
                       const struct guest_fragment *fragment)
{
    const uint8_t *marks = view->storage->marks;

    while (first < end && (view->has_table[VIEW_WRITABLE_TABLE] ||
                           view->has_table[VIEW_READABLE_TABLE] || view->arena)) {
        const struct guest_fragment *shown = marks[first] ? NULL : fragment;
        uint32_t page = first;

        while (page < end && !marks[page] == !marks[first])
            page++;
        tables_show(view, first, page, shown);
        if (view->arena && !view->arena_failure)
            arena_show(view, first, page, shown);
        first = page;
    }
}

static void range_show(struct space_view *view, uint32_t first, uint32_t end)
{
    const struct guest_map *map = &view_guest(view)->map;

    for (uint32_t i = guest_map_search(map, map->count, first);
         i < map->count && map->fragments[i].first < end; i++)
        pages_show(view, MAX(first, map->fragments[i].first), MIN(end, map->ends[i]),
                   &map->fragments[i]);
}

static bool span_goes_on(const struct guest_map *map, uint32_t index)
{
    const struct guest_fragment *next = &map->fragments[index];

    return index > 0 && index < map->count && next->first == map->ends[index - 1] &&
           next->permissions == next[-1].permissions &&
           guest_fragment_shift(next) == guest_fragment_shift(next - 1);
}

/* Takes the span that starts at fragment `*index`, if there is one. */
static bool span_take(const struct space_view *view, const struct guest_map *map, uint32_t *index,
                      heapd_run *span)
{
    if (*index == map->count)
        return false;

    const struct guest_fragment *head = &map->fragments[*index];
    while (span_goes_on(map, ++*index))
        continue;
    *span = (heapd_run){head->first * GUEST_PAGE_SIZE, head->permissions,
                        guest_bytes(map->ends[*index - 1] - head->first),
                        page_host(view, head, head->first)};
    return true;
}

/* Reports the spans of `map` that `other`, which may be NULL, does not have. */
static void spans_report(const struct space_view *view, const struct guest_map *map,
                         const struct guest_map *other, void (*hook)(void *, const heapd_run *))
{
    uint32_t index = 0;
    uint32_t other_index = 0;
    heapd_run span;
    heapd_run match = {0};

    while (hook && span_take(view, map, &index, &span)) {
        while (other && match.address + match.size <= span.address &&
               span_take(view, other, &other_index, &match))
            continue;
        if (match.address != span.address || match.size != span.size || match.host != span.host ||
            match.permissions != span.permissions)
            hook(view->hooks.context, &span);
    }
}

static void change_show(void *context, uint32_t first, uint32_t count,
                        const struct guest_fragment *was, const struct guest_fragment *now)
{
    if (was)
        cache_forget(context, first, first + count);
    pages_show(context, first, first + count, now);
}

/* Narrows the margins so that they cut through no span. The fragments next to a margin never
 * change in a way that matters to that, so the old map can tell for the new one too. */
static struct guest_margins margins_between_spans(const struct guest_map *map,
                                                  struct guest_margins margins)
{
    while (span_goes_on(map, margins.head))
        margins.head--;
    while (span_goes_on(map, map->count - margins.tail))
        margins.tail--;
    return margins;
}

void view_follow(struct space_view *view)
{
    struct view_storage *storage = view->storage;
    struct guest_map *map = &storage->shown.map;
    struct guest_margins same;

    pthread_mutex_lock(&view->lock);
    if (view->sequence != guest_read_begin(view->record)) {
        view->sequence = guest_read_change(view->record, view->sequence, &storage->change, &same);

        struct guest_margins around = margins_between_spans(map, same);
        guest_map_copy(&storage->before, map, around);
        guest_map_splice(map, same, &storage->change.map, 0, storage->change.map.count);
        guest_map_copy(&storage->after, map, around);
        guest_copy_rest(&storage->shown, &storage->change);
        guest_map_compare(&storage->before, &storage->after, change_show, view);
        view->has_unannounced_change = true;
    }
    pthread_mutex_unlock(&view->lock);
}

void view_announce(struct space_view *view)
{
    DEFER_CANCELLATION;
    const struct view_storage *storage = view->storage;

    pthread_mutex_lock(&view->lock);
    if (view->has_unannounced_change) {
        view->has_unannounced_change = false;
        spans_report(view, &storage->before, &storage->after, view->hooks.unmapped);
        spans_report(view, &storage->after, &storage->before, view->hooks.mapped);
    }
    pthread_mutex_unlock(&view->lock);
}

void view_refresh(struct space_view *view)
{
    pthread_mutex_lock(&view->lock);
    view_follow(view);
    view_announce(view);
    pthread_mutex_unlock(&view->lock);
}

void view_report_write(struct space_view *view, int64_t offset, uint64_t size)
{
    DEFER_CANCELLATION;
    struct guest_cursor cursor = {.guest = view_guest(view)};
    struct guest_mapping mapping;

    pthread_mutex_lock(&view->lock);
    while (view->hooks.written && guest_next_mapping(&cursor, &mapping)) {
        int64_t from = MAX(offset, mapping.offset);
        int64_t to = MIN(offset + (int64_t)size, mapping.offset + (int64_t)mapping.size);

        if (from < to)
            view->hooks.written(view->hooks.context,
                                mapping.address + (uint32_t)(from - mapping.offset),
                                (uint64_t)(to - from));
    }
    pthread_mutex_unlock(&view->lock);
}

void view_set_hooks(struct space_view *view, const heapd_hooks *hooks)
{
    DEFER_CANCELLATION;

    pthread_mutex_lock(&view->lock);
    view->hooks = *hooks;
    spans_report(view, &view_guest(view)->map, NULL, hooks->mapped);
    pthread_mutex_unlock(&view->lock);
}

uint8_t **view_table(struct space_view *view, enum view_table table)
{
    pthread_mutex_lock(&view->lock);
    if (!view->has_table[table]) {
        view->has_table[table] = true;
        range_show(view, 0, GUEST_PAGES);
    }
    pthread_mutex_unlock(&view->lock);
    return view->storage->tables[table];
}

/* Maps the whole arena anew. */
static int arena_fill(struct space_view *view)
{
    view->arena_failure = 0;
    arena_show(view, 0, GUEST_PAGES + 1, NULL);
    range_show(view, 0, GUEST_PAGES);
    if (!view->arena_failure)
        return 0;
    errno = view->arena_failure;
    return fail(HEAPD_E_SYSTEM,
                "cannot map the guest's pages in the arena: %m; see vm.max_map_count");
}

int view_mend_arena(struct space_view *view)
{
    pthread_mutex_lock(&view->lock);

    int error = view->arena_failure ? arena_fill(view) : 0;
    pthread_mutex_unlock(&view->lock);
    return error;
}

static int arena_create(struct space_view *view)
{
    long page_size = getpagesize();

    if (page_size != GUEST_PAGE_SIZE)
        return fail(HEAPD_E_UNSUPPORTED,
                    "an arena needs host pages of 4096 bytes, and these have %ld: use the pointer "
                    "table or the accessors",
                    page_size);

    void *arena = mmap(NULL, ARENA_SIZE, PROT_NONE, RESERVE_ONLY, -1, 0);
    if (arena == MAP_FAILED)
        return fail(HEAPD_E_SYSTEM, "cannot reserve 4 GiB for an arena: %m");
    view->arena = arena;

    int error = arena_fill(view);
    if (error) {
        munmap(arena, ARENA_SIZE);
        view->arena = NULL;
        view->arena_failure = 0;
    }
    return error;
}

int view_arena(struct space_view *view, uint8_t **arena)
{
    pthread_mutex_lock(&view->lock);

    int error = view->arena ? 0 : arena_create(view);
    if (!error)
        *arena = view->arena;
    pthread_mutex_unlock(&view->lock);
    return error;
}

void view_mark(struct space_view *view, uint32_t first, uint32_t end, uint8_t marks, bool set)
{
    uint8_t *pages = view->storage->marks;

    pthread_mutex_lock(&view->lock);
    for (uint32_t page = first; page < end; page++)
        pages[page] = set ? pages[page] | marks : pages[page] & (uint8_t)~marks;
    range_show(view, first, end);
    pthread_mutex_unlock(&view->lock);
}
