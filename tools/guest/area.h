/* A space's memory as a scan sees it: its mappings and its banks, read through the host's view. */
#pragma once

#include "tools/guest/chain.h"

struct area {
    struct place start;
    uint64_t size;
    uint64_t offset; /* in the heap, which aliases have in common */
    const uint8_t *host;
    const char *name;
    bool writable;
};

struct areas {
    heapd_space *space;
    struct area *items; /* the mappings in address order, and then the banks */
    size_t count;
    size_t recent; /* where the last look-up ended */
    /* Bytes from `known` up to `touched` are untouched, and the rest up to `known_end` are not. */
    const uint8_t *known, *touched, *known_end;
};

/* Their memory lasts until the call ends. */
struct areas areas_take(struct call *call, heapd_space *space);
/* NULL if the place is a hole. Quick if places come in order. */
const struct area *areas_find(struct areas *areas, struct place place);
/* Copies up to the first hole, and returns the bytes copied. Untouched pages stay untouched. */
size_t areas_read(struct areas *areas, struct place place, uint8_t *out, size_t size);

typedef void area_visit(void *context, struct place start, uint64_t size);

/* Visits what a first scan covers, each byte once however many aliases it has.
 * `within` is a bank, a label, LOW..HIGH, or empty for all that is
 * writable or, with `all`, for everything. */
void areas_visit(struct call *call, const struct areas *areas, const char *within, bool all,
                 area_visit *visit, void *context);
