/* Integers and floats in guest memory, as people type and read them. Like the library's accessors,
 * this takes the host to be little-endian, as the guest is. */
#pragma once

#include "tools/cli/call.h"
#include "tools/cli/text.h"

#define TYPE_HELP "TYPE is u8, u16, u32, u64, i8, i16, i32, i64, f32 or f64, little-endian."

/* X(name, C type), for code that is needed once for each type. */
#define VALUE_TYPES(X)                                                                             \
    X(u8, uint8_t)                                                                                 \
    X(u16, uint16_t)                                                                               \
    X(u32, uint32_t)                                                                               \
    X(u64, uint64_t)                                                                               \
    X(i8, int8_t)                                                                                  \
    X(i16, int16_t)                                                                                \
    X(i32, int32_t)                                                                                \
    X(i64, int64_t)                                                                                \
    X(f32, float)                                                                                  \
    X(f64, double)

#define VALUE_ENUMERATOR(name, type) VALUE_##name,
enum value_type {
    VALUE_TYPES(VALUE_ENUMERATOR) VALUE_TYPE_COUNT
};

/* A value's bytes come first, and the rest are zero. */
union value {
    uint64_t bits;
    float f32;
    double f64;
};

const char *value_type_name(enum value_type type);
uint32_t value_size(enum value_type type);

/* The option --type, which is u32 by default. */
enum value_type arg_value_type(struct call *call);
/* Refuses a value that the type cannot hold. */
union value arg_value(struct call *call, const char *name, enum value_type type);
struct figure value_format(enum value_type type, union value value);
void answer_value(struct answer *answer, const char *key, enum value_type type, union value value);
