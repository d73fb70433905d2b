/* Run-ahead with a second instance.
 *
 * RetroArch can load a copy of the bridge, and show that copy's pictures while the first instance
 * plays the real game unseen. Only the first has a space. The second stands still when the first
 * does, and takes the first's state whenever a tool has changed it.
 */
#pragma once

#include "tools/libretro/core.h"

#define INSTANCE_SYMBOL "heapd_libretro_instance"

/* What a second instance reads of the first. Both come from the same file. */
struct instance {
    const struct core *core; /* NULL unless a game is loaded */
    bool held;               /* tools kept the latest frame from running */
    unsigned changes;        /* counts the tools' writes and restores */
};

extern struct instance heapd_libretro_instance;

/* The first instance, if this is a second one. Otherwise NULL. */
const struct instance *instance_find_first(void);
/* Runs one frame of a second instance. */
void instance_follow(const struct instance *first);
