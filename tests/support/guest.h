/* Calls on guest spaces that must succeed, as fixture.h has them for heaps. */
#pragma once

#include "tests/support/fixture.h"

enum {
    TEXT = 0x00100000,
    DATA = 0x08000000,
    PAGE = HEAPD_PAGE_SIZE,
    FOR_EVER = -1
};

/* One page at TEXT and one at DATA, but for a custom profile. */
heapd_space_options options_for(uint32_t profile, uint32_t flags);
heapd_space *space_create(heapd_client *client, const char *name, uint32_t profile, uint32_t flags);
heapd_space_info info_of(heapd_space *space);

/* ControlMemory, whatever the guest is told. */
heapd_answer control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t source,
                     uint32_t size, uint32_t permissions);
/* The value of an answer that is not an error for the guest. */
uint32_t succeed(heapd_answer answer);
uint32_t alloc(heapd_space *space, uint32_t address, uint32_t size);
uint32_t load(heapd_space *space, uint32_t address);
