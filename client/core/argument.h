/* Reading the arguments that many calls share. */
#pragma once

#include "proto/envelope.h"

/* Copies a caller's option struct, of any version, over a zeroed one. */
void options_copy(void *ours, size_t our_size, const void *theirs);
/* Splits "user/name". `*name` then points into the path. */
int path_parse(const char *path, ProtobufCBinaryData *name, protobuf_c_boolean *has_uid,
               uint32_t *uid);
