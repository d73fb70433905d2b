/* Changing a kept guest, and reading one that may be changing. */
#include "guest/record.h"

#include <string.h>

/* One long copy is quickest, but a busy writer's history may come round during it. It cannot during
 * a copy of this size. */
enum {
    SHORT_STEP = 256 << 10
};

struct guest *guest_draft(struct guest_record *record)
{
    const struct guest *current = guest_current(record);
    struct guest *draft = guest_idle(record);

    assert(atomic_load_explicit(&record->published, memory_order_relaxed) == record->accepted);
    atomic_thread_fence(memory_order_release); /* the fence in guest_read_holds */

    /* The idle copy lacks the latest change, or else has a draft that was dropped. */
    struct guest_margins same = {MIN(draft->map.unchanged.head, current->map.unchanged.head),
                                 MIN(draft->map.unchanged.tail, current->map.unchanged.tail)};
    same = guest_margins_within(same, MIN(draft->map.count, current->map.count));
    guest_map_splice(&draft->map, same, &current->map, same.head,
                     current->map.count - same.head - same.tail);
    guest_copy_rest(draft, current);
    guest_begin(draft);
    return draft;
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
    difference->pages.end = MAX(difference->pages.end, first + count);
    difference->executable |=
        (was && (was->permissions & GUEST_EXECUTE)) || (now && (now->permissions & GUEST_EXECUTE));
}

static void slivers_add(const struct guest *guest, struct difference *difference)
{
    for (uint32_t i = 0; i < guest->sliver_count; i++) {
        const struct guest_sliver *sliver = &guest->slivers[i];
        uint32_t first = sliver->address / GUEST_PAGE_SIZE;
        uint32_t end = (uint32_t)guest_pages_for((uint64_t)sliver->address + sliver->size);

        difference_add(difference, first, end - first, NULL,
                       &(struct guest_fragment){.permissions = sliver->permissions});
    }
}

void guest_accept(struct guest_record *record, const struct journal_file *file)
{
    struct difference difference = {.pages = {GUEST_PAGES, 0}};
    struct guest_counters *counters = &record->counters;
    const struct guest *old = guest_current(record);
    const struct guest *new = guest_idle(record);

    guest_map_compare(&old->map, &new->map, difference_add, &difference);
    if (old->sliver_count != new->sliver_count ||
        memcmp(old->slivers, new->slivers, old->sliver_count * sizeof(*old->slivers)) != 0) {
        slivers_add(old, &difference);
        slivers_add(new, &difference);
    }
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
    /* The idle copy now differs only by this change. The fence is as in guest_draft. */
    atomic_thread_fence(memory_order_release);
    guest_idle(record)->map.unchanged = guest_current(record)->map.unchanged;
}

