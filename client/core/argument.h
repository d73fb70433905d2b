/* Reading the arguments that many calls share. */
#pragma once

#include "proto/envelope.h"

#include <assert.h>

/* A struct with a `struct_size` must end with its last field. A field that went into tail padding
 * would not change the size, so an old caller's stray bytes would pass for its value. */
#define ASSERT_ENDS_WITH(type, last_field)                                                         \
    static_assert(offsetof(type, last_field) + sizeof(((type *)0)->last_field) == sizeof(type),    \
                  #type " must end with " #last_field ", and have no padding after it")

/* Fills `ours` from a caller's options, which may be NULL or of any version. */
#define OPTIONS_COPY(ours, theirs, last_field)                                                     \
    do {                                                                                           \
        ASSERT_ENDS_WITH(__typeof__(ours), last_field);                                            \
        options_copy(&(ours), sizeof(ours), theirs);                                               \
    } while (0)

void options_copy(void *ours, size_t our_size, const void *theirs);

/* Splits "user/name". `*name` then points into the path. */
int path_parse(const char *path, ProtobufCBinaryData *name, protobuf_c_boolean *has_uid,
               uint32_t *uid);
