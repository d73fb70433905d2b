/* The least that a libretro frontend can be, for tests and benchmarks. */
#pragma once

#include "tools/libretro/core.h"

#include <stdatomic.h>
#include <stdint.h>

/* A loaded core. */
struct player {
    void *library;
    struct core core;
};

/* What all cores are told, and what they have done. */
extern struct stage {
    const char *core_path; /* of the first instance */
    bool wants_fast_state, cannot_repeat_pictures;
    atomic_uint pictures, repeats, polls, samples;
    atomic_uint pixel; /* the first four bytes of the latest picture */
    char message[1024];
} stage;

/* Loads a core and starts it. */
struct player player_open(const char *path);
/* Loads the file as the game. */
bool player_load(struct player *player, const char *path);
/* Unloads the game and the core. */
void player_close(struct player *player);
