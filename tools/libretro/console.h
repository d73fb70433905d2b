/* What the bridge knows of each console, which libretro does not tell. */
#pragma once

#include <heapd.h>
#include <libretro.h>

enum {
    CONSOLE_MAX_AREAS = 10
};

/* An address at which a console shows one of its memories. */
struct console_area {
    const char *name; /* of the bank; NULL after the last area */
    uint32_t start;
    /* For a core that gives no map: the RETRO_MEMORY_* that is here, and the `select` and `len` of
     * its descriptor. An area with no length only gives a name. */
    unsigned memory;
    uint32_t select, length;
};

struct console {
    const char *name, *cpu;
    const char *extensions; /* of its games' files, each followed by a space */
    const char *cores;      /* parts of its emulators' names, likewise */
    struct console_area areas[CONSOLE_MAX_AREAS];
};

/* Judges by the game's file, or else by the core. `path` may be NULL. An unknown console has no
 * name, and shows its system RAM at address 0. */
const struct console *console_find(const struct retro_system_info *core, const char *path);
/* Names the console, the core and the games, of which there may be none. */
heapd_identity console_identify(const struct console *console, const struct retro_system_info *core,
                                const struct retro_game_info *games, size_t game_count);
