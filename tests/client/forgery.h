/* The contents of a small saved heap, for tests that make them lie. */
#pragma once

#include "client/heap/saved.h"

#define FIRST_REF (UINT64_C(1) << 32)
#define SECOND_REF (FIRST_REF + 4)

struct forgery {
    struct saved_header header;
    struct saved_block blocks[2];
    char payloads[2][8];
    struct saved_name names[2];
};

static const struct forgery honest = {{64 << 10, 2, 2, 0},
                                      {{FIRST_REF, 64, 8, 0}, {SECOND_REF, 64, 8, 0}},
                                      {"", ""},
                                      {{"a", FIRST_REF}, {"b", SECOND_REF}}};

struct contents {
    const void *bytes;
    size_t size;
};

static inline int contents_put(struct packed_writer *writer, const void *context)
{
    const struct contents *contents = context;

    packed_put(writer, contents->bytes, contents->size);
    return 0;
}

/* With the right checksum. */
static inline int forgery_write(const char *path, const void *bytes, size_t size)
{
    return packed_write(path, SAVED_FORMAT, contents_put, &(struct contents){bytes, size});
}
