/* Parses and follows pointer chains. Offsets wrap at 32 bits, as they do for the guest. */
#include "tools/guest/chain.h"

#include <ctype.h>
#include <string.h>

#include "tools/guest/value.h"
#include "util/size.h"

int place_read(heapd_space *space, struct place place, void *out, size_t size, bool force)
{
    if (place.bank)
        return heapd_bank_read(space, place.bank, place.address, out, size);
    return (force ? heapd_peek : heapd_read)(space, place.address, out, size);
}

int place_write(heapd_space *space, struct place place, const void *data, size_t size, bool force)
{
    if (place.bank)
        return heapd_bank_write(space, place.bank, place.address, data, size);
    return (force ? heapd_patch : heapd_write)(space, place.address, data, size);
}

heapd_access place_access(struct place place, uint32_t kind, uint32_t size, void *data)
{
    return (heapd_access){kind + HEAPD_IN_BANK(place.bank), place.address, size, data};
}

void place_answer(struct answer *answer, struct place place, const char *bank_name)
{
    if (place.bank)
        answer_text(answer, "bank", bank_name);
    answer_address(answer, place.bank ? "offset" : "address", place.address);
}

/* Takes the next character that is not blank, if it is this one. */
static bool take(const char **text, char character)
{
    *text += strspn(*text, " \t");
    if (**text != character)
        return false;
    ++*text;
    return true;
}

static bool take_number(const char **text, uint32_t *number)
{
    char digits[32] = "";
    uint64_t value;

    *text += strspn(*text, " \t");
    for (size_t i = 0; i < sizeof digits - 1 && isalnum((unsigned char)**text); i++)
        digits[i] = *(*text)++;
    if (!number_parse(digits, &value) || value > UINT32_MAX)
        return false;
    *number = (uint32_t)value;
    return true;
}

static bool take_offsets(const char **text, uint32_t *sum)
{
    for (;;) {
        bool negative = take(text, '-');
        uint32_t offset;

        if (!negative && !take(text, '+'))
            return true;
        if (!take_number(text, &offset))
            return false;
        *sum += negative ? -offset : offset;
    }
}

static bool take_bank(const char **text, char name[HEAPD_LABEL_SIZE])
{
    const char *colon = strrchr(*text, ':');

    if (!colon)
        return true;
    size_t length = (size_t)(colon - *text);
    if (length == 0 || length >= HEAPD_LABEL_SIZE)
        return false;
    memcpy(name, *text, length);
    *text = colon + 1;
    return true;
}

static bool take_chain(const char **text, struct chain *chain)
{
    while (chain->depth < CHAIN_MAX_DEPTH && take(text, '['))
        chain->depth++;
    if (!take_bank(text, chain->bank_name) || !take_number(text, &chain->offsets[0]))
        return false;
    for (size_t level = 0; level <= chain->depth; level++)
        if (!take_offsets(text, &chain->offsets[level]) ||
            !take(text, level < chain->depth ? ']' : '\0'))
            return false;
    return true;
}

static uint32_t bank_find(struct call *call, heapd_space *space, const char *name)
{
    size_t count;
    const heapd_bank_info *banks = guest_banks(call, space, &count);
    uint32_t found = 0;

    for (size_t i = 0; i < count; i++)
        if ((found ? strcmp : strcasecmp)(banks[i].name, name) == 0)
            found = banks[i].handle;
    if (!found)
        call_refuse(call, HEAPD_E_NOT_FOUND, "the space has no bank '%s'; 'guest banks' lists them",
                    name);
    return found;
}

struct chain chain_parse(struct call *call, heapd_space *space, const char *text)
{
    struct chain chain = {.machine = guest_machine(space)};
    const char *rest = text;

    if (!take_chain(&rest, &chain))
        call_misuse(call,
                    "ADDR must be a 32-bit number, BANK:OFFSET, or a chain of up to %d pointers "
                    "such as [0x08001000]+0x44, not '%.64s'",
                    CHAIN_MAX_DEPTH, text);
    else if (*chain.bank_name)
        chain.places[0].bank = bank_find(call, space, chain.bank_name);
    chain.places[0].address = chain.offsets[0];
    return chain;
}

int chain_follow(struct chain *chain, heapd_space *space)
{
    const struct value_type type = {VALUE_UNSIGNED, chain->machine.pointer_size,
                                    chain->machine.big_endian};

    for (size_t level = 0; level < chain->depth; level++) {
        uint32_t *pointer = &chain->pointers[level];
        int error = place_read(space, chain->places[level], pointer, type.size, false);

        if (error)
            return error;
        chain->places[level + 1].address =
            (uint32_t)value_load(type, pointer).bits + chain->offsets[level + 1];
    }
    return 0;
}

struct place chain_target(const struct chain *chain)
{
    return chain->places[chain->depth];
}

heapd_access *chain_expect(struct chain *chain, heapd_access *accesses)
{
    for (size_t level = 0; level < chain->depth; level++)
        *accesses++ = place_access(chain->places[level], HEAPD_ACCESS_EXPECT,
                                   chain->machine.pointer_size, &chain->pointers[level]);
    return accesses;
}

heapd_space *chain_take(struct call *call, unsigned flags, struct chain *chain)
{
    heapd_space *space = call_space(call, flags);

    *chain = chain_parse(call, space, arg_text(call, "ADDR"));
    return call_ok(call) && call_check(call, chain_follow(chain, space)) ? space : NULL;
}
