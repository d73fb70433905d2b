/* The calls of a guest's kernel. */
#include "client/space/space.h"

int heapd_control_memory(heapd_space *space, uint32_t operation, uint32_t address, uint32_t source,
                         uint32_t size, uint32_t permissions, heapd_answer *answer)
{
    Heapd__ControlMemory call = {.operation = operation,
                                 .address = address,
                                 .source = source,
                                 .size = size,
                                 .permissions = permissions};

    return space_drive(space, REQUEST(CONTROL_MEMORY), &call, &call.space, answer);
}

static int query_by_daemon(heapd_space *space, uint32_t address, heapd_region *region)
{
    Heapd__QueryMemory call = {.space = space->id, .address = address};
    Heapd__Region reply;
    int error = client_fetch(space->client, REQUEST(QUERY_MEMORY), &call, REPLY(REGION), &reply);

    if (!error)
        *region = (heapd_region){reply.result,      reply.base_address, reply.size,
                                 reply.permissions, reply.state,        0};
    return error;
}

int heapd_query_memory(heapd_space *space, uint32_t address, heapd_region *region)
{
    int error =
        region ? space_check(space, SPACE_TO_READ) : fail_missing("the place for the region");

    if (error)
        return error;
    /* Only the daemon can count for a space that has no owner. */
    if (!space->page->tenure.owner && !space->heap->read_only &&
        !query_by_daemon(space, address, region))
        return 0;

    struct guest_region found = guest_query_memory(space->view.record, address);
    if (space->is_owner) {
        atomic_fetch_add_explicit(&space->exchange->queries, 1, memory_order_relaxed);
        if (found.result != GUEST_OK)
            atomic_fetch_add_explicit(&space->exchange->failed_queries, 1, memory_order_relaxed);
    }
    *region = (heapd_region){found.result,      found.base,  found.size,
                             found.permissions, found.state, found.flags};
    return 0;
}

int heapd_get_commit(heapd_space *space, uint64_t *limit, uint64_t *used)
{
    Heapd__Commit commit;
    int error = space_check(space, SPACE_TO_READ);

    if (error)
        return error;

    Heapd__Space message = {.space = space->id};
    error = client_fetch(space->client, REQUEST(GET_COMMIT), &message, REPLY(COMMIT), &commit);
    if (!error && limit)
        *limit = commit.limit;
    if (!error && used)
        *used = commit.used;
    return error;
}

static Heapd__KernelCall call_of(Heapd__KernelCallKind kind, uint32_t handle, uint32_t address)
{
    return (Heapd__KernelCall){.kind = kind, .handle = handle, .address = address};
}

static int kernel_call(heapd_space *space, Heapd__KernelCall call, heapd_answer *answer)
{
    return space_drive(space, REQUEST(KERNEL_CALL), &call, &call.space, answer);
}

int heapd_set_ticks(heapd_space *space, uint64_t ticks)
{
    Heapd__KernelCall call = call_of(HEAPD__KERNEL_CALL_KIND__CALL_SET_TICKS, 0, 0);
    int error = space_check(space, SPACE_TO_DRIVE);

    if (error)
        return error;
    if (space->is_owner && guest_profiles[space->page->profile].kernel) {
        guest_set_ticks(space->view.memory, ticks);
        return 0;
    }
    call.ticks = ticks;
    return kernel_call(space, call, &(heapd_answer){0});
}

int heapd_thread_start(heapd_space *space, uint32_t stack_top, heapd_answer *answer)
{
    return kernel_call(space, call_of(HEAPD__KERNEL_CALL_KIND__CALL_THREAD_START, 0, stack_top),
                       answer);
}

int heapd_thread_exit(heapd_space *space, uint32_t tls, heapd_answer *answer)
{
    return kernel_call(space, call_of(HEAPD__KERNEL_CALL_KIND__CALL_THREAD_EXIT, 0, tls), answer);
}

int heapd_memblock_create(heapd_space *space, uint32_t address, uint32_t size, uint32_t permissions,
                          uint32_t other_permissions, bool service, heapd_answer *answer)
{
    Heapd__KernelCall call = call_of(HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_CREATE, 0, address);

    call.size = size;
    call.permissions = permissions;
    call.other_permissions = other_permissions;
    call.service = service;
    return kernel_call(space, call, answer);
}

int heapd_memblock_open(heapd_space *space, const char *other_space, uint32_t other_handle,
                        heapd_answer *answer)
{
    Heapd__KernelCall call = call_of(HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_OPEN, other_handle, 0);
    int error = space_check(space, SPACE_TO_DRIVE);

    if (error || (error = space_find(space->client, other_space, &call.other_space)))
        return error;
    return kernel_call(space, call, answer);
}

int heapd_memblock_map(heapd_space *space, uint32_t handle, uint32_t address, uint32_t permissions,
                       heapd_answer *answer)
{
    Heapd__KernelCall call = call_of(HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_MAP, handle, address);

    call.permissions = permissions;
    return kernel_call(space, call, answer);
}

int heapd_memblock_unmap(heapd_space *space, uint32_t handle, uint32_t address,
                         heapd_answer *answer)
{
    return kernel_call(
        space, call_of(HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_UNMAP, handle, address), answer);
}

int heapd_memblock_close(heapd_space *space, uint32_t handle, heapd_answer *answer)
{
    return kernel_call(space, call_of(HEAPD__KERNEL_CALL_KIND__CALL_MEMBLOCK_CLOSE, handle, 0),
                       answer);
}
