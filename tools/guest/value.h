/* Integers and floats in guest memory, as people type and read them. Like the library's accessors,
 * this takes the host to be little-endian. */
#pragma once

#include "tools/cli/call.h"
#include "tools/cli/text.h"

#define TYPE_HELP                                                                                  \
    "TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64. Add be or le, as in\n"              \
    "u32be, for a byte order other than the guest's own."

enum value_kind {
    VALUE_UNSIGNED,
    VALUE_SIGNED,
    VALUE_FLOAT,
};

struct value_type {
    enum value_kind kind;
    uint32_t size;
    bool big_endian;
};

/* In the host's byte order. A value's bytes come first, and the rest are zero. */
union value {
    uint64_t bits;
    float f32;
    double f64;
};

/* These two fail the call if the text is bad. `big_endian` applies unless the name says. */
struct value_type value_type_parse(struct call *call, const char *name, bool big_endian);
union value value_parse(struct call *call, const char *text, struct value_type type);
/* The option --type, which is u32 by default. */
struct value_type arg_value_type(struct call *call, bool big_endian);
struct figure value_type_name(struct value_type type);

/* From guest bytes, and back: the result's first bytes are those to write. */
union value value_load(struct value_type type, const void *bytes);
union value value_to_guest(struct value_type type, union value value);
/* The type's greatest or least value; for floats, an infinity. */
union value value_extreme(struct value_type type, bool greatest);
/* The next value above or below. */
union value value_next(struct value_type type, union value value, bool above);
union value value_negate(struct value_type type, union value value);
bool value_is_above(struct value_type type, union value value, union value other);

struct figure value_format(struct value_type type, union value value);
void answer_value(struct answer *answer, const char *key, struct value_type type,
                  union value value);
