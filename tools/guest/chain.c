/* Parses and follows pointer chains. Offsets wrap at 32 bits, as they do for the guest. */
#include "tools/guest/chain.h"

#include <ctype.h>
#include <string.h>

#include "util/size.h"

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

static bool take_chain(const char **text, struct chain *chain)
{
    while (chain->depth < CHAIN_MAX_DEPTH && take(text, '['))
        chain->depth++;
    if (!take_number(text, &chain->offsets[0]))
        return false;
    for (size_t level = 0; level <= chain->depth; level++)
        if (!take_offsets(text, &chain->offsets[level]) ||
            !take(text, level < chain->depth ? ']' : '\0'))
            return false;
    return true;
}

struct chain chain_parse(struct call *call, const char *text)
{
    struct chain chain = {0};
    const char *rest = text;

    if (!take_chain(&rest, &chain))
        call_misuse(call,
                    "ADDR must be a 32-bit number, or a chain of up to %d pointers such as "
                    "[0x08001000]+0x44, not '%.64s'",
                    CHAIN_MAX_DEPTH, text);
    return chain;
}

int chain_follow(struct chain *chain, heapd_space *space)
{
    chain->addresses[0] = chain->offsets[0];
    for (size_t level = 0; level < chain->depth; level++) {
        uint32_t *pointer = &chain->pointers[level];
        int error = heapd_read(space, chain->addresses[level], pointer, sizeof *pointer);

        if (error)
            return error;
        chain->addresses[level + 1] = *pointer + chain->offsets[level + 1];
    }
    return 0;
}

uint32_t chain_target(const struct chain *chain)
{
    return chain->addresses[chain->depth];
}

heapd_access *chain_expect(struct chain *chain, heapd_access *accesses)
{
    for (size_t level = 0; level < chain->depth; level++)
        *accesses++ = (heapd_access){HEAPD_ACCESS_EXPECT, chain->addresses[level], sizeof(uint32_t),
                                     &chain->pointers[level]};
    return accesses;
}
