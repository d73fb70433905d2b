/* Requests and replies on a plain socket. */
#include "tests/support/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/support.h"

enum {
    READ_SIZE = 16 << 10,
    FIRST_ARENA_SIZE = 4 << 10
};

void wire_init(struct wire *wire, int socket, void (*pump)(void))
{
    REQUIRE(socket >= 0);
    *wire = (struct wire){.socket = socket, .lifeline = -1, .descriptor = -1, .pump = pump};
    arena_init(&wire->arena, malloc(FIRST_ARENA_SIZE), FIRST_ARENA_SIZE);
}

void wire_deinit(struct wire *wire)
{
    const int descriptors[] = {wire->socket, wire->lifeline, wire->descriptor};

    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    buffer_deinit(&wire->output);
    buffer_deinit(&wire->input);
    free(wire->arena.data);
}

const ProtobufCFieldDescriptor *wire_request_field(Heapd__Request__BodyCase kind)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&heapd__request__descriptor, kind);

    REQUIRE(field);
    return field;
}

uint64_t wire_put(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    Heapd__Request request = request_of(++wire->last_id, kind, body);

    if (body)
        ((ProtobufCMessage *)body)->descriptor = wire_request_field(kind)->descriptor;
    REQUIRE(envelope_put(&wire->output, &request.base));
    return request.id;
}

void wire_put_envelope(struct wire *wire, const void *bytes, uint32_t size)
{
    REQUIRE(buffer_append(&wire->output, &size, sizeof(size)) &&
            buffer_append(&wire->output, bytes, size));
}

void wire_flush(struct wire *wire)
{
    while (buffer_length(&wire->output) > 0)
        REQUIRE(buffer_send(&wire->output, wire->socket, -1, 0) > 0);
}

static void reply_decode(struct wire *wire, ProtobufCBinaryData envelope)
{
    heapd__reply__init(&wire->reply);
    while (!envelope_decode(envelope, &wire->arena, &wire->reply.base)) {
        size_t larger = 2 * wire->arena.size;

        REQUIRE(wire->arena.exhausted);
        free(wire->arena.data);
        arena_init(&wire->arena, malloc(larger), larger);
        heapd__reply__init(&wire->reply);
    }
}

static Heapd__Error reply_error(const Heapd__Reply *reply)
{
    return reply->body_case == HEAPD__REPLY__BODY_REFUSAL ? reply->refusal->error
                                                          : HEAPD__ERROR__OK;
}

/* 1 for a reply; otherwise as recv(2). */
static ssize_t wire_receive(struct wire *wire, int flags)
{
    ProtobufCBinaryData envelope;

    while (envelope_take(&wire->input, MAX_REPLY, &envelope) != ENVELOPE_READY) {
        REQUIRE(buffer_reserve(&wire->input, READ_SIZE));
        ssize_t received = buffer_receive(&wire->input, wire->socket, &wire->descriptor, flags);
        if (received <= 0)
            return received;
    }
    reply_decode(wire, envelope);
    if (reply_error(&wire->reply) == HEAPD__ERROR__CORRUPT)
        test_fail("%s", wire->reply.refusal->message);
    return 1;
}

bool wire_poll(struct wire *wire)
{
    return wire_receive(wire, MSG_DONTWAIT) > 0;
}

bool wire_has_ended(struct wire *wire)
{
    ssize_t result;

    do {
        if (wire->pump)
            wire->pump();
        result = wire_receive(wire, wire->pump ? MSG_DONTWAIT : 0);
    } while (result < 0 && errno == EAGAIN);
    return result <= 0;
}

Heapd__Error wire_await(struct wire *wire)
{
    wire_flush(wire);
    if (wire_has_ended(wire))
        test_fail("the daemon hung up instead of answering");
    return reply_error(&wire->reply);
}

Heapd__Error wire_call(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    uint64_t id = wire_put(wire, kind, body);
    Heapd__Error error = wire_await(wire);

    if (wire->reply.id != id)
        test_fail("%s got another request's reply: %s", wire_request_field(kind)->name,
                  error ? wire->reply.refusal->message : "no refusal");
    return error;
}

const Heapd__Reply *wire_must(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    if (wire_call(wire, kind, body))
        test_fail("%s was refused: %s", wire_request_field(kind)->name,
                  wire->reply.refusal->message);
    return &wire->reply;
}

bool wire_try_hello(struct wire *wire, uint64_t quota)
{
    Heapd__Hello hello = {.protocol = PROTOCOL_VERSION, .quota = quota, .resumable = true};

    /* The daemon may have refused the connection and hung up already. */
    wire_put(wire, BODY(HELLO), &hello);
    buffer_send(&wire->output, wire->socket, -1, 0);
    if (wire_has_ended(wire))
        test_fail("the daemon hung up on a hello without a reason");
    if (reply_error(&wire->reply))
        return false;
    memcpy(wire->token, wire->reply.status->token.data, TOKEN_SIZE);
    return true;
}

void wire_hello(struct wire *wire, uint64_t quota)
{
    if (!wire_try_hello(wire, quota))
        test_fail("hello was refused: %s", wire->reply.refusal->message);
}

void wire_resume(struct wire *wire, int socket)
{
    Heapd__Hello hello = {.protocol = PROTOCOL_VERSION, .token = {TOKEN_SIZE, wire->token}};
    uint64_t repeated_id = wire->last_id;

    if (wire->lifeline < 0)
        wire->lifeline = wire->socket;
    else
        close(wire->socket);
    wire->socket = socket;
    wire->input.start = wire->input.end;
    wire_must(wire, BODY(HELLO), &hello);
    wire->last_id = repeated_id - 1;
}

uint32_t wire_open(struct wire *wire, const char *name, uint64_t reserve)
{
    Heapd__Open open = {.name = bytes_of(name), .create = true, .reserve = reserve};

    return wire_must(wire, BODY(OPEN), &open)->opened->heap;
}

void wire_ask(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap)
{
    wire_must(wire, kind, &(Heapd__Handle){.heap = heap});
}

void *wire_map(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap, size_t *size)
{
    struct stat status;

    wire_ask(wire, kind, heap);
    REQUIRE(fstat(wire->descriptor, &status) == 0);
    *size = (size_t)status.st_size;

    void *pages = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, wire->descriptor, 0);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}
