/* The guest that the checkpoint tests save and restore, on a private daemon. */
#pragma once

#include "tests/support/fixture.h"
#include "tests/support/suite.h"

enum {
    PAGE = HEAPD_PAGE_SIZE,
    TEXT = 0x00100000,
    HEAP = 0x08000000,
    HEAP_PAGES = 256
};

/* An old3ds space called "game", with a text page and HEAP_PAGES untouched pages at HEAP. */
extern struct game {
    heapd_client *client;
    heapd_space *space;
    char blob[32]; /* the emulator's own state: a string */
} game;

void game_start(void);
void game_stop(void);

heapd_space *space_new(heapd_client *client, const char *name, uint32_t profile, uint32_t flags);
/* ControlMemory. Gives the guest's result. */
uint32_t control(heapd_space *space, uint32_t operation, uint32_t address, uint32_t pages,
                 uint32_t permissions);
uint32_t word_at(heapd_space *space, uint32_t address);
heapd_checkpoint *save(const heapd_checkpoint *base);
heapd_checkpoint_info info_of(const heapd_checkpoint *checkpoint);

/* A hash of the map and of every mapped byte. */
uint64_t space_digest(heapd_space *space);
uint64_t checkpoint_digest(const heapd_checkpoint *checkpoint);