void guest_recover(struct guest_record *record)
{
    guest_publish(record);
    guest_map_touch_all(&guest_idle(record)->map);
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

uint64_t guest_read_change(const struct guest_record *record, uint64_t known, struct guest *change,
                           struct guest_margins *margins)
{
    uint64_t sequence;

    do {
        sequence = guest_read_begin(record);

        const struct guest *guest = &record->copies[sequence & 1];
        *margins = sequence == known + 1
                       ? guest_margins_within(guest->map.unchanged, guest->map.count)
                       : (struct guest_margins){0};
        guest_copy_rest(change, guest);
        guest_map_copy(&change->map, &guest->map, *margins);
    } while (!guest_read_holds(record, sequence));
    return sequence;
}

bool guest_read_block(const struct guest_record *record, uint32_t handle, struct guest_block *block)
{
    uint64_t sequence;

    do {
        sequence = guest_read_begin(record);
        *block = record->copies[sequence & 1].blocks[guest_block_slot(handle)];
    } while (!guest_read_holds(record, sequence));
    return handle && block->handle == handle;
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

/* The bytes from some address on that follow each other in the backing. */
struct stretch {
    int64_t offset;
    uint64_t size; /* 0 if the address is out of reach */
    uint32_t permissions;
};

/* All the `_unchecked` functions stay within the guest, even while it is being overwritten. */
static const struct guest_block *tagged_unchecked(const struct guest *guest, uint8_t tag)
{
    return &guest->blocks[(tag - 1U) % GUEST_MAX_BLOCKS];
}

static uint32_t block_permissions(const struct guest_block *block, uint32_t mapped)
{
    return block->mirror & GUEST_CONSTANT ? mapped & ~(uint32_t)GUEST_WRITE : mapped | GUEST_CHANGE;
}

static struct stretch sliver_unchecked(const struct guest *guest, uint64_t address)
{
    for (uint32_t i = 0; i < MIN(guest->sliver_count, GUEST_MAX_SLIVERS); i++) {
        const struct guest_sliver *sliver = &guest->slivers[i];
        const struct guest_block *bank = tagged_unchecked(guest, sliver->tag);
        uint64_t skipped = address - sliver->address;

        if (skipped < sliver->size)
            return (struct stretch){guest_offset(bank->backing) + sliver->offset + (int64_t)skipped,
                                    sliver->size - skipped,
                                    block_permissions(bank, sliver->permissions)};
    }
    return (struct stretch){0};
}

static struct stretch stretch_unchecked(const struct guest *guest, uint32_t handle,
                                        uint64_t address)
{
    const struct guest_block *bank = &guest->blocks[guest_block_slot(handle)];
    struct guest_fragment fragment;

    if (handle && (bank->handle != handle || address >= guest_block_size(bank)))
        return (struct stretch){0};
    if (handle)
        return (struct stretch){guest_offset(bank->backing) + (int64_t)address,
                                guest_block_size(bank) - address,
                                block_permissions(bank, GUEST_READ_WRITE)};
    lookup_unchecked(guest, (uint32_t)(address / GUEST_PAGE_SIZE), &fragment);
    if (fragment.state == GUEST_FREE)
        return sliver_unchecked(guest, address);
    return (struct stretch){
        guest_offset(guest_fragment_shift(&fragment)) + (int64_t)address,
        guest_bytes(guest_fragment_end(&fragment)) - address,
        fragment.kind == GUEST_KIND_BLOCK
            ? block_permissions(tagged_unchecked(guest, fragment.tag), fragment.permissions)
            : fragment.permissions | (uint32_t)GUEST_CHANGE};
}

static bool access_walk(const struct guest_record *record, struct guest_access access,
                        guest_piece_fn *visit, void *context, uint32_t *fault)
{
    for (uint64_t done = 0; done < access.size;) {
        uint64_t address = access.address + done;
        uint64_t sequence = guest_read_begin(record);
        struct stretch stretch =
            stretch_unchecked(&record->copies[sequence & 1], access.bank, address);

        if (!guest_read_holds(record, sequence))
            continue;
        if (stretch.size == 0 || (access.permissions & ~stretch.permissions)) {
            *fault = (uint32_t)address;
            return false;
        }

        size_t size = MIN(access.size - done, stretch.size);
        if (visit)
            visit(context, stretch.offset, done, size);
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

/* A visit to one step of a long read. */
struct step {
    guest_piece_fn *visit;
    void *context;
    uint64_t done; /* before this step */
};

static void step_visit(void *context, int64_t offset, uint64_t done, size_t size)
{
    const struct step *step = context;

    step->visit(step->context, offset, step->done + done, size);
}

/* Consults the history after each step. */
static bool read_undisturbed(const struct guest_record *record, struct step step,
                             struct guest_access access, uint64_t step_size, bool *reached,
                             uint32_t *fault)
{
    uint64_t sequence = guest_read_begin(record);

    *reached = access_walk(record, access, NULL, NULL, fault);
    for (; *reached && step.done < access.size; step.done += step_size) {
        struct guest_access part = {(uint32_t)(access.address + step.done),
                                    MIN(access.size - step.done, step_size), access.permissions, 0};
        uint64_t next = guest_read_begin(record);

        if (access_was_disturbed(record, access, sequence))
            return false;
        sequence = next;
        *reached = access_walk(record, part, step_visit, &step, fault);
    }
    return !access_was_disturbed(record, access, sequence);
}

bool guest_read_pieces(const struct guest_record *record, struct guest_access access,
                       guest_piece_fn *visit, void *context, uint32_t *fault)
{
    uint64_t step_size = access.size;
    bool reached;

    /* A bank never moves, so it is enough that it is still there afterwards. */
    if (access.bank)
        return guest_access(record, access, visit, context, fault) &&
               access_walk(record, access, NULL, NULL, fault);
    while (!read_undisturbed(record, (struct step){visit, context, 0}, access, step_size, &reached,
                             fault))
        step_size = SHORT_STEP;
    return reached;
}

bool guest_read(const struct guest_record *record, const unsigned char *memory,
                struct guest_access access, void *out, uint32_t *fault)
{
    return guest_read_pieces(record, access, piece_read, &(struct transfer){out, memory}, fault);
}

bool guest_write(const struct guest_record *record, unsigned char *memory,
                 struct guest_access access, const void *data, uint32_t *fault)
{
    return guest_access(record, access, piece_write, &(struct transfer){memory, data}, fault);
}
