/* The wiring of a console: its memories as banks, and the addresses at which they appear.
 *
 * A libretro descriptor claims each address whose `select` bits equal those of its `start`. The
 * other bits either choose a byte of its memory or are ignored, which makes mirrors. The first
 * descriptor to claim an address has it, even if it has no memory.
 */
#pragma once

#include "tools/libretro/console.h"

/* The limits of a space. */
enum {
    WIRING_MAX_BANKS = 64,
    WIRING_MAX_MAPPINGS = 8192,
    WIRING_MAX_PARTIAL_MAPPINGS = 256, /* that are not whole pages */
};

enum {
    MEMORY_KINDS = RETRO_MEMORY_VIDEO_RAM + 1
};

/* All that a core tells of its memory. */
struct core_memory {
    struct retro_memory_map map;
    struct memory_span {
        unsigned char *bytes;
        size_t size;
    } spans[MEMORY_KINDS]; /* by RETRO_MEMORY_* */
};

struct wiring_bank {
    char name[HEAPD_LABEL_SIZE];
    unsigned char *source;
    size_t size;
    bool constant;
};

struct wiring_mapping {
    uint64_t address, size, offset;
    size_t bank; /* an index */
};

struct wiring {
    size_t bank_count, mapping_count;
    struct wiring_bank banks[WIRING_MAX_BANKS];
    struct wiring_mapping mappings[WIRING_MAX_MAPPINGS]; /* in address order */
};

/* What passes the limits of a space is left out. */
void wiring_build(struct wiring *wiring, const struct core_memory *memory,
                  const struct console *console);
/* The bank with the same name, size and constancy as `like`, or NULL. */
const struct wiring_bank *wiring_find_bank(const struct wiring *wiring,
                                           const struct wiring_bank *like);
/* Whether they differ in nothing but where the core keeps its memory. */
bool wiring_same_shape(const struct wiring *a, const struct wiring *b);
