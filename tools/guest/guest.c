/* Handles and arguments that several guest commands need. */
#include "tools/guest/guest.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

struct machine guest_machine(heapd_space *space)
{
    struct machine machine = {.alignment = sizeof(uint64_t)};
    heapd_space_info info;

    if (!space || heapd_space_get_info(space, &info))
        return machine;
    memcpy(machine.space, info.name, sizeof machine.space);
    machine.origin = info.heap;
    return machine;
}

int guest_attach(struct call *call, const char *name, heapd_space **space)
{
    int error = session_space(call->session, name, 0, space);

    if (error == HEAPD_E_DENIED)
        error = session_space(call->session, name, HEAPD_READ_ONLY, space);
    return error;
}

heapd_space *guest_space(struct call *call)
{
    heapd_space *space = NULL;

    if (call_ok(call))
        call_check(call, guest_attach(call, arg_text(call, "SPACE"), &space));
    return space;
}

heapd_mapping *guest_mappings(struct call *call, heapd_space *space, size_t *count)
{
    heapd_mapping *mappings = NULL;

    *count = 0;
    if (space && call_check(call, heapd_space_maps(space, &mappings, count)))
        call_adopt(call, mappings);
    return mappings;
}

uint64_t arg_guest_size(struct call *call, const char *name, uint64_t most, uint64_t fallback)
{
    uint64_t size = arg_size(call, name, fallback);

    if (size <= most)
        return size;
    call_misuse(call, "%s must be at most 0x%" PRIx64 ", not %s", name, most, arg_text(call, name));
    return fallback;
}

int arg_timeout(struct call *call, uint64_t fallback_ms)
{
    uint64_t ms = arg_duration(call, "--timeout", fallback_ms);

    return (int)MIN(ms, INT_MAX);
}

size_t guest_peek_some(heapd_space *space, uint32_t address, uint8_t *out, size_t size)
{
    size_t done = 0;

    while (done < size && address + done < GUEST_END) {
        uint32_t at = (uint32_t)(address + done);
        size_t piece = MIN(HEAPD_PAGE_SIZE - at % HEAPD_PAGE_SIZE, size - done);

        if (heapd_peek(space, at, out + done, piece) < 0)
            break;
        done += piece;
    }
    return done;
}
