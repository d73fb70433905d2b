/* Guest addresses as people type them: a number, or a pointer chain such as [[0x100]+0x44]-8. */
#pragma once

#include "tools/cli/call.h"

#define ADDRESS_HELP                                                                               \
    "ADDR is a number or a pointer chain, such as '[[0x08001000]+0x44]-8': brackets\n"             \
    "follow the 32-bit pointer at that address.\n"

enum {
    CHAIN_MAX_DEPTH = 15
};

struct chain {
    size_t depth; /* the number of pointers to follow */
    uint32_t offsets[CHAIN_MAX_DEPTH + 1];
    /* From chain_follow: where each pointer was and what it held, and last the final address. */
    uint32_t addresses[CHAIN_MAX_DEPTH + 1], pointers[CHAIN_MAX_DEPTH];
};

/* Bad text fails the call. */
struct chain chain_parse(struct call *call, const char *text);
/* Returns as heapd_read does. */
int chain_follow(struct chain *chain, heapd_space *space);
uint32_t chain_target(const struct chain *chain);
/* Writes `depth` accesses, which make an access list fail unless the chain still leads where it
 * did. Returns the place after them. */
heapd_access *chain_expect(struct chain *chain, heapd_access *accesses);
