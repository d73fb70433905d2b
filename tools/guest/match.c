/* A test sets a flag byte for each offset in the page at which it passes, and the flags are then
 * packed into bits. Its loops have a fixed length and no branches, so that compilers vectorise
 * them. Unaligned values take one pass over the page for each offset within a value. */
#include "tools/guest/match.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Baseline x86-64 cannot compare 64-bit lanes or swap bytes, so the dynamic loader picks the best
 * of several variants. ThreadSanitizer crashes in code that runs so early. */
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#define INLINED __attribute__((always_inline)) static inline
#define UNUSED __attribute__((unused))

union flags {
    _Alignas(MATCH_GROUP) uint8_t u8[HEAPD_PAGE_SIZE];
    uint16_t u16[HEAPD_PAGE_SIZE / 2];
    uint32_t u32[HEAPD_PAGE_SIZE / 4];
    uint64_t u64[HEAPD_PAGE_SIZE / 8];
};

/* Returns whether it has set any flag. */
typedef bool page_test(const struct match *match, const uint8_t *now, const uint8_t *old,
                       union flags *flags);

/* ---- Numbers ---- */

#define DEFINE_LOAD(name, type, bits)                                                              \
    INLINED type load_##name(const void *bytes, bool swaps)                                        \
    {                                                                                              \
        uint##bits##_t lane;                                                                       \
        type value;                                                                                \
                                                                                                   \
        memcpy(&lane, bytes, sizeof lane);                                                         \
        lane = swaps ? SWAP_##bits(lane) : lane;                                                   \
        memcpy(&value, &lane, sizeof value);                                                       \
        return value;                                                                              \
    }

#define SWAP_8(lane) (lane)
#define SWAP_16 __builtin_bswap16
#define SWAP_32 __builtin_bswap32
#define SWAP_64 __builtin_bswap64

/* TEST(T) is an expression of `now`, `old`, `low` and `high`, which all have the type T. */
#define DEFINE_TEST(TEST, name, T, bits)                                                           \
    INLINED bool TEST##_##name##_pass(const struct match *match, const uint8_t *restrict page,     \
                                      const uint8_t *restrict old_page,                            \
                                      union flags *restrict flags, size_t phase, bool swaps)       \
    {                                                                                              \
        const uint##bits##_t flag = (uint##bits##_t)1 << phase * CHAR_BIT;                         \
        const T low UNUSED = load_##name(&match->low, false);                                      \
        const T high UNUSED = load_##name(&match->high, false);                                    \
        uint##bits##_t any = 0;                                                                    \
                                                                                                   \
        for (size_t i = 0; i < COUNT_OF(flags->u##bits); i++) {                                    \
            const T now = load_##name(page + phase + i * sizeof(T), swaps);                        \
            const T old UNUSED = load_##name(old_page + phase + i * sizeof(T), swaps);             \
            const uint##bits##_t passed = (uint##bits##_t) - TEST(T) & flag;                       \
                                                                                                   \
            flags->u##bits[i] |= passed;                                                           \
            any |= passed;                                                                         \
        }                                                                                          \
        return any;                                                                                \
    }                                                                                              \
                                                                                                   \
    VECTORISED static bool TEST##_##name(const struct match *match, const uint8_t *restrict now,   \
                                         const uint8_t *restrict old, union flags *restrict flags) \
    {                                                                                              \
        bool any = false;                                                                          \
                                                                                                   \
        memset(flags, 0, sizeof *flags);                                                           \
        for (size_t phase = 0; phase < sizeof(T); phase += match->alignment)                       \
            any |= match->type.big_endian                                                          \
                       ? TEST##_##name##_pass(match, now, old, flags, phase, true)                 \
                       : TEST##_##name##_pass(match, now, old, flags, phase, false);               \
        return any;                                                                                \
    }

/* Unsigned arithmetic wraps, so the tests that use it serve signed integers as well. */
#define EQUAL(T) (now == low)
#define SAME(T) (now == old)
#define MORE(T) (now > old)
#define WITHIN(T) ((T)(now - low) <= (T)(high - low))
#define MOVED(T) (((T)(now - old) == low) | ((T)(now - old) == high))
#define REAL_WITHIN(T) ((now >= low) & (now <= high))
#define REAL_MOVED(T) (T##_moved(now, old, low) | T##_moved(now, old, high))

