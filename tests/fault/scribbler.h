/* A client that writes what it likes in its lease, and goes on making requests about the slots.
 * Its garbage is shaped to look nearly right, which is harder on the daemon than noise. */
#pragma once

#include "proto/lease_page.h"
#include "tests/fault/dice.h"
#include "tests/support/wire.h"

#define SCRIBBLED_HEAP "scribbled"

enum {
    SCRIBBLED_RESERVE = 32 << 20,
    SCRIBBLER_QUOTA = 1 << 20,
    SCRIBBLER_RUNS = 8
};

struct scribbler {
    /* The second client has no lease, and names the slots of the first. */
    struct wire wires[2];
    uint32_t heaps[2];
    struct lease_page *page;
    size_t page_size;
    struct scribbled_run {
        uint32_t chunk, first_word, slot_size;
    } runs[SCRIBBLER_RUNS]; /* the latest that were granted */
    unsigned granted;
    uint32_t first_grain; /* of the latest span */
};

/* Its wires must have been initialised. */
void scribbler_start(struct scribbler *scribbler);
void scribbler_step(struct scribbler *scribbler, struct dice *dice);
void scribbler_end(struct scribbler *scribbler);
