/* Reading and writing guest memory, and the owner's direct views of it. */
#include "client/core/argument.h"
#include "client/space/mirror.h"

#include <sys/param.h>

static int fault_fail(const heapd_space *space, struct guest_access access, uint32_t fault)
{
    char text[SPACE_FAULT_TEXT_SIZE];
    int error = space_check(space, SPACE_TO_READ); /* an ended space has nothing mapped */

    if (error)
        return error;
    fault_address_set(fault);
    space_explain_fault(space->page, access, fault, text);
    if (access.bank && !guest_read_block(space->view.record, access.bank, &(struct guest_block){0}))
        return fail(HEAPD_E_NOT_FOUND, "%s", text);
    return fail(HEAPD_E_FAULT, "%s", text);
}

struct reading {
    heapd_space *space;
    unsigned char *out;
};

static void piece_read(void *context, int64_t offset, uint64_t done, size_t size)
{
    const struct reading *reading = context;
    heapd_space *space = reading->space;

    touched_read(&space->touched, reading->out + done, space->view.memory + offset, size);
}

static bool read_as_tool(heapd_space *space, struct guest_access access, void *out, uint32_t *fault)
{
    const struct guest_record *record = space->view.record;
    struct guest_fragment fragment;

    touched_follow(&space->touched, guest_read_begin(record));
    if (!access.bank)
        atomic_store_explicit(&space->recent_fragment,
                              guest_lookup(record, access.address / GUEST_PAGE_SIZE, &fragment),
                              memory_order_relaxed);
    return guest_read_pieces(record, access, piece_read, &(struct reading){space, out}, fault);
}

__attribute__((noinline)) static int space_read(heapd_space *space, struct guest_access access,
                                                void *out)
{
    uint32_t fault = 0;

    if (!space || (access.size && !out))
        return fail_missing(space ? "the buffer" : "the space");

    int error = space_check(space, SPACE_TO_READ);
    if (error)
        return error;
    if (!(space->is_owner ? guest_read(space->view.record, space->view.memory, access, out, &fault)
                          : read_as_tool(space, access, out, &fault)))
        return fault_fail(space, access, fault);
    if (space->is_owner && !access.bank)
        view_cache_page(&space->view, access.address / GUEST_PAGE_SIZE);
    return 0;
}

/* A tool's small reads mostly fall in the fragment of the read before. */
static inline bool read_recent(const heapd_space *space, uint32_t address, void *out, size_t size)
{
    const struct guest_record *record = space->view.record;
    uint64_t sequence = guest_read_begin(record);
    const struct guest_map *map = &record->copies[sequence & 1].map;
    uint32_t index = atomic_load_explicit(&space->recent_fragment, memory_order_relaxed);
    const struct guest_fragment *fragment = &map->fragments[index];
    uint64_t offset = address - fragment->first * GUEST_PAGE_SIZE;
    int64_t backing = fragment->backing;
    uint64_t value;

    if (index >= map->count || offset >= guest_bytes(fragment->count) ||
        address % GUEST_PAGE_SIZE + size > GUEST_PAGE_SIZE ||
        !(fragment->permissions & GUEST_READ) || !guest_read_holds(record, sequence) ||
        atomic_load_explicit(&space->touched.sequence, memory_order_relaxed) != sequence)
        return false;

    const unsigned char *bytes = space->view.memory + guest_offset(backing) + offset;
    if (!touched_is_known(&space->touched, bytes))
        return false;
    memcpy(&value, bytes, size);
    if (!guest_read_holds(record, sequence))
        return false;
    memcpy(out, &value, size);
    return true;
}

int heapd_read(heapd_space *space, uint32_t address, void *out, size_t size)
{
    /* Each size is a constant, so that its copy is one instruction. */
    if (space && out && !space->is_owner && *space->key &&
        (size == 4   ? read_recent(space, address, out, 4)
         : size == 8 ? read_recent(space, address, out, 8)
         : size == 2 ? read_recent(space, address, out, 2)
                     : size == 1 && read_recent(space, address, out, 1)))
        return 0;
    return space_read(space, (struct guest_access){address, size, GUEST_READ, 0}, out);
}

int heapd_peek(heapd_space *space, uint32_t address, void *out, size_t size)
{
    return space_read(space, (struct guest_access){address, size, 0, 0}, out);
}

/* Handle 0 would mean guest addresses. This one is no bank's either. */
static uint32_t bank_or_none(uint32_t handle)
{
    return handle ? handle : 1;
}

int heapd_bank_read(heapd_space *space, uint32_t handle, uint32_t offset, void *out, size_t size)
{
    return space_read(space, (struct guest_access){offset, size, 0, bank_or_none(handle)}, out);
}

int heapd_find_touched(heapd_space *space, const void *host, uint64_t size, uint64_t *skipped,
                       uint64_t *length)
{
    int error = skipped && length ? space_check(space, SPACE_TO_READ)
                                  : fail_missing("the place for the answer");

    if (error)
        return error;

    uint64_t offset = (uintptr_t)host - (uintptr_t)space->heap->base;
    if (offset > space->heap->reserved || size > space->heap->reserved - offset)
        return fail(HEAPD_E_INVALID, "these bytes are not in the heap of space \"%s\"",
                    space->page->name);
    *skipped = touched_find(&space->touched, host, size, length);
    return 0;
}

static int piece_write(heapd_space *space, struct guest_access piece, const uint8_t *data)
{
    Heapd__GuestAccess message = {.space = space->id,
                                  .address = piece.address,
                                  .data = {piece.size, (uint8_t *)data},
                                  .debug = piece.permissions == GUEST_CHANGE,
                                  .bank = piece.bank};

    return client_ask(space->client, REQUEST(GUEST_WRITE), &message);
}

