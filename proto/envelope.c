/* Requests and replies have the same shape: an id and one body.
 *
 * protobuf-c visits every member of a oneof to pack or unpack it, which would cost more than the
 * work that most requests ask for. So the envelope's two fields are coded here, and protobuf-c
 * codes the body. The bytes are ordinary protobuf. */
#include "proto/envelope.h"

#include <assert.h>
#include <endian.h>
#include <stdalign.h>
#include <string.h>

struct __attribute__((may_alias)) envelope {
    ProtobufCMessage base;
    uint64_t id;
    uint32_t body_case;
    ProtobufCMessage *body;
};

static_assert(sizeof(struct envelope) == sizeof(Heapd__Request) &&
                  offsetof(struct envelope, body) == offsetof(Heapd__Request, allocate),
              "a request is an envelope");
static_assert(sizeof(struct envelope) == sizeof(Heapd__Reply) &&
                  offsetof(struct envelope, body) == offsetof(Heapd__Reply, refusal),
              "a reply is an envelope");

enum {
    ID_FIELD = 1,
    MAX_VARINT = 10,
    MAX_ENVELOPE = ENVELOPE_PREFIX + 4 * MAX_VARINT
};

static void *arena_allocate(void *context, size_t size)
{
    struct arena *arena = context;
    size_t start = (arena->used + alignof(uint64_t) - 1) & ~(alignof(uint64_t) - 1);

    if (start > arena->size || size > arena->size - start) {
        arena->exhausted = true;
        return NULL;
    }
    arena->used = start + size;
    return arena->data + start;
}

static void arena_ignore_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void arena_init(struct arena *arena, void *memory, size_t size)
{
    *arena = (struct arena){
        .allocator = {arena_allocate, arena_ignore_free, arena}, .data = memory, .size = size};
}

static unsigned char *varint_put(unsigned char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (unsigned char)(value | 0x80);
    *out++ = (unsigned char)value;
    return out;
}

static inline bool varint_take(ProtobufCBinaryData *in, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; in->len > 0 && shift < 64; shift += 7) {
        unsigned char byte = *in->data++;

        in->len--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool envelope_put(struct buffer *buffer, const ProtobufCMessage *message)
{
    const struct envelope *envelope = (const struct envelope *)message;
    size_t body_size = envelope->body_case ? protobuf_c_message_get_packed_size(envelope->body) : 0;
    if (!buffer_reserve(buffer, MAX_ENVELOPE + body_size))
        return false;

    unsigned char *header = buffer->data + buffer->end;
    unsigned char *out =
        varint_put(header + ENVELOPE_PREFIX, ID_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    out = varint_put(out, envelope->id);
    if (envelope->body_case) {
        out = varint_put(out, envelope->body_case << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        out = varint_put(out, body_size);
        out += protobuf_c_message_pack(envelope->body, out);
    }

    uint32_t length = htole32((uint32_t)(out - header - ENVELOPE_PREFIX));
    memcpy(header, &length, sizeof(length));
    buffer->end = (size_t)(out - buffer->data);
    return true;
}

size_t envelope_size(const struct buffer *buffer)
{
    uint32_t length;

    if (buffer_length(buffer) < ENVELOPE_PREFIX)
        return 0;
    memcpy(&length, buffer->data + buffer->start, sizeof(length));
    return ENVELOPE_PREFIX + (size_t)le32toh(length);
}

enum envelope_status envelope_take(struct buffer *buffer, size_t max_size,
                                   ProtobufCBinaryData *packed)
{
    size_t size = envelope_size(buffer);

    if (size > ENVELOPE_PREFIX + max_size)
        return ENVELOPE_TOO_LARGE;
    if (size == 0 || buffer_length(buffer) < size)
        return ENVELOPE_PARTIAL;

    *packed = (ProtobufCBinaryData){size - ENVELOPE_PREFIX,
                                    buffer->data + buffer->start + ENVELOPE_PREFIX};
    buffer->start += size;
    return ENVELOPE_READY;
}

/* Takes one field: a varint into `value`, anything else into `bytes`. */
static inline bool field_take(ProtobufCBinaryData *in, uint64_t *key, uint64_t *value,
                              ProtobufCBinaryData *bytes)
{
    if (!varint_take(in, key) || *key >> 3 == 0 || *key > UINT32_MAX)
        return false;
    switch (*key & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return varint_take(in, value);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!varint_take(in, value))
            return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        *value = sizeof(uint32_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        *value = sizeof(uint64_t);
        break;
    default:
        return false;
    }
    if (*value > in->len)
        return false;
    *bytes = (ProtobufCBinaryData){*value, in->data};
    *in = (ProtobufCBinaryData){in->len - *value, in->data + *value};
    return true;
}

bool envelope_decode(ProtobufCBinaryData packed, struct arena *arena, ProtobufCMessage *message)
{
    struct envelope *envelope = (struct envelope *)message;
    const ProtobufCFieldDescriptor *body_field = NULL;
    ProtobufCBinaryData body = {0};

    arena->used = 0;
    arena->exhausted = false;
    while (packed.len > 0) {
        ProtobufCBinaryData bytes = {0};
        uint64_t key;
        uint64_t value;

        if (!field_take(&packed, &key, &value, &bytes))
            return false;
        if (key == (ID_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_VARINT))
            envelope->id = value;
        if ((key & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            continue;

        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
            envelope->base.descriptor, (unsigned)(key >> 3));
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
            body_field = field;
            body = bytes;
        }
    }
    if (!body_field)
        return true;
    envelope->body =
        protobuf_c_message_unpack(body_field->descriptor, &arena->allocator, body.len, body.data);
    envelope->body_case = envelope->body ? body_field->id : 0;
    return envelope->body;
}
