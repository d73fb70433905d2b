/* An envelope is a Request or a Reply on the socket, after its length as a little-endian u32. */
#pragma once

#include "heapd.pb-c.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

enum {
    PROTOCOL_VERSION = 1,
    TOKEN_SIZE = 20,
    NAME_SIZE = 64,
    ENVELOPE_PREFIX = 4,
    MAX_BATCH = 1024,
    MAX_TRANSFER = 1 << 20,
    MAX_REQUEST = MAX_TRANSFER + 4096,
    MAX_REPLY = 256 << 20,
    MAX_PIPELINE = 256,
};

/* Bytes from `start` to `end` are waiting. Zero is an empty buffer. */
struct buffer {
    unsigned char *data;
    size_t start, end, capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Makes room for `size` more bytes after `end`. It may move the waiting bytes. */
bool buffer_reserve(struct buffer *buffer, size_t size);
bool buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_deinit(struct buffer *buffer);

/* Memory for one decoded message, released all at once. Its size caps what a message can cost. */
struct arena {
    ProtobufCAllocator allocator;
    unsigned char *data;
    size_t used, size;
    bool exhausted;
};

void arena_init(struct arena *arena, void *memory, size_t size);

/* `body` is a message of that kind, or NULL for an Empty. */
static inline Heapd__Request request_of(uint64_t id, Heapd__Request__BodyCase kind, void *body)
{
    static Heapd__Empty empty = HEAPD__EMPTY__INIT;
    Heapd__Request request = HEAPD__REQUEST__INIT;

    request.id = id;
    request.body_case = kind;
    request.sync = body ? body : &empty; /* any member of the union */
    return request;
}

/* NULL is empty. */
static inline ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){text ? strlen(text) : 0, (uint8_t *)text};
}

/* Appends a Heapd__Request or a Heapd__Reply. False if memory ran out. */
bool envelope_put(struct buffer *buffer, const ProtobufCMessage *envelope);

enum envelope_status {
    ENVELOPE_READY,
    ENVELOPE_PARTIAL,
    ENVELOPE_TOO_LARGE
};

/* The size of the next envelope with its prefix, or 0 if the prefix has not arrived. */
size_t envelope_size(const struct buffer *buffer);
/* Takes the next whole envelope. Its bytes stay valid until the buffer is written to. */
enum envelope_status envelope_take(struct buffer *buffer, size_t max_size,
                                   ProtobufCBinaryData *packed);

/* Empties the arena and decodes into it. `envelope` is an initialised Heapd__Request or
 * Heapd__Reply; its body stays unset if it is of an unknown kind. False if it is malformed,
 * or too large for the arena. */
bool envelope_decode(ProtobufCBinaryData packed, struct arena *arena, ProtobufCMessage *envelope);

/* Sends what the socket will take, with a descriptor unless that is -1. As send(2). */
ssize_t buffer_send(struct buffer *buffer, int socket, int descriptor, int flags);
/* Receives into the room after `end`. A descriptor that comes along replaces `*descriptor`. */
ssize_t buffer_receive(struct buffer *buffer, int socket, int *descriptor, int flags);
