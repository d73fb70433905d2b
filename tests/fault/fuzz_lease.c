/* Fuzzes what a client can write in its lease, mixed with requests about its slots. */
#include <assert.h>

#include "tests/fault/embedded.h"
#include "tests/fault/scribbler.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Heapd__Allocate allocate = HEAPD__ALLOCATE__INIT;
    Heapd__Target own = HEAPD__TARGET__INIT;
    Heapd__Empty empty = HEAPD__EMPTY__INIT;
    struct dice dice = {data, size};
    struct scribbler scribbler;
    struct wire bystander;

    embedded_connect(&bystander);
    wire_hello(&bystander, 0);
    own.heap = allocate.heap = wire_open(&bystander, SCRIBBLED_HEAP, SCRIBBLED_RESERVE);
    allocate.size = 1000;
    assert(!wire_call(&bystander, HEAPD__REQUEST__BODY_ALLOCATE, &allocate));
    own.ref = bystander.reply.block->ref;
    uint64_t charge = bystander.reply.block->size;

    embedded_connect(&scribbler.wires[0]);
    embedded_connect(&scribbler.wires[1]);
    scribbler_start(&scribbler);
    while (dice.left > 0) {
        scribbler_step(&scribbler, &dice);
        embedded_check();
    }
    scribbler_end(&scribbler);

    assert(!wire_call(&bystander, HEAPD__REQUEST__BODY_STATUS, &empty));
    assert(bystander.reply.status->charged == charge);
    assert(!wire_call(&bystander, HEAPD__REQUEST__BODY_FREE, &own));
    wire_deinit(&bystander);
    embedded_reset();
    return 0;
}
