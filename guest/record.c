/* Changing a kept guest, and reading one that may be changing. */
#include "guest/record.h"

#include <sys/param.h>

/* One long copy is quickest, but a busy writer's history may come round during it. It cannot during
 * a copy of this size. */
enum {
    SHORT_STEP = 256 << 10
};

struct guest *guest_draft(struct guest_record *record)
{
    assert(atomic_load_explicit(&record->published, memory_order_relaxed) == record->accepted);
    atomic_thread_fence(memory_order_release); /* the fence in guest_read_holds */
    guest_copy(guest_idle(record), guest_current(record));
    return guest_idle(record);
}

struct difference {
    struct guest_window pages;
    bool executable;
};

static void difference_add(void *context, uint32_t first, uint32_t count,
                           const struct guest_fragment *was, const struct guest_fragment *now)
{
    struct difference *difference = context;

    difference->pages.first = MIN(difference->pages.first, first);
    difference->pages.end = first + count;
    difference->executable |=
        (was && (was->permissions & GUEST_EXECUTE)) || (now && (now->permissions & GUEST_EXECUTE));
}

void guest_accept(struct guest_record *record, const struct journal_file *file)
{
    struct difference difference = {.pages = {GUEST_PAGES, 0}};
    struct guest_counters *counters = &record->counters;

    guest_map_compare(&guest_current(record)->map, &guest_idle(record)->map, difference_add,
                      &difference);
    if (difference.pages.end)
        JOURNAL_SET(file, counters->generation, counters->generation + 1);
    if (difference.executable)
        JOURNAL_SET(file, counters->exec_generation, counters->exec_generation + 1);
    record->history[(record->accepted + 1) % GUEST_HISTORY] = difference.pages;
    JOURNAL_SET(file, record->accepted, record->accepted + 1);
}

void guest_publish(struct guest_record *record)
{
    /* Pairs with guest_read_begin. */
    atomic_store_explicit(&record->published, record->accepted, memory_order_release);
}

uint64_t guest_read_copy(const struct guest_record *record, struct guest *copy)
{
    uint64_t sequence;

    do {
        sequence = guest_read_begin(record);
        guest_copy(copy, &record->copies[sequence & 1]);
    } while (!guest_read_holds(record, sequence));
    return sequence;
}

static inline uint32_t lookup_unchecked(const struct guest *guest, uint32_t page,
                                        struct guest_fragment *fragment)
{
    const struct guest_map *map = &guest->map;
    uint32_t count = MIN(map->count, GUEST_MAP_ROOM);
    uint32_t index = guest_map_search(map, count, page);

    if (index < count && map->fragments[index].first <= page) {
        *fragment = map->fragments[index];
        return index;
    }

    uint32_t first = index > 0 ? map->ends[index - 1] : 0;
    uint32_t end = index < count ? map->fragments[index].first
                                 : guest_profiles[guest->profile % GUEST_PROFILES].end;
    *fragment = (struct guest_fragment){.region_first = first, .region_count = end - first};
    return index;
}

uint32_t guest_lookup(const struct guest_record *record, uint32_t page,
                      struct guest_fragment *fragment)
{
    for (;;) {
        uint64_t sequence = guest_read_begin(record);
        uint32_t index = lookup_unchecked(&record->copies[sequence & 1], page, fragment);

        if (guest_read_holds(record, sequence))
            return index;
    }
}

struct guest_region guest_query_memory(const struct guest_record *record, uint32_t address)
{
    struct guest_fragment fragment;
    uint32_t page = address / GUEST_PAGE_SIZE;
    uint64_t sequence;

    do {
        sequence = guest_read_begin(record);
        lookup_unchecked(&record->copies[sequence & 1], page, &fragment);
    } while (!guest_read_holds(record, sequence));
    if (page - fragment.region_first >= fragment.region_count)
        return (struct guest_region){.result = GUEST_OUT_OF_RANGE};
    return (struct guest_region){.base = fragment.region_first * GUEST_PAGE_SIZE,
                                 .size = fragment.region_count * GUEST_PAGE_SIZE,
                                 .permissions = fragment.permissions,
                                 .state = fragment.state};
}

