/* Parses and formats sizes, whatever the locale. */
#include "util/size.h"

#include <stdio.h>
#include <string.h>

enum {
    UNIT_BITS = 10,
    MAX_FRACTION_DIGITS = 6
};

/* strcasecmp would follow the locale, in which I need not be the capital of i. */
static char ascii_lower(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return (char)(letter - 'A' + 'a');
    return letter;
}

static bool is_hex(const char *text)
{
    return text[0] == '0' && ascii_lower(text[1]) == 'x';
}

/* Gives the end of the digits, or NULL if there are none or too many. */
static const char *digits_parse(const char *text, unsigned base, uint64_t *number)
{
    static const char digits[] = "0123456789abcdef";
    const char *end = text;

    *number = 0;
    for (const char *digit; (digit = memchr(digits, ascii_lower(*end), base)); end++)
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit - digits, number))
            return NULL;
    return end == text ? NULL : end;
}

static const char *integer_parse(const char *text, uint64_t *number)
{
    return is_hex(text) ? digits_parse(text + 2, 16, number) : digits_parse(text, 10, number);
}

/* Gives the unit in bytes, or 0. */
static uint64_t unit_parse(const char *text)
{
    static const char prefixes[] = "kmgt";
    const char *prefix = memchr(prefixes, ascii_lower(*text), sizeof prefixes - 1);
    uint64_t unit = 1;

    if (prefix) {
        unit <<= UNIT_BITS * (prefix - prefixes + 1);
        text += ascii_lower(text[1]) == 'i' ? 2 : 1;
    }
    if (ascii_lower(*text) == 'b')
        text++;
    return *text ? 0 : unit;
}

bool number_parse(const char *text, uint64_t *number)
{
    uint64_t value;
    const char *end = integer_parse(text, &value);

    if (!end || *end)
        return false;
    *number = value;
    return true;
}

bool size_parse(const char *text, uint64_t *size)
{
    uint64_t whole;
    uint64_t fraction = 0;
    uint64_t denominator = 1;
    const char *end = integer_parse(text, &whole);

    if (end && *end == '.' && !is_hex(text)) {
        const char *digit = end + 1;

        end = digits_parse(digit, 10, &fraction);
        if (!end || end - digit > MAX_FRACTION_DIGITS)
            return false;
        for (; digit < end; digit++)
            denominator *= 10;
    }
    if (!end)
        return false;

    uint64_t unit = unit_parse(end + strspn(end, " \t"));

    if (!unit || (unit == 1 && denominator > 1) || whole > UINT64_MAX / unit)
        return false;
    *size = whole * unit + fraction * unit / denominator;
    return true;
}

struct size_text size_format(uint64_t size)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned shift = (unsigned)(63 - __builtin_clzll(size | 1)) / UNIT_BITS * UNIT_BITS;
    uint64_t rest = size & ((UINT64_C(1) << shift) - 1);
    unsigned whole = (unsigned)(size >> shift);
    const char *unit = units[shift / UNIT_BITS];
    struct size_text result;

    if (rest)
        snprintf(result.text, sizeof result.text, "%u.%c %s", whole,
                 (char)('0' + (rest * 10 >> shift)), unit);
    else
        snprintf(result.text, sizeof result.text, "%u %s", whole, unit);
    return result;
}
