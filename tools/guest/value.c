/* Reads and prints typed values. */
#include "tools/guest/value.h"

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "util/size.h"

static const char kind_letters[] = "uif";

struct figure value_type_name(struct value_type type)
{
    struct figure figure;

    snprintf(figure.text, sizeof figure.text, "%c%u%s", kind_letters[type.kind],
             type.size * CHAR_BIT, type.big_endian ? "be" : "");
    return figure;
}

struct value_type value_type_parse(struct call *call, const char *name, bool big_endian)
{
    for (enum value_kind kind = VALUE_UNSIGNED; kind <= VALUE_FLOAT; kind++) {
        for (uint32_t size = kind == VALUE_FLOAT ? sizeof(float) : 1; size <= sizeof(union value);
             size *= 2) {
            struct figure plain = value_type_name((struct value_type){kind, size, false});

            if (strncasecmp(name, plain.text, strlen(plain.text)) != 0)
                continue;
            const char *order = name + strlen(plain.text);
            bool big = *order ? !strcasecmp(order, "be") : big_endian;
            if (!*order || big || !strcasecmp(order, "le"))
                return (struct value_type){kind, size, big && size > 1};
        }
    }
    call_misuse(call, "'%.64s' is not a type, such as u8, i16, u32be or f64", name);
    return (struct value_type){VALUE_UNSIGNED, 1, false};
}

struct value_type arg_value_type(struct call *call, bool big_endian)
{
    return value_type_parse(call, arg_given(call, "--type") ? arg_text(call, "--type") : "u32",
                            big_endian);
}

static uint64_t mask_of(struct value_type type)
{
    return UINT64_MAX >> (sizeof(uint64_t) - type.size) * CHAR_BIT;
}

static double real_of(struct value_type type, union value value)
{
    return type.size == sizeof(float) ? value.f32 : value.f64;
}

static bool parse_integer(const char *text, struct value_type type, union value *value)
{
    bool negative = *text == '-' && type.kind == VALUE_SIGNED;
    uint64_t most = type.kind == VALUE_SIGNED ? mask_of(type) / 2 + negative : mask_of(type);
    uint64_t magnitude;

    if (!number_parse(text + negative, &magnitude) || magnitude > most)
        return false;
    value->bits = (negative ? -magnitude : magnitude) & mask_of(type);
    return true;
}

static bool parse_float(const char *text, struct value_type type, union value *value)
{
    char *end;

    if (type.size == sizeof(float))
        value->f32 = strtof(text, &end);
    else
        value->f64 = strtod(text, &end);
    return end > text && !*end && isfinite(real_of(type, *value));
}

union value value_parse(struct call *call, const char *text, struct value_type type)
{
    union value value = {0};

    if (!(type.kind == VALUE_FLOAT ? parse_float : parse_integer)(text, type, &value))
        call_misuse(call, "'%.64s' is not a value of the type %s", text,
                    value_type_name(type).text);
    return value;
}

static int64_t signed_of(struct value_type type, union value value)
{
    return (int64_t)(value.bits > mask_of(type) / 2 ? value.bits | ~mask_of(type) : value.bits);
}

static union value value_of_real(struct value_type type, double real)
{
    union value value = {0};

    if (type.size == sizeof(float))
        value.f32 = (float)real;
    else
        value.f64 = real;
    return value;
}

union value value_to_guest(struct value_type type, union value value)
{
    if (type.big_endian)
        value.bits = __builtin_bswap64(value.bits) >> (sizeof value - type.size) * CHAR_BIT;
    return value;
}

union value value_load(struct value_type type, const void *bytes)
{
    union value value = {0};

    memcpy(&value, bytes, type.size);
    return value_to_guest(type, value); /* swapping bytes is its own inverse */
}

union value value_extreme(struct value_type type, bool greatest)
{
    if (type.kind == VALUE_FLOAT)
        return value_of_real(type, greatest ? INFINITY : -INFINITY);
    uint64_t most = mask_of(type) >> (type.kind == VALUE_SIGNED);
    return (union value){greatest ? most : (most + 1) & mask_of(type)};
}

union value value_next(struct value_type type, union value value, bool above)
{
    float towards = above ? INFINITY : -INFINITY;

    if (type.kind != VALUE_FLOAT)
        return (union value){(above ? value.bits + 1 : value.bits - 1) & mask_of(type)};
    return value_of_real(type, type.size == sizeof(float) ? nextafterf(value.f32, towards)
                                                          : nextafter(value.f64, towards));
}

union value value_negate(struct value_type type, union value value)
{
    return type.kind == VALUE_FLOAT ? value_of_real(type, -real_of(type, value))
                                    : (union value){-value.bits & mask_of(type)};
}

bool value_is_above(struct value_type type, union value value, union value other)
{
    if (type.kind == VALUE_FLOAT)
        return real_of(type, value) > real_of(type, other);
    return type.kind == VALUE_SIGNED ? signed_of(type, value) > signed_of(type, other)
                                     : value.bits > other.bits;
}

/* The fewest digits that read back as the same value, so that 0.1 is shown as it was typed. */
static int digits_of(struct value_type type, union value value)
{
    int digits = type.size == sizeof(float) ? FLT_DIG : DBL_DIG;

    for (; digits < DBL_DECIMAL_DIG; digits++) {
        struct figure figure;
        union value again = {0};

        snprintf(figure.text, sizeof figure.text, "%.*g", digits, real_of(type, value));
        if (parse_float(figure.text, type, &again) && again.bits == value.bits)
            break;
    }
    return digits;
}

struct figure value_format(struct value_type type, union value value)
{
    struct figure figure;
    size_t room = sizeof figure.text;

    if (type.kind == VALUE_FLOAT)
        snprintf(figure.text, room, "%.*g", digits_of(type, value), real_of(type, value));
    else if (type.kind == VALUE_SIGNED)
        snprintf(figure.text, room, "%" PRId64, signed_of(type, value));
    else
        snprintf(figure.text, room, "%" PRIu64, value.bits);
    return figure;
}

void answer_value(struct answer *answer, const char *key, struct value_type type, union value value)
{
    if (type.kind == VALUE_FLOAT)
        answer_real(answer, key, real_of(type, value), digits_of(type, value));
    else if (type.kind == VALUE_SIGNED)
        answer_signed(answer, key, signed_of(type, value));
    else
        answer_number(answer, key, value.bits);
}
