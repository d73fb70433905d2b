/* Reads and prints typed values. The first letter of a type's name tells its kind. */
#include "tools/guest/value.h"

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "util/size.h"

#define NAME_OF(name, type) #name,
#define SIZE_OF(name, type) sizeof(type),

static const char *const names[] = {VALUE_TYPES(NAME_OF) NULL};
static const uint32_t sizes[] = {VALUE_TYPES(SIZE_OF)};

const char *value_type_name(enum value_type type)
{
    return names[type];
}

uint32_t value_size(enum value_type type)
{
    return sizes[type];
}

static uint64_t mask_of(enum value_type type)
{
    return UINT64_MAX >> (sizeof(uint64_t) - sizes[type]) * CHAR_BIT;
}

static bool is_signed(enum value_type type)
{
    return names[type][0] == 'i';
}

static bool is_float(enum value_type type)
{
    return names[type][0] == 'f';
}

static double real_of(enum value_type type, union value value)
{
    return type == VALUE_f32 ? value.f32 : value.f64;
}

static bool parse_integer(const char *text, enum value_type type, union value *value)
{
    bool negative = *text == '-' && is_signed(type);
    uint64_t most = is_signed(type) ? mask_of(type) / 2 + negative : mask_of(type);
    uint64_t magnitude;

    if (!number_parse(text + negative, &magnitude) || magnitude > most)
        return false;
    value->bits = (negative ? -magnitude : magnitude) & mask_of(type);
    return true;
}

static bool parse_float(const char *text, enum value_type type, union value *value)
{
    char *end;

    if (type == VALUE_f32)
        value->f32 = strtof(text, &end);
    else
        value->f64 = strtod(text, &end);
    return end > text && !*end && isfinite(real_of(type, *value));
}

enum value_type arg_value_type(struct call *call)
{
    return (enum value_type)arg_choice(call, "--type", names, VALUE_u32);
}

union value arg_value(struct call *call, const char *name, enum value_type type)
{
    const char *text = arg_text(call, name);
    union value value = {0};

    if (!(is_float(type) ? parse_float : parse_integer)(text, type, &value))
        call_misuse(call, "'%.64s' is not a value of the type %s", text, names[type]);
    return value;
}

static int64_t signed_of(enum value_type type, union value value)
{
    return (int64_t)(value.bits > mask_of(type) / 2 ? value.bits | ~mask_of(type) : value.bits);
}

/* The fewest digits that read back as the same value, so that 0.1 is shown as it was typed. */
static int digits_of(enum value_type type, union value value)
{
    int digits = type == VALUE_f32 ? FLT_DIG : DBL_DIG;

    for (; digits < DBL_DECIMAL_DIG; digits++) {
        struct figure figure;
        union value again = {0};

        snprintf(figure.text, sizeof figure.text, "%.*g", digits, real_of(type, value));
        if (parse_float(figure.text, type, &again) && again.bits == value.bits)
            break;
    }
    return digits;
}

struct figure value_format(enum value_type type, union value value)
{
    struct figure figure;
    size_t room = sizeof figure.text;

    if (is_float(type))
        snprintf(figure.text, room, "%.*g", digits_of(type, value), real_of(type, value));
    else if (is_signed(type))
        snprintf(figure.text, room, "%" PRId64, signed_of(type, value));
    else
        snprintf(figure.text, room, "%" PRIu64, value.bits);
    return figure;
}

void answer_value(struct answer *answer, const char *key, enum value_type type, union value value)
{
    if (is_float(type))
        answer_real(answer, key, real_of(type, value), digits_of(type, value));
    else if (is_signed(type))
        answer_signed(answer, key, signed_of(type, value));
    else
        answer_number(answer, key, value.bits);
}