/* A float's change may be off by the rounding of the two values, but not by half of itself. */
#define DEFINE_MOVED(type, magnitude, EPSILON)                                                     \
    INLINED int type##_moved(type now, type old, type change)                                      \
    {                                                                                              \
        type error = magnitude(now - old - change);                                                \
                                                                                                   \
        return (error < magnitude(change) / 2) &                                                   \
               (error / (EPSILON) < magnitude(now) + magnitude(old));                              \
    }

DEFINE_MOVED(float, fabsf, FLT_EPSILON)
DEFINE_MOVED(double, fabs, DBL_EPSILON)

#define DEFINE_INTEGER_TESTS(bits)                                                                 \
    DEFINE_LOAD(u##bits, uint##bits##_t, bits)                                                     \
    DEFINE_LOAD(i##bits, int##bits##_t, bits)                                                      \
    DEFINE_TEST(EQUAL, u##bits, uint##bits##_t, bits)                                              \
    DEFINE_TEST(SAME, u##bits, uint##bits##_t, bits)                                               \
    DEFINE_TEST(WITHIN, u##bits, uint##bits##_t, bits)                                             \
    DEFINE_TEST(MOVED, u##bits, uint##bits##_t, bits)                                              \
    DEFINE_TEST(MORE, u##bits, uint##bits##_t, bits)                                               \
    DEFINE_TEST(MORE, i##bits, int##bits##_t, bits)

#define DEFINE_REAL_TESTS(type, bits)                                                              \
    DEFINE_LOAD(f##bits, type, bits)                                                               \
    DEFINE_TEST(REAL_WITHIN, f##bits, type, bits)                                                  \
    DEFINE_TEST(REAL_MOVED, f##bits, type, bits)                                                   \
    DEFINE_TEST(MORE, f##bits, type, bits)

DEFINE_INTEGER_TESTS(8)
DEFINE_INTEGER_TESTS(16)
DEFINE_INTEGER_TESTS(32)
DEFINE_INTEGER_TESTS(64)
DEFINE_REAL_TESTS(float, 32)
DEFINE_REAL_TESTS(double, 64)

#define INTEGERS(prefix)                                                                           \
    {                                                                                              \
        prefix##8, prefix##16, prefix##32, prefix##64                                              \
    }
#define REALS(prefix)                                                                              \
    {                                                                                              \
        NULL, NULL, prefix##32, prefix##64                                                         \
    }

/* By test, kind of value, and the logarithm of its size. */
static page_test *const number_tests[][VALUE_FLOAT + 1][4] = {
    [MATCH_EQUAL] = {INTEGERS(EQUAL_u), INTEGERS(EQUAL_u), INTEGERS(EQUAL_u)},
    [MATCH_UNCHANGED] = {INTEGERS(SAME_u), INTEGERS(SAME_u), INTEGERS(SAME_u)},
    [MATCH_WITHIN] = {INTEGERS(WITHIN_u), INTEGERS(WITHIN_u), REALS(REAL_WITHIN_f)},
    [MATCH_MORE] = {INTEGERS(MORE_u), INTEGERS(MORE_i), REALS(MORE_f)},
    [MATCH_MOVED] = {INTEGERS(MOVED_u), INTEGERS(MOVED_u), REALS(REAL_MOVED_f)},
};

/* ---- Texts and patterns: one pass for each of their bytes, until no offset is left ---- */

VECTORISED static bool pattern_byte_test(const uint8_t *restrict now, uint8_t byte, uint8_t mask,
                                         uint8_t *restrict flags)
{
    uint8_t any = 0;

    for (size_t i = 0; i < HEAPD_PAGE_SIZE; i++)
        any |= flags[i] &= (now[i] & mask) == byte;
    return any;
}

static bool pattern_test(const struct match *match, const uint8_t *now, const uint8_t *old,
                         union flags *flags)
{
    (void)old;
    memset(flags, 1, sizeof *flags);
    /* Memory is full of zeros, so the pattern's other bytes are tested first. */
    for (int zeros = 0; zeros <= 1; zeros++)
        for (size_t at = 0; at < match->type.size; at++)
            if (match->mask[at] && (match->pattern[at] == 0) == zeros &&
                !pattern_byte_test(now + at, match->pattern[at], match->mask[at], flags->u8))
                return false;
    return true;
}

static bool bytes_unchanged_test(const struct match *match, const uint8_t *now, const uint8_t *old,
                                 union flags *flags)
{
    size_t same = 0; /* how many bytes are unchanged from `at` on */

    memset(flags, 0, sizeof *flags);
    for (size_t at = HEAPD_PAGE_SIZE + match->type.size; at--;) {
        same = now[at] == old[at] ? same + 1 : 0;
        if (at < HEAPD_PAGE_SIZE)
            flags->u8[at] = same >= match->type.size;
    }
    return true;
}

/* ---- Candidates ---- */

/* Gathers a group's flags, which are each 0 or 1, into one word. */
INLINED uint64_t flags_pack(const union flags *flags, size_t group)
{
    const uint8_t *bytes = &flags->u8[group * MATCH_GROUP];
    uint64_t word = 0;

#ifdef __SSE2__
#pragma GCC unroll 4
    for (unsigned at = 0; at < MATCH_GROUP; at += sizeof(__m128i)) {
        __m128i top_bits = _mm_slli_epi64(_mm_load_si128((const void *)(bytes + at)), CHAR_BIT - 1);

        word |= (uint64_t)_mm_movemask_epi8(top_bits) << at;
    }
#else
    for (unsigned at = 0; at < MATCH_GROUP; at += sizeof(uint64_t))
        word |= (load_u64(bytes + at, false) * UINT64_C(0x0102040810204080)) >> 56 << at;
#endif
    return word;
}

/* Keeps the candidates whose flag is `wanted`, and counts them. NULL flags are all clear. */
VECTORISED static uint32_t candidates_keep(uint64_t *restrict candidates,
                                           const union flags *restrict flags, bool wanted)
{
    uint32_t count = 0;

    for (size_t group = 0; group < MATCH_GROUPS; group++) {
        uint64_t word = flags ? flags_pack(flags, group) : 0;

        candidates[group] &= wanted ? word : ~word;
        count += (uint32_t)__builtin_popcountll(candidates[group]);
    }
    return count;
}

uint32_t page_match(struct page *page, const struct match *match, const uint8_t *old)
{
    const bool inverted = match->test == MATCH_CHANGED;
    const bool reversed = match->test == MATCH_LESS;
    const enum match_test kind = inverted ? MATCH_UNCHANGED : reversed ? MATCH_MORE : match->test;
    page_test *test = kind == MATCH_EQUAL ? pattern_test : bytes_unchanged_test;
    union flags flags;

    if (kind == MATCH_ANY)
        return candidates_keep(page->candidates, NULL, false);
    if (match->numeric)
        test = number_tests[kind][match->type.kind][log2_floor(match->type.size)];
    if (test(match, reversed ? old : page->bytes, reversed ? page->bytes : old, &flags))
        return candidates_keep(page->candidates, &flags, !inverted);
    return inverted ? candidates_keep(page->candidates, NULL, false) : 0;
}

void page_take_all(struct page *page, uint32_t alignment)
{
    uint64_t word = 1;

    for (uint32_t shift = alignment; shift < MATCH_GROUP; shift *= 2)
        word |= word << shift;
    for (size_t group = 0; group < MATCH_GROUPS; group++)
        page->candidates[group] = group * MATCH_GROUP & (alignment - 1) ? 0 : word;
}

/* The bits of a group's word that stand for offsets below `end`. */
static uint64_t bits_below(uint64_t end, size_t group)
{
    uint64_t count = room_under(end, group * MATCH_GROUP);

    return count < MATCH_GROUP ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

void page_clip(struct page *page, uint64_t start, uint64_t end)
{
    for (size_t group = 0; group < MATCH_GROUPS; group++)
        page->candidates[group] &= bits_below(end, group) & ~bits_below(start, group);
}

/* Going through the groups that have candidates, and not through all, mispredicts far less. */
VECTORISED size_t page_list(const struct page *page, uint16_t offsets[HEAPD_PAGE_SIZE])
{
    uint64_t groups = 0;
    size_t count = 0;

    for (size_t group = 0; group < MATCH_GROUPS; group++)
        groups |= (uint64_t)(page->candidates[group] != 0) << group;
    for (; groups; groups &= groups - 1) {
        size_t group = (size_t)__builtin_ctzll(groups);

        for (uint64_t word = page->candidates[group]; word; word &= word - 1)
            offsets[count++] = (uint16_t)(group * MATCH_GROUP + (size_t)__builtin_ctzll(word));
    }
    return count;
}

bool page_bounds(const struct page *page, uint32_t *first, uint32_t *last)
{
    uint32_t low = 0;
    uint32_t high = MATCH_GROUPS - 1;

    while (low < MATCH_GROUPS && !page->candidates[low])
        low++;
    if (low == MATCH_GROUPS)
        return false;
    while (!page->candidates[high])
        high--;
    *first = low * MATCH_GROUP + (uint32_t)__builtin_ctzll(page->candidates[low]);
    *last = high * MATCH_GROUP + log2_floor(page->candidates[high]);
    return true;
}
