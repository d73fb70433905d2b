/* Handles and arguments that several guest commands need. */
#include "tools/guest/guest.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

/* The first is also taken for a space that has no identity. */
static const struct machine machines[] = {
    {"arm", 8, 4, "arm", HEAPD_REGISTERS * 4, false},
    {"mips", 8, 4, "mips:3000", 38 * 4, false},
    {"powerpc", 8, 4, "powerpc:common", 412, false},
    {"sh2", 4, 4, "sh2", 23 * 4, false},
    {"m68k", 2, 4, "m68k", 18 * 4, false},
    {"65816", 1, 3, NULL, 0, false},
    {"6502", 1, 2, NULL, 0, false},
    {"sm83", 1, 2, NULL, 0, false},
    {"z80", 1, 2, NULL, 0, false},
};

struct machine guest_machine(heapd_space *space)
{
    heapd_space_info info;

    if (!space || heapd_space_get_info(space, &info))
        return machines[0];
    const heapd_identity *identity = info.identity;
    /* Nothing is assumed of an unknown CPU's alignment, so that no scan misses a value. */
    struct machine machine = {.cpu = identity->cpu, .alignment = 1, .pointer_size = 4};

    if (!*identity->cpu && !*identity->system)
        machine = machines[0];
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (!strcasecmp(identity->cpu, machines[i].cpu))
            machine = machines[i];
    machine.big_endian = identity->byte_order == HEAPD_BIG_ENDIAN;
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

const heapd_bank_info *guest_banks(struct call *call, heapd_space *space, size_t *count)
{
    heapd_bank_info *banks = NULL;

    *count = 0;
    if (space && call_check(call, heapd_space_banks(space, &banks, count)))
        call_adopt(call, banks);
    return banks;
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
    size = min_u64(size, GUEST_END - address);
    int error = heapd_peek(space, address, out, size);

    if (error == HEAPD_E_FAULT) {
        size = min_u64(heapd_fault_address() - address, size);
        error = heapd_peek(space, address, out, size);
    }
    return error ? 0 : size;
}