/* A write has taken effect once its first piece has, so whatever the guest does to the rest of the
 * range comes after it. Pages that it has protected since are still written, and pages that it has
 * freed are skipped. */
static int write_rest(heapd_space *space, struct guest_access access, const uint8_t *data)
{
    for (uint64_t done = MAX_TRANSFER; done < access.size;) {
        struct guest_access piece = {access.address + (uint32_t)done,
                                     MIN(access.size - done, MAX_TRANSFER), GUEST_CHANGE,
                                     access.bank};
        uint32_t fault = 0;

        if (!guest_access(space->view.record, piece, NULL, NULL, &fault))
            piece.size = fault - piece.address;

        int error = piece.size ? piece_write(space, piece, data + done) : 0;
        if (!error)
            done += piece.size ? piece.size : GUEST_PAGE_SIZE - piece.address % GUEST_PAGE_SIZE;
        else if (error != HEAPD_E_FAULT)
            return error;
    }
    return 0;
}

/* A large write takes several requests, so the whole range is checked before the first. */
static int write_by_daemon(heapd_space *space, struct guest_access access, const uint8_t *data)
{
    struct guest_access first = access;
    uint32_t fault = access.address;
    int error = guest_access(space->view.record, access, NULL, NULL, &fault) ? 0 : HEAPD_E_FAULT;

    first.size = MIN(access.size, MAX_TRANSFER);
    if (!error && access.size)
        error = piece_write(space, first, data);
    if (error == HEAPD_E_FAULT) {
        guest_access(space->view.record, access, NULL, NULL, &fault);
        return fault_fail(space, access, fault);
    }
    if (!error && !(error = write_rest(space, access, data)) && !space->is_owner)
        mirrors_await_copy(space);
    return error;
}

struct mirror_search {
    const struct guest *guest;
    bool is_found;
};

static void piece_find_mirror(void *context, int64_t offset, uint64_t done, size_t size)
{
    struct mirror_search *search = context;
    const struct guest_block *bank =
        offset < 0 ? NULL : guest_block_at(search->guest, offset / GUEST_PAGE_SIZE);

    (void)done;
    (void)size;
    search->is_found |= bank && bank->mirror;
}

/* The owner's own write to a mirrored bank must be kept as a tool's is. */
static bool access_reaches_mirror(const heapd_space *space, struct guest_access access)
{
    struct mirror_search search = {.guest = view_guest(&space->view)};
    uint32_t fault;

    if (space->page->profile == GUEST_CUSTOM)
        guest_access(space->view.record, access, piece_find_mirror, &search, &fault);
    return search.is_found;
}

static int space_write(heapd_space *space, struct guest_access access, const void *data)
{
    uint32_t fault = 0;
    int error =
        data || !access.size ? space_check(space, SPACE_TO_WRITE) : fail_missing("the data");

    if (error || (access.bank && (error = space_check_daemon(space))))
        return error;
    if (!space->is_owner || access.permissions == GUEST_CHANGE ||
        access_reaches_mirror(space, access))
        return write_by_daemon(space, access, data);
    if (!guest_write(space->view.record, space->view.memory, access, data, &fault))
        return fault_fail(space, access, fault);
    view_cache_page(&space->view, access.address / GUEST_PAGE_SIZE);
    return 0;
}

int heapd_write(heapd_space *space, uint32_t address, const void *data, size_t size)
{
    return space_write(space, (struct guest_access){address, size, GUEST_WRITE, 0}, data);
}

int heapd_patch(heapd_space *space, uint32_t address, const void *data, size_t size)
{
    return space_write(space, (struct guest_access){address, size, GUEST_CHANGE, 0}, data);
}

int heapd_bank_write(heapd_space *space, uint32_t handle, uint32_t offset, const void *data,
                     size_t size)
{
    return space_write(
        space, (struct guest_access){offset, size, GUEST_CHANGE, bank_or_none(handle)}, data);
}

int heapd_set_hooks(heapd_space *space, const heapd_hooks *hooks)
{
    heapd_hooks ours;
    int error = space_check(space, SPACE_TO_OWN);

    if (error)
        return error;
    OPTIONS_COPY(ours, hooks, check_write);
    /* Writes from before the first `written` hook, such as the image, are not reported. */
    if (!space->view.hooks.written)
        space->point.reported_writes = space->page->write_count;
    view_set_hooks(&space->view, &ours);
    return 0;
}

static int table_get(heapd_space *space, enum view_table which, uint8_t ***table)
{
    int error = table ? space_check(space, SPACE_TO_OWN) : fail_missing("the place for the table");

    if (!error)
        *table = view_table(&space->view, which);
    return error;
}

int heapd_pointer_table(heapd_space *space, uint8_t ***table)
{
    return table_get(space, VIEW_WRITABLE_TABLE, table);
}

int heapd_readable_table(heapd_space *space, uint8_t ***table)
{
    return table_get(space, VIEW_READABLE_TABLE, table);
}

int heapd_arena(heapd_space *space, uint8_t **arena)
{
    int error = arena ? space_check(space, SPACE_TO_OWN) : fail_missing("the place for the arena");

    return error ? error : view_arena(&space->view, arena);
}

int heapd_mark(heapd_space *space, uint32_t address, uint64_t size, unsigned marks, bool set)
{
    int error = space_check(space, SPACE_TO_OWN);

    if (error || size == 0)
        return error;
    if (marks > UINT8_MAX || size > guest_bytes(GUEST_PAGES) - address)
        return fail(HEAPD_E_INVALID, "marks are eight bits, on a range that ends by 4 GiB");
    view_mark(&space->view, address / GUEST_PAGE_SIZE, (uint32_t)guest_pages_for(address + size),
              (uint8_t)marks, set);
    return 0;
}
