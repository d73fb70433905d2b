#include "daemon/model/space/memory.h"

#include "daemon/model/space/job.h"

#include <unistd.h>

/* Other spaces hear of so many pieces of one request. Of more, they hear as one range. */
enum {
    MAX_TOLD_PIECES = 8
};

static bool ranges_overlap(struct backing_range a, struct backing_range b)
{
    return a.offset < b.end && b.offset < a.end;
}

static struct backing_range ranges_cover(struct backing_range a, struct backing_range b)
{
    return (struct backing_range){MIN(a.offset, b.offset), MAX(a.end, b.end)};
}

static struct backing_range block_range(const struct guest_block *block)
{
    return (struct backing_range){guest_offset(block->backing),
                                  guest_offset((int64_t)block->backing + block->count)};
}

static bool block_is_shared(const struct guest_block *block)
{
    return block->exported || block->origin;
}

static bool range_is_shared(const struct space *space, struct backing_range range)
{
    const struct guest_block *blocks = space_guest(space)->blocks;

    for (uint32_t slot = 0; space->shares && slot < GUEST_MAX_BLOCKS; slot++)
        if (block_is_shared(&blocks[slot]) && ranges_overlap(block_range(&blocks[slot]), range))
            return true;
    return false;
}

void space_find_code(struct space *space)
{
    struct guest_cursor cursor = {.guest = space_guest(space)};
    struct guest_mapping mapping;

    if (!space->code.is_stale)
        return;
    space->code.is_stale = false;
    space->code.count = 0;
    while (guest_next_mapping(&cursor, &mapping)) {
        struct backing_range range = {mapping.offset, mapping.offset + (int64_t)mapping.size};
        struct backing_range *last = &space->code.ranges[MAX(space->code.count, 1) - 1];

        if (!(mapping.permissions & GUEST_EXECUTE))
            continue;
        if (space->code.count == SPACE_CODE_RANGES ||
            (space->code.count && last->end == range.offset))
            *last = ranges_cover(*last, range);
        else
            space->code.ranges[space->code.count++] = range;
    }
}

/* Lists a write for the owner. Returns whether it was to code. */
static bool write_list(struct space *space, struct backing_range range)
{
    struct space_file *page = space->page;
    uint64_t count = atomic_load_explicit(&page->write_count, memory_order_relaxed);

    /* The fence and the store both pair with space_visit_writes in the library. */
    atomic_thread_fence(memory_order_release);
    page->writes[count % SPACE_WRITE_HISTORY] =
        (struct space_write){range.offset, (uint64_t)(range.end - range.offset)};
    atomic_store_explicit(&page->write_count, count + 1, memory_order_release);
    for (uint32_t i = 0; i < space->code.count; i++)
        if (ranges_overlap(space->code.ranges[i], range))
            return true;
    return false;
}

static void writes_announce(struct space *space, bool has_code)
{
    struct guest_counters *counters = &space->page->guest.counters;

    if (has_code)
        SPACE_SET(space, counters->exec_generation, counters->exec_generation + 1);
    space_signal(space);
}

/* The writes of one request. They are announced together, so that the work for other spaces does
 * not grow with their number. */
struct writing {
    struct space *space;
    const unsigned char *data;
    bool has_written, has_code;
    uint32_t shared_count;
    struct backing_range shared[MAX_TOLD_PIECES];
};

static void writing_add_shared(struct writing *writing, struct backing_range range)
{
    struct backing_range *last = &writing->shared[MAX_TOLD_PIECES - 1];

    if (writing->shared_count < MAX_TOLD_PIECES)
        writing->shared[writing->shared_count++] = range;
    else
        *last = ranges_cover(*last, range);
}

static void writing_tell(const struct writing *writing, struct space *other)
{
    int64_t distance = writing->space->memory - other->memory;
    bool is_told = false;
    bool has_code = false;

    for (uint32_t i = 0; i < writing->shared_count; i++) {
        struct backing_range range = {writing->shared[i].offset + distance,
                                      writing->shared[i].end + distance};

        if (range_is_shared(other, range)) {
            has_code |= write_list(other, range);
            is_told = true;
        }
    }
    if (is_told)
        writes_announce(other, has_code);
}

static void writing_finish(const struct writing *writing)
{
    struct space *other;

    if (writing->has_written)
        writes_announce(writing->space, writing->has_code);
    if (writing->shared_count)
        LIST_FOREACH (other, &writing->space->hosted->spaces, of_heap)
            if (other != writing->space && other->shares)
                writing_tell(writing, other);
}

void space_announce_shared(struct space *space)
{
    const struct guest_block *blocks = space_guest(space)->blocks;
    struct writing writing = {.space = space};

    for (uint32_t slot = 0; slot < GUEST_MAX_BLOCKS; slot++)
        if (block_is_shared(&blocks[slot]))
            writing_add_shared(&writing, block_range(&blocks[slot]));
    writing_finish(&writing);
}

