/* Fuzzes the request stream of two clients. An input mixes raw bytes with requests that are built
 * from the schema, whatever it holds. A field may take a value that a reply has given under the
 * same name, since no fuzzer would guess a handle or a ref. */
#include <endian.h>
#include <string.h>
#include <sys/socket.h>

#include "tests/fault/dice.h"
#include "tests/fault/embedded.h"
#include "tests/support/support.h"

enum {
    WIRES = 2,
    MAX_MEMORIES = 256
};

static struct wire wires[WIRES];

/* Numbers from the replies of this input, oldest first. */
static struct memory {
    const char *name;
    uint64_t value;
} memories[MAX_MEMORIES];
static size_t memory_count;
static unsigned char token[TOKEN_SIZE];

static void field_remember(const ProtobufCFieldDescriptor *field, const char *message)
{
    const void *place = message + field->offset;
    bool is_wide = field->type == PROTOBUF_C_TYPE_UINT64 || field->type == PROTOBUF_C_TYPE_FIXED64;

    if ((!is_wide && field->type != PROTOBUF_C_TYPE_UINT32) || memory_count == MAX_MEMORIES)
        return;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        place = *(const void *const *)place;
    if (place)
        memories[memory_count++] = (struct memory){field->name, is_wide ? *(const uint64_t *)place
                                                                        : *(const uint32_t *)place};
}

static void reply_remember(const Heapd__Reply *reply)
{
    const ProtobufCMessage *body = (const ProtobufCMessage *)reply->refusal; /* or any other */

    if (reply->body_case == HEAPD__REPLY__BODY_STATUS)
        memcpy(token, reply->status->token.data, sizeof(token));
    else if (reply->body_case)
        for (unsigned i = 0; i < body->descriptor->n_fields; i++)
            field_remember(&body->descriptor->fields[i], (const char *)body);
}

/* "refs" goes with "ref", and "other_space" with "space". A guest's call answers with a "value". */
static bool names_match(const char *given, const char *wanted)
{
    return strstr(given, wanted) || strstr(wanted, given) ||
           (strcmp(given, "value") == 0 && strstr("address source handle bank", wanted));
}

static uint64_t number_choose(const ProtobufCFieldDescriptor *field, struct dice *dice)
{
    unsigned choice = dice_byte(dice);
    unsigned skip = choice % 4;
    const struct memory *found = NULL;

    /* The daemon remembers each user for good. */
    if (field->type == PROTOBUF_C_TYPE_BOOL || strcmp(field->name, "uid") == 0)
        return choice & 1;
    for (size_t i = memory_count; choice < 160 && i-- > 0;) {
        if (!names_match(memories[i].name, field->name))
            continue;
        found = &memories[i];
        if (skip-- == 0)
            break;
    }
    return found ? found->value : choice < 32 ? choice / 4 : dice_number(dice);
}

static void bytes_put(struct buffer *out, const void *bytes, size_t size)
{
    REQUIRE(buffer_append(out, bytes, size));
}

static void varint_put(struct buffer *out, uint64_t value)
{
    do {
        bytes_put(out, &(uint8_t){(uint8_t)(value > 0x7f ? value | 0x80 : value)}, 1);
    } while (value >>= 7);
}

static void raw_put(struct buffer *out, struct dice *dice)
{
    for (unsigned count = dice_byte(dice); count > 0 && dice->left > 0; count--)
        bytes_put(out, &(uint8_t){dice_byte(dice)}, 1);
}

static void message_put(struct buffer *out, const ProtobufCMessageDescriptor *descriptor,
                        struct dice *dice);

static void contents_put(struct buffer *out, const ProtobufCFieldDescriptor *field,
                         struct dice *dice)
{
    unsigned choice = dice_byte(dice);

    if (choice >= 224)
        raw_put(out, dice);
    else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        message_put(out, field->descriptor, dice);
    else if (strcmp(field->name, "token") == 0)
        bytes_put(out, token, choice & 1 ? sizeof(token) : 0);
    else
        bytes_put(out, &"abcde"[choice % 5], 1);
}

static void field_put(struct buffer *out, const ProtobufCFieldDescriptor *field, struct dice *dice)
{
    struct buffer contents = {0};

    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_STRING:
        contents_put(&contents, field, dice);
        varint_put(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        varint_put(out, contents.end);
        bytes_put(out, contents.data, contents.end);
        buffer_deinit(&contents);
        break;
    case PROTOBUF_C_TYPE_FIXED64:
        varint_put(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_64BIT);
        bytes_put(out, &(uint64_t){htole64(number_choose(field, dice))}, sizeof(uint64_t));
        break;
    default:
        varint_put(out, field->id << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
        varint_put(out, number_choose(field, dice));
    }
}

static void message_put(struct buffer *out, const ProtobufCMessageDescriptor *descriptor,
                        struct dice *dice)
{
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        unsigned choice = dice_byte(dice);
        /* The first field names what the request is about, and little happens without it. */
        unsigned count = i == 0 ? choice != UINT8_MAX : choice & 1;

        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            count = choice == UINT8_MAX ? MAX_BATCH + 1 : choice % 8;
        while (count-- > 0)
            field_put(out, field, dice);
    }
}

