/* Requests and replies on a plain socket. */
#include "tests/fault/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/support.h"

enum {
    READ_SIZE = 16 << 10,
    ARENA_SIZE = 4 * MAX_TRANSFER
};

void wire_init(struct wire *wire, int socket, void (*pump)(void))
{
    static unsigned char memory[ARENA_SIZE]; /* so a reply lasts until the next of any wire */

    REQUIRE(socket >= 0);
    *wire = (struct wire){.socket = socket, .descriptor = -1, .pump = pump};
    arena_init(&wire->arena, memory, sizeof(memory));
}

void wire_deinit(struct wire *wire)
{
    close(wire->socket);
    if (wire->descriptor >= 0)
        close(wire->descriptor);
    buffer_deinit(&wire->input);
}

/* 1 for a reply; otherwise as recv(2). */
static ssize_t wire_receive(struct wire *wire, int flags)
{
    ProtobufCBinaryData frame;

    while (envelope_take(&wire->input, MAX_REPLY, &frame) != ENVELOPE_READY) {
        REQUIRE(buffer_reserve(&wire->input, READ_SIZE));
        ssize_t received = buffer_receive(&wire->input, wire->socket, &wire->descriptor, flags);
        if (received <= 0)
            return received;
    }
    heapd__reply__init(&wire->reply);
    REQUIRE(envelope_decode(frame, &wire->arena, &wire->reply.base));
    if (wire->reply.body_case == HEAPD__REPLY__BODY_REFUSAL &&
        wire->reply.refusal->error == HEAPD__ERROR__CORRUPT)
        test_fail("%s", wire->reply.refusal->message);
    return 1;
}

bool wire_poll(struct wire *wire)
{
    return wire_receive(wire, MSG_DONTWAIT) > 0;
}

Heapd__Error wire_call(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    Heapd__Request request = request_of(wire->reply.id + 1, kind, body);
    struct buffer output = {0};
    ssize_t result;

    REQUIRE(envelope_put(&output, &request.base));
    REQUIRE(buffer_send(&output, wire->socket, -1, 0) > 0 && buffer_length(&output) == 0);
    buffer_deinit(&output);
    do {
        if (wire->pump)
            wire->pump();
        result = wire_receive(wire, wire->pump ? MSG_DONTWAIT : 0);
    } while (result < 0 && errno == EAGAIN);
    REQUIRE(result > 0 && wire->reply.id == request.id);
    return wire->reply.body_case == HEAPD__REPLY__BODY_REFUSAL ? wire->reply.refusal->error
                                                               : HEAPD__ERROR__OK;
}

static void wire_must(struct wire *wire, Heapd__Request__BodyCase kind, void *body)
{
    if (wire_call(wire, kind, body))
        test_fail("request %d was refused: %s", kind, wire->reply.refusal->message);
}

void wire_hello(struct wire *wire, uint64_t quota)
{
    Heapd__Hello hello = HEAPD__HELLO__INIT;

    hello.protocol = PROTOCOL_VERSION;
    hello.quota = quota;
    hello.resumable = true;
    wire_must(wire, HEAPD__REQUEST__BODY_HELLO, &hello);
}

uint32_t wire_open(struct wire *wire, const char *name, uint64_t reserve)
{
    Heapd__Open open = HEAPD__OPEN__INIT;

    open.name = bytes_of(name);
    open.create = true;
    open.reserve = reserve;
    wire_must(wire, HEAPD__REQUEST__BODY_OPEN, &open);
    return wire->reply.opened->heap;
}

void wire_ask(struct wire *wire, Heapd__Request__BodyCase kind, uint32_t heap)
{
    Heapd__Handle handle = HEAPD__HANDLE__INIT;

    handle.heap = heap;
    wire_must(wire, kind, &handle);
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