/* Keeps the bytes until the owner takes them, however many writes come first. */
static void mirror_keep(struct space_mirror mirror, uint64_t offset, const void *data, size_t size)
{
    memcpy(mirror.written + offset, data, size);
    for (uint64_t word = offset / 64; word * 64 < offset + size; word++)
        atomic_fetch_or(&mirror.marks[word], space_marks_between(word, offset, offset + size));
}

static void piece_write(void *context, int64_t offset, uint64_t done, size_t size)
{
    struct writing *writing = context;
    struct space *space = writing->space;
    struct backing_range range = {offset, offset + (int64_t)size};
    const struct guest_block *block =
        offset < 0 ? NULL : guest_block_at(space_guest(space), offset / GUEST_PAGE_SIZE);
    bool is_mirrored = block && block->mirror;

    if (is_mirrored)
        mirror_keep(space_mirror(block, space->memory),
                    (uint64_t)(offset - block_range(block).offset), writing->data + done, size);
    else
        memcpy(space->memory + offset, writing->data + done, size);
    writing->has_written = true;
    writing->has_code |= write_list(space, range);
    if (is_mirrored) {
        /* Pairs with exchange_end in the library: an owner that copies over these bytes then
         * finds the write in the list. */
        atomic_thread_fence(memory_order_seq_cst);
        memcpy(space->memory + offset, writing->data + done, size);
    }
    if (range_is_shared(space, range))
        writing_add_shared(writing, range);
}

struct reading {
    const struct space *space;
    unsigned char *out;
};

/* Reading an untouched page through the mapping would make it resident. */
static void piece_read(void *context, int64_t offset, uint64_t done, size_t size)
{
    const struct reading *reading = context;
    const struct space *space = reading->space;

    if (pread(space->hosted->contents.descriptor, reading->out + done, size,
              (off_t)space->page->extent_offset + offset) != (ssize_t)size)
        memcpy(reading->out + done, space->memory + offset, size);
}

static bool memory_read(const struct space *space, struct guest_access access, void *out,
                        uint32_t *fault)
{
    return guest_access(&space->page->guest, access, piece_read, &(struct reading){space, out},
                        fault);
}

static struct guest_access guest_access_of(const struct space_access *access)
{
    static const uint32_t needs[] = {[HEAPD__ACCESS_KIND__ACCESS_READ] = GUEST_READ,
                                     [HEAPD__ACCESS_KIND__ACCESS_EXPECT] = GUEST_READ,
                                     [HEAPD__ACCESS_KIND__ACCESS_WRITE] = GUEST_WRITE,
                                     [HEAPD__ACCESS_KIND__ACCESS_PATCH] = GUEST_CHANGE};

    return (struct guest_access){access->address, access->size,
                                 needs[space_access_kind(access->kind)],
                                 access->kind >> SPACE_ACCESS_BANK_SHIFT};
}

Heapd__Error access_list_read(struct space *space, struct space_access_list *list, uint32_t count,
                              uint32_t *address)
{
    static unsigned char found[SPACE_MAX_BATCH_SIZE];
    unsigned char *bytes = list->bytes;

    for (const struct space_access *access = list->accesses; count--; bytes += access++->size) {
        uint32_t kind = space_access_kind(access->kind);
        bool expects = kind == HEAPD__ACCESS_KIND__ACCESS_EXPECT;
        bool reached =
            kind >= HEAPD__ACCESS_KIND__ACCESS_WRITE
                ? guest_access(&space->page->guest, guest_access_of(access), NULL, NULL, address)
                : memory_read(space, guest_access_of(access), expects ? found : bytes, address);

        if (!reached)
            return HEAPD__ERROR__FAULT;
        for (uint32_t i = 0; expects && i < access->size; i++) {
            if (found[i] != bytes[i]) {
                *address = access->address + i;
                return HEAPD__ERROR__MISMATCH;
            }
        }
    }
    return HEAPD__ERROR__OK;
}

void access_list_write(struct space *space, const struct space_access_list *list, uint32_t count)
{
    struct writing writing = {.space = space, .data = list->bytes};
    uint32_t fault;

    for (const struct space_access *access = list->accesses; count--;
         writing.data += access++->size)
        if (space_access_kind(access->kind) >= HEAPD__ACCESS_KIND__ACCESS_WRITE)
            guest_access(&space->page->guest, guest_access_of(access), piece_write, &writing,
                         &fault);
    writing_finish(&writing);
}

static bool fault_refuse(const struct space *space, struct guest_access access, uint32_t fault)
{
    char text[SPACE_FAULT_TEXT_SIZE];

    space_explain_fault(space->page, access, fault, text);
    return refuse(HEAPD__ERROR__FAULT, "%s", text);
}

bool space_read(const struct space *space, struct guest_access access, void *out)
{
    uint32_t fault;

    return memory_read(space, access, out, &fault) || fault_refuse(space, access, fault);
}

bool space_write(struct space *space, struct guest_access access, const void *data)
{
    struct writing writing = {.space = space, .data = data};
    uint32_t fault;

    if (!guest_access(&space->page->guest, access, piece_write, &writing, &fault))
        return fault_refuse(space, access, fault);
    writing_finish(&writing);
    return true;
}