static bool access_walk(const struct guest_record *record, struct guest_access access,
                        guest_piece_fn *visit, void *context, uint32_t *fault)
{
    for (uint64_t done = 0; done < access.size;) {
        uint64_t address = access.address + done;
        struct guest_fragment fragment;

        guest_lookup(record, (uint32_t)(address / GUEST_PAGE_SIZE), &fragment);
        if (fragment.state == GUEST_FREE ||
            (access.permissions & ~(uint32_t)fragment.permissions)) {
            *fault = (uint32_t)address;
            return false;
        }

        size_t size = MIN(access.size - done, guest_bytes(guest_fragment_end(&fragment)) - address);
        if (visit)
            visit(context, guest_fragment_shift(&fragment) * GUEST_PAGE_SIZE + (int64_t)address,
                  done, size);
        done += size;
    }
    return true;
}

bool guest_access(const struct guest_record *record, struct guest_access access,
                  guest_piece_fn *visit, void *context, uint32_t *fault)
{
    return access_walk(record, access, NULL, NULL, fault) &&
           (!visit || access_walk(record, access, visit, context, fault));
}

/* Whether any change since `sequence` may have touched the bytes. */
static bool access_was_disturbed(const struct guest_record *record, struct guest_access access,
                                 uint64_t sequence)
{
    atomic_thread_fence(memory_order_acquire); /* the fence in guest_draft */

    uint64_t latest = guest_read_begin(record);
    if (latest - sequence > GUEST_HISTORY / 2)
        return true;
    for (uint64_t change = sequence + 1; change <= latest; change++) {
        struct guest_window pages = record->history[change % GUEST_HISTORY];

        if (guest_bytes(pages.first) < access.address + access.size &&
            access.address < guest_bytes(pages.end))
            return true;
    }
    atomic_thread_fence(memory_order_acquire); /* the history may have come round meanwhile */
    return guest_read_begin(record) - sequence >= GUEST_HISTORY - 1;
}

struct transfer {
    unsigned char *to;
    const unsigned char *from;
};

static void piece_read(void *context, int64_t offset, uint64_t done, size_t size)
{
    const struct transfer *transfer = context;

    memmove(transfer->to + done, transfer->from + offset, size);
}

static void piece_write(void *context, int64_t offset, uint64_t done, size_t size)
{
    const struct transfer *transfer = context;

    memmove(transfer->to + offset, transfer->from + done, size);
}

/* Consults the history after each step. */
static bool read_undisturbed(const struct guest_record *record, struct transfer transfer,
                             struct guest_access access, uint64_t step_size, bool *reached,
                             uint32_t *fault)
{
    uint64_t sequence = guest_read_begin(record);

    *reached = access_walk(record, access, NULL, NULL, fault);
    for (uint64_t done = 0; *reached && done < access.size; done += step_size) {
        struct guest_access step = {(uint32_t)(access.address + done),
                                    MIN(access.size - done, step_size), access.permissions};
        uint64_t next = guest_read_begin(record);

        if (access_was_disturbed(record, access, sequence))
            return false;
        sequence = next;
        *reached = access_walk(record, step, piece_read, &transfer, fault);
        transfer.to += step.size;
    }
    return !access_was_disturbed(record, access, sequence);
}

bool guest_read(const struct guest_record *record, const unsigned char *memory,
                struct guest_access access, void *out, uint32_t *fault)
{
    uint64_t step_size = access.size;
    bool reached;

    while (!read_undisturbed(record, (struct transfer){out, memory}, access, step_size, &reached,
                             fault))
        step_size = SHORT_STEP;
    return reached;
}

bool guest_write(const struct guest_record *record, unsigned char *memory,
                 struct guest_access access, const void *data, uint32_t *fault)
{
    return guest_access(record, access, piece_write, &(struct transfer){memory, data}, fault);
}
