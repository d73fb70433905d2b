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
    uint8_t *table[GUEST_PAGES];
    uint8_t marks[GUEST_PAGES];
    struct guest guests[2];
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
    view->shown = &storage->guests[0];
    view->previous = &storage->guests[1];
    view->sequence = guest_read_copy(view->record, view->shown);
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

    const struct guest_fragment *fragment = guest_map_find(&view->shown->map, page);
    if (fragment && (fragment->permissions & GUEST_READ))
        entry_set(&view->cache.load[page], page_host(view, fragment, page));
    if (fragment && (fragment->permissions & GUEST_WRITE))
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

static int arena_show(struct space_view *view, uint32_t first, uint32_t end,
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
    if (shown == MAP_FAILED)
        return fail(HEAPD_E_SYSTEM, "the arena is out of date at 0x%08x: %m; see vm.max_map_count",
                    first * GUEST_PAGE_SIZE);
    madvise(start, size, MADV_DONTDUMP);
    madvise(start, size, MADV_DONTFORK);
    return 0;
}

/* Updates the table and the arena for pages of one fragment, or of none. */
static int pages_show(struct space_view *view, uint32_t first, uint32_t end,
                      const struct guest_fragment *fragment)
{
    const uint8_t *marks = view->storage->marks;
    int error = 0;

    while (first < end && (view->has_table || view->arena)) {
        const struct guest_fragment *shown = marks[first] ? NULL : fragment;
        bool direct = shown && (shown->permissions & GUEST_READ_WRITE) == GUEST_READ_WRITE;
        uint32_t page = first;

        for (; page < end && !marks[page] == !marks[first]; page++) {
            if (view->has_table)
                entry_set(&view->storage->table[page],
                          direct ? page_host(view, shown, page) : NULL);
        }
        if (view->arena && arena_show(view, first, page, shown))
            error = HEAPD_E_SYSTEM;
        first = page;
    }
    return error;
}

static int range_show(struct space_view *view, uint32_t first, uint32_t end)
{
    const struct guest_map *map = &view->shown->map;
    int error = 0;

    for (uint32_t i = guest_map_search(map, map->count, first);
         i < map->count && map->fragments[i].first < end; i++) {
        if (pages_show(view, MAX(first, map->fragments[i].first), MIN(end, map->ends[i]),
                       &map->fragments[i]))
            error = HEAPD_E_SYSTEM;
    }
    return error;
}

/* Takes the span that starts at fragment `*index`, if there is one. */
static bool span_take(const struct space_view *view, const struct guest_map *map, uint32_t *index,
                      heapd_run *span)
{
    if (*index == map->count)
        return false;

    const struct guest_fragment *head = &map->fragments[*index];
    uint32_t end = head->first;
    for (; *index < map->count; ++*index) {
        const struct guest_fragment *next = &map->fragments[*index];

        if (next->first != end || next->permissions != head->permissions ||
            guest_fragment_shift(next) != guest_fragment_shift(head))
            break;
        end += next->count;
    }
    *span = (heapd_run){head->first * GUEST_PAGE_SIZE, head->permissions,
                        guest_bytes(end - head->first), page_host(view, head, head->first)};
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

struct refresh {
    struct space_view *view;
    int error;
};

static void change_show(void *context, uint32_t first, uint32_t count,
                        const struct guest_fragment *was, const struct guest_fragment *now)
{
    struct refresh *refresh = context;

    if (was)
        cache_forget(refresh->view, first, first + count);
    if (pages_show(refresh->view, first, first + count, now))
        refresh->error = HEAPD_E_SYSTEM;
}

int view_refresh(struct space_view *view)
{
    DEFER_CANCELLATION;
    struct refresh refresh = {view, 0};

    pthread_mutex_lock(&view->lock);
    if (view->sequence != guest_read_begin(view->record)) {
        struct guest *old = view->shown;

        view->shown = view->previous;
        view->previous = old;
        view->sequence = guest_read_copy(view->record, view->shown);
        guest_map_compare(&old->map, &view->shown->map, change_show, &refresh);
        spans_report(view, &old->map, &view->shown->map, view->hooks.unmapped);
        spans_report(view, &view->shown->map, &old->map, view->hooks.mapped);
    }
    pthread_mutex_unlock(&view->lock);
    return refresh.error;
}

static void alias_report(void *context, const struct guest_fragment *fragment, uint32_t address,
                         uint64_t size)
{
    const heapd_hooks *hooks = context;

    (void)fragment;
    hooks->written(hooks->context, address, size);
}

void view_report_write(struct space_view *view, int64_t offset, uint64_t size)
{
    DEFER_CANCELLATION;

    pthread_mutex_lock(&view->lock);
    if (view->hooks.written)
        guest_map_aliases(&view->shown->map, offset, size, alias_report, &view->hooks);
    pthread_mutex_unlock(&view->lock);
}

void view_set_hooks(struct space_view *view, const heapd_hooks *hooks)
{
    DEFER_CANCELLATION;

    pthread_mutex_lock(&view->lock);
    view->hooks = *hooks;
    spans_report(view, &view->shown->map, NULL, hooks->mapped);
    pthread_mutex_unlock(&view->lock);
}

uint8_t **view_table(struct space_view *view)
{
    pthread_mutex_lock(&view->lock);
    if (!view->has_table) {
        view->has_table = true;
        range_show(view, 0, GUEST_PAGES);
    }
    pthread_mutex_unlock(&view->lock);
    return view->storage->table;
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
    madvise(arena, ARENA_SIZE, MADV_DONTFORK);
    view->arena = arena;

    int error = range_show(view, 0, GUEST_PAGES);
    if (error) {
        munmap(arena, ARENA_SIZE);
        view->arena = NULL;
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

int view_mark(struct space_view *view, uint32_t first, uint32_t end, uint8_t marks, bool set)
{
    uint8_t *pages = view->storage->marks;

    pthread_mutex_lock(&view->lock);
    for (uint32_t page = first; page < end; page++)
        pages[page] = set ? pages[page] | marks : pages[page] & (uint8_t)~marks;

    int error = range_show(view, first, end);
    pthread_mutex_unlock(&view->lock);
    return error;
}
