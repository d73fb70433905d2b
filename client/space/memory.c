/* Reading and writing guest memory, and the owner's direct views of it. */
#include "client/core/argument.h"
#include "client/space/space.h"

#include <sys/param.h>

static int fault_fail(const heapd_space *space, struct guest_access access, uint32_t fault)
{
    char text[SPACE_FAULT_TEXT_SIZE];
    int error = space_check(space, SPACE_TO_READ); /* an ended space has nothing mapped */

    if (error)
        return error;
    fault_address_set(fault);
    space_explain_fault(space->page, access, fault, text);
    return fail(HEAPD_E_FAULT, "%s", text);
}

__attribute__((noinline)) static int space_read(heapd_space *space, uint32_t address, void *out,
                                                size_t size, uint32_t permissions)
{
    struct guest_access access = {address, size, permissions};
    struct guest_fragment fragment;
    uint32_t fault = 0;

    if (!space || (size && !out))
        return fail_missing(space ? "the buffer" : "the space");

    int error = space_check(space, SPACE_TO_READ);
    if (error)
        return error;
    if (!guest_read(space->view.record, space->view.memory, access, out, &fault))
        return fault_fail(space, access, fault);
    if (space->is_owner)
        view_cache_page(&space->view, address / GUEST_PAGE_SIZE);
    else
        atomic_store_explicit(
            &space->recent_fragment,
            guest_lookup(space->view.record, address / GUEST_PAGE_SIZE, &fragment),
            memory_order_relaxed);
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

    if (index >= map->count || offset + size > guest_bytes(fragment->count) ||
        !(fragment->permissions & GUEST_READ) || !guest_read_holds(record, sequence))
        return false;
    memcpy(&value, space->view.memory + backing * GUEST_PAGE_SIZE + offset, size);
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
    return space_read(space, address, out, size, GUEST_READ);
}

int heapd_peek(heapd_space *space, uint32_t address, void *out, size_t size)
{
    return space_read(space, address, out, size, 0);
}

/* A large write takes several requests, so the whole range is checked before the first. */
static int write_by_daemon(heapd_space *space, struct guest_access access, const uint8_t *data)
{
    Heapd__GuestAccess message = {.space = space->id, .debug = access.permissions == 0};
    uint32_t fault = access.address;
    int error = guest_access(space->view.record, access, NULL, NULL, &fault) ? 0 : HEAPD_E_FAULT;

    for (uint64_t done = 0; !error && done < access.size; done += message.data.len) {
        message.address = access.address + (uint32_t)done;
        message.data =
            (ProtobufCBinaryData){MIN(access.size - done, MAX_TRANSFER), (uint8_t *)data + done};
        error = client_ask(space->client, REQUEST(GUEST_WRITE), &message);
    }
    if (error != HEAPD_E_FAULT)
        return error;
    guest_access(space->view.record, access, NULL, NULL, &fault);
    return fault_fail(space, access, fault);
}

static int space_write(heapd_space *space, struct guest_access access, const void *data)
{
    uint32_t fault = 0;
    int error =
        data || !access.size ? space_check(space, SPACE_TO_WRITE) : fail_missing("the data");

    if (error)
        return error;
    if (!space->is_owner || access.permissions == 0)
        return write_by_daemon(space, access, data);
    if (!guest_write(space->view.record, space->view.memory, access, data, &fault))
        return fault_fail(space, access, fault);
    view_cache_page(&space->view, access.address / GUEST_PAGE_SIZE);
    return 0;
}

int heapd_write(heapd_space *space, uint32_t address, const void *data, size_t size)
{
    return space_write(space, (struct guest_access){address, size, GUEST_WRITE}, data);
}

int heapd_patch(heapd_space *space, uint32_t address, const void *data, size_t size)
{
    return space_write(space, (struct guest_access){address, size, 0}, data);
}

int heapd_set_hooks(heapd_space *space, const heapd_hooks *hooks)
{
    heapd_hooks ours;
    int error = space_check(space, SPACE_TO_OWN);

    if (error)
        return error;
    OPTIONS_COPY(ours, hooks, restore);
    /* Writes from before the first `written` hook, such as the image, are not reported. */
    if (!space->view.hooks.written)
        space->seen_writes = space->page->write_count;
    view_set_hooks(&space->view, &ours);
    return 0;
}

int heapd_pointer_table(heapd_space *space, uint8_t ***table)
{
    int error = table ? space_check(space, SPACE_TO_OWN) : fail_missing("the place for the table");

    if (!error)
        *table = view_table(&space->view);
    return error;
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
    return view_mark(&space->view, address / GUEST_PAGE_SIZE,
                     (uint32_t)guest_pages_for(address + size), (uint8_t)marks, set);
}