static void request_put(struct buffer *out, struct dice *dice)
{
    const ProtobufCMessageDescriptor *request = &heapd__request__descriptor;
    size_t start = out->end;
    uint32_t length = 0;

    bytes_put(out, &length, sizeof(length));
    field_put(out, &request->fields[0], dice);
    field_put(out, &request->fields[dice_byte(dice) % request->n_fields], dice);
    length = htole32((uint32_t)(out->end - start - sizeof(length)));
    memcpy(out->data + start, &length, sizeof(length));
}

static void replies_take(void)
{
    for (bool busy = true; busy;) {
        embedded_pump();
        embedded_check();
        busy = false;
        for (int i = 0; i < WIRES; i++)
            for (; wire_poll(&wires[i]); busy = true)
                reply_remember(&wires[i].reply);
    }
}

/* A small queue with a subscriber, since the fuzzer would seldom get so far by itself. */
static void queue_start(struct wire *wire, uint32_t heap, struct dice *dice)
{
    Heapd__OpenQueue open = {.heap = heap,
                             .name = bytes_of(wire == wires ? "a" : "b"),
                             .capacity = 1,
                             .when_full = (Heapd__WhenFull)(dice_byte(dice) % 4),
                             .maps = true};

    reply_remember(wire_must(wire, BODY(OPEN_QUEUE), &open));

    Heapd__Subscribe subscribe = {.heap = heap, .queue = wire->reply.opened_queue->queue};
    reply_remember(wire_must(wire, BODY(SUBSCRIBE), &subscribe));
}

static void wire_start(struct wire *wire, struct dice *dice)
{
    embedded_connect(wire);
    wire_hello(wire, 0);
    reply_remember(&wire->reply);

    uint32_t heap = wire_open(wire, "a", 0);
    reply_remember(&wire->reply);
    queue_start(wire, heap, dice);
}

/* A space needs so many of its fields to be right that it gets a step of its own. */
static void space_request_put(struct buffer *out, struct dice *dice)
{
    Heapd__Request request = HEAPD__REQUEST__INIT;
    Heapd__CreateSpace create = HEAPD__CREATE_SPACE__INIT;
    unsigned choice = dice_byte(dice);

    create.heap = (uint32_t)number_choose(&create.base.descriptor->fields[0], dice);
    create.name = (ProtobufCBinaryData){1, (uint8_t *)&"abcd"[choice >> 6]};
    create.profile = (Heapd__Profile)(choice & 3);
    create.ownerless = (choice & 4) != 0;
    create.keep = (choice & 8) != 0;
    if (create.profile != HEAPD__PROFILE__PROFILE_CUSTOM) {
        create.text_address = 0x100000;
        create.text_size = 0x1000;
    }
    request.body_case = HEAPD__REQUEST__BODY_CREATE_SPACE;
    request.create_space = &create;
    REQUIRE(envelope_put(out, &request.base));
}

static void step(struct dice *dice)
{
    unsigned choice = dice_byte(dice);
    struct wire *wire = &wires[choice < 64];
    struct buffer out = {0};

    if (choice % 64 == 63) {
        wire_deinit(wire);
        embedded_connect(wire);
    } else if (choice % 64 >= 60) {
        raw_put(&out, dice);
    } else if (choice % 64 >= 56) {
        space_request_put(&out, dice);
    } else {
        request_put(&out, dice);
    }
    /* The daemon may have hung up. Without a pause for replies, the next request is pipelined. */
    if (out.end)
        buffer_send(&out, wire->socket, -1, MSG_DONTWAIT);
    buffer_deinit(&out);
    if (choice % 8)
        replies_take();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dice dice = {data, size};

    memories[0] = (struct memory){"address", 0x8000000};
    memories[1] = (struct memory){"size", 0x1000};
    memory_count = 2;
    for (int i = WIRES - 1; i >= 0; i--)
        wire_start(&wires[i], &dice);
    while (dice.left > 0)
        step(&dice);
    for (int i = 0; i < WIRES; i++)
        wire_deinit(&wires[i]);
    embedded_reset();
    return 0;
}
