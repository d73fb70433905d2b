/* Loops of a fixed length and without branches, which compilers vectorise on any host. */
#include "tools/guest/match.h"

#include <limits.h>
#include <string.h>

/* Gathers 64 bytes that are 0 or 1 into one word. */
static uint64_t pack(const uint8_t *passed)
{
    uint64_t word = 0;

    for (unsigned i = 0; i < MATCH_GROUP; i += CHAR_BIT) {
        uint64_t eight;

        memcpy(&eight, passed + i, sizeof eight);
        word |= (eight * UINT64_C(0x0102040810204080)) >> 56 << i;
    }
    return word;
}

/* Most groups have no match, and finding that out is cheaper than building their word. */
#define DEFINE_COMPARISON(name, type, OPERATOR)                                                    \
    static uint64_t name(const void *left_group, const void *right_group)                          \
    {                                                                                              \
        const type *left = left_group;                                                             \
        const type *right = right_group;                                                           \
        uint8_t passed[MATCH_GROUP];                                                               \
        int any = 0;                                                                               \
                                                                                                   \
        for (size_t i = 0; i < MATCH_GROUP; i++)                                                   \
            any |= -(left[i] OPERATOR right[i]);                                                   \
        if (!any)                                                                                  \
            return 0;                                                                              \
        for (size_t i = 0; i < MATCH_GROUP; i++)                                                   \
            passed[i] = left[i] OPERATOR right[i];                                                 \
        return pack(passed);                                                                       \
    }

typedef uint64_t comparison(const void *left_group, const void *right_group);

DEFINE_COMPARISON(same_1, uint8_t, ==)
DEFINE_COMPARISON(same_2, uint16_t, ==)
DEFINE_COMPARISON(same_4, uint32_t, ==)
DEFINE_COMPARISON(same_8, uint64_t, ==)
static comparison *const same_by_size[] = {[1] = same_1, [2] = same_2, [4] = same_4, [8] = same_8};

#define DEFINE_MORE(name, type) DEFINE_COMPARISON(more_##name, type, >)
#define NAME_MORE(name, type) more_##name,
VALUE_TYPES(DEFINE_MORE)
static comparison *const more_by_type[] = {VALUE_TYPES(NAME_MORE)};

size_t match_words(enum value_type type)
{
    return HEAPD_PAGE_SIZE / MATCH_GROUP / value_size(type);
}

void match_page(enum value_type type, enum match_test test, const void *now, const void *before,
                struct candidates *candidates)
{
    size_t words = match_words(type);
    size_t stride = HEAPD_PAGE_SIZE / words;
    bool ordered = test == MATCH_MORE || test == MATCH_LESS;
    comparison *compare = ordered ? more_by_type[type] : same_by_size[value_size(type)];
    const uint8_t *left = test == MATCH_LESS ? before : now;
    const uint8_t *right = test == MATCH_LESS ? now : before;
    uint64_t inversion = test == MATCH_DIFFERENT ? UINT64_MAX : 0;

    for (size_t i = 0; i < words; i++)
        if (candidates->words[i])
            candidates->words[i] &= compare(left + i * stride, right + i * stride) ^ inversion;
}
