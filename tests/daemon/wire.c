/* Queues requests on a plain socket, and takes their replies. */
#include "tests/daemon/wire.h"

#include <unistd.h>

struct wire *wire_connect(void)
{
    struct wire *wire = calloc(1, sizeof(*wire));

    REQUIRE(wire);
    wire->socket = test_daemon_connect(server);
    REQUIRE(wire->socket >= 0);
    arena_init(&wire->arena, malloc(KIB(256)), KIB(256));
    return wire;
}

struct wire *wire_open(void)
{
    struct wire *wire = wire_connect();
    Heapd__Hello hello = HEAPD__HELLO__INIT;
    Heapd__Open open = HEAPD__OPEN__INIT;

    hello.protocol = PROTOCOL_VERSION;
    open.name = bytes_of(HEAP);
    REQUIRE(!reply_error(wire_call(wire, HEAPD__REQUEST__BODY_HELLO, &hello)));

    Heapd__Reply reply = wire_call(wire, HEAPD__REQUEST__BODY_OPEN, &open);
    REQUIRE(reply.body_case == HEAPD__REPLY__BODY_OPENED);
    wire->heap = reply.opened->heap;
    return wire;
}

void wire_free(struct wire *wire)
{
    close(wire->socket);
    buffer_deinit(&wire->input);
    buffer_deinit(&wire->output);
    free(wire->arena.data);
    free(wire);
}

uint64_t wire_put(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    Heapd__Request request = request_of(++wire->last_id, kind, body);

    REQUIRE(envelope_put(&wire->output, &request.base));
    return request.id;
}

void wire_put_frame(struct wire *wire, const void *bytes, uint32_t size)
{
    REQUIRE(buffer_append(&wire->output, &size, sizeof(size)) &&
            buffer_append(&wire->output, bytes, size));
}

void wire_flush(struct wire *wire)
{
    while (buffer_length(&wire->output) > 0)
        REQUIRE(buffer_send(&wire->output, wire->socket, -1, 0) > 0);
}

bool wire_has_ended(struct wire *wire)
{
    REQUIRE(buffer_reserve(&wire->input, KIB(64)));
    return buffer_receive(&wire->input, wire->socket, NULL, 0) <= 0;
}

Heapd__Reply wire_reply(struct wire *wire)
{
    Heapd__Reply reply = HEAPD__REPLY__INIT;
    ProtobufCBinaryData frame;

    wire_flush(wire);
    while (envelope_take(&wire->input, MAX_REPLY, &frame) != ENVELOPE_READY)
        REQUIRE(!wire_has_ended(wire));
    REQUIRE(envelope_decode(frame, &wire->arena, &reply.base));
    return reply;
}

Heapd__Reply wire_call(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    uint64_t id = wire_put(wire, kind, body);
    Heapd__Reply reply = wire_reply(wire);

    REQUIRE(reply.id == id);
    return reply;
}

Heapd__Error reply_error(Heapd__Reply reply)
{
    return reply.body_case == HEAPD__REPLY__BODY_REFUSAL ? reply.refusal->error : HEAPD__ERROR__OK;
}

Heapd__Allocate allocate_of(const struct wire *wire, uint64_t size)
{
    Heapd__Allocate allocate = HEAPD__ALLOCATE__INIT;

    allocate.heap = wire->heap;
    allocate.size = size;
    return allocate;
}
