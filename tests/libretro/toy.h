/* A libretro core with all the odd habits of real ones. Its game counts frames in its first word.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TOY_RAM = 0x02000000,
    TOY_SAVE = 0x0e000000,
    TOY_SAVE_SIZE = 512,
    TOY_RAM_SIZE = 8192,
};

/* The symbol `toy`, which tests set and read. */
struct toy {
    enum {
        MAP_AT_LOAD,
        MAP_IN_FIRST_FRAME,
        NO_MAP,
        NO_MEMORY
    } exposes;
    size_t ram_size; /* from the next load or reset on */
    /* Loading a state moves the RAM, as a reset always does. */
    bool states_move_ram;
    /* It fails to load a state of so many frames, and wipes its memory in the attempt. */
    uint32_t refused_frames;
    bool has_no_states;

    uint32_t *ram;
    unsigned char save[TOY_SAVE_SIZE]; /* not part of a state */
};
