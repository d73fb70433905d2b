/* Guest addresses as people type them: a number, a place in a bank such as wram:0x40, or a pointer
 * chain such as [[0x100]+0x44]-8. */
#pragma once

#include "tools/guest/guest.h"

#define ADDRESS_HELP                                                                               \
    "ADDR is a number, BANK:OFFSET, or a pointer chain such as '[[0x1000]+0x44]-8':\n"             \
    "brackets follow the pointer at that address, which is as wide as the CPU's.\n"

enum {
    CHAIN_MAX_DEPTH = 15
};

/* An offset in a bank or, if `bank` is 0, an address. */
struct place {
    uint32_t bank, address;
};

struct chain {
    char bank_name[HEAPD_LABEL_SIZE]; /* empty unless it starts in a bank */
    size_t depth;                     /* the number of pointers to follow */
    uint32_t offsets[CHAIN_MAX_DEPTH + 1];
    struct machine machine;
    /* From chain_follow: where each pointer was and its bytes, and last the final place. */
    struct place places[CHAIN_MAX_DEPTH + 1];
    uint32_t pointers[CHAIN_MAX_DEPTH];
};

/* As heapd_read and heapd_write or, with `force`, as heapd_peek and heapd_patch. */
int place_read(heapd_space *space, struct place place, void *out, size_t size, bool force);
int place_write(heapd_space *space, struct place place, const void *data, size_t size, bool force);
heapd_access place_access(struct place place, uint32_t kind, uint32_t size, void *data);
/* The field `address`, or else `bank` and `offset`. */
void place_answer(struct answer *answer, struct place place, const char *bank_name);

/* Bad text fails the call, and so does a bank that the space lacks. */
struct chain chain_parse(struct call *call, heapd_space *space, const char *text);
/* Returns as heapd_read does. */
int chain_follow(struct chain *chain, heapd_space *space);
struct place chain_target(const struct chain *chain);
/* Writes `depth` accesses, which make an access list fail unless the chain still leads where it
 * did. Returns the place after them. */
heapd_access *chain_expect(struct chain *chain, heapd_access *accesses);
/* Takes the call's space, and follows its argument ADDR. NULL if the call has failed. */
heapd_space *chain_take(struct call *call, unsigned flags, struct chain *chain);
