#include "tools/libretro/game.h"

#include "tools/libretro/frontend.h"
#include "tools/libretro/instance.h"
#include "tools/libretro/link.h"
#include "tools/libretro/state.h"
#include "util/arithmetic.h"

#include <stdlib.h>
#include <string.h>

/* The longest that the game waits for anything: for its space when it is loaded, for a new map to
 * show, and at a frame point. */
enum {
    LOAD_WAIT_MS = 250,
    MAP_WAIT_MS = 10,
    FRAME_WAIT_MS = 4,
};

static struct game {
    struct link *link; /* NULL unless tools can come */
    const struct console *console;
    heapd_identity identity;
    struct core_memory memory;
    struct wiring *wiring;
    bool wiring_is_current; /* nothing has happened that may change the core's memory */
    bool shape_is_new;      /* the link has yet to be given `wiring` */
    bool held, has_run;
} game;

/* ---- Following the core's memory ---- */

void game_set_map(const struct retro_memory_map *map)
{
    struct named {
        char name[HEAPD_LABEL_SIZE];
    };
    unsigned count = map && map->descriptors ? map->num_descriptors : 0;
    struct retro_memory_descriptor *copies =
        count ? calloc(count, sizeof(*copies) + sizeof(struct named)) : NULL;

    for (unsigned i = 0; copies && i < count; i++) {
        char *name = ((struct named *)(copies + count))[i].name;

        copies[i] = map->descriptors[i];
        if (copies[i].addrspace)
            copies[i].addrspace = strncpy(name, copies[i].addrspace, HEAPD_LABEL_SIZE - 1);
    }
    free((void *)game.memory.map.descriptors);
    game.memory.map = (struct retro_memory_map){copies, copies ? count : 0};
    game.wiring_is_current = false;
}

/* Sizes are not asked for in every frame, since bsnes logs each such question. */
static bool spans_have_moved(void)
{
    for (unsigned kind = 0; kind < MEMORY_KINDS; kind++)
        if (core.get_memory_data(kind) != game.memory.spans[kind].bytes)
            return true;
    return false;
}

static void spans_update(void)
{
    for (unsigned kind = 0; kind < MEMORY_KINDS; kind++) {
        struct memory_span *known = &game.memory.spans[kind];
        unsigned char *bytes = core.get_memory_data(kind);
        size_t size = bytes ? core.get_memory_size(kind) : 0;

        /* Frontends go on using save RAM at the size that it had at first. mGBA reports less once
         * it has seen which chip the game uses, and checkpoints must fit before and after. */
        if (kind == RETRO_MEMORY_SAVE_RAM && bytes == known->bytes && size)
            size = max_u64(size, known->size);
        *known = (struct memory_span){bytes, size};
    }
}

static void wiring_update(void)
{
    static struct wiring wirings[2];
    struct wiring *next = &wirings[game.wiring == wirings];

    if (game.wiring_is_current && !spans_have_moved())
        return;
    spans_update();
    wiring_build(next, &game.memory, game.console);
    game.shape_is_new |= !game.wiring || !wiring_same_shape(game.wiring, next);
    game.wiring = next;
    game.wiring_is_current = true;
}

static void wiring_follow(int wait_ms)
{
    wiring_update();
    if (game.shape_is_new)
        link_show(game.link, game.wiring, wait_ms);
    game.shape_is_new = false;
}

/* The space, with its banks on the core's present memory, or NULL. link_return gives it back. */
static heapd_space *space_borrow(void)
{
    heapd_space *space = NULL;

    if (!game.link)
        return NULL;
    wiring_follow(MAP_WAIT_MS);
    if (!link_borrow(game.link, &space))
        return NULL;
    if (space) {
        link_point_banks(game.link, game.wiring);
    } else {
        game.held = false;
        link_return(game.link);
    }
    return space;
}

/* ---- Hooks, which run while the space is borrowed ---- */

/* Loading a state may move the core's memory, which the library is about to use. */
static void banks_find_again(void)
{
    game.wiring_is_current = false;
    wiring_update();
    link_point_banks(game.link, game.wiring);
}

static size_t on_save(void *identity, void *blob, size_t capacity)
{
    return state_save(identity, blob, capacity);
}

static const char *on_check_restore(void *identity, const void *blob, size_t size)
{
    const char *refusal = state_try(identity, blob, size);

    banks_find_again();
    return refusal;
}

static void on_restore(__attribute__((unused)) void *identity, const void *blob, size_t size)
{
    state_load(blob, size);
    banks_find_again();
    heapd_libretro_instance.changes++;
}

static void on_written(__attribute__((unused)) void *identity,
                       __attribute__((unused)) uint32_t address,
                       __attribute__((unused)) uint64_t size)
{
    heapd_libretro_instance.changes++;
}

/* ---- The game ---- */

static uint32_t map_byte_order(const struct retro_memory_map *map)
{
    for (unsigned i = 0; i < map->num_descriptors; i++)
        if (map->descriptors[i].flags & RETRO_MEMDESC_BIGENDIAN)
            return HEAPD_BIG_ENDIAN;
    return HEAPD_LITTLE_ENDIAN;
}

void game_begin(const struct retro_game_info *games, size_t count)
{
    struct retro_system_info info = {0};
    heapd_hooks hooks = {.struct_size = sizeof(hooks),
                         .context = &game.identity,
                         .written = on_written,
                         .save = on_save,
                         .check_restore = on_check_restore,
                         .restore = on_restore};

    core.get_system_info(&info);
    game.console = console_find(&info, count ? games[0].path : NULL);
    game.identity = console_identify(game.console, &info, games, count);
    game.identity.byte_order = map_byte_order(&game.memory.map);
    heapd_libretro_instance.core = &core;
    game.link = link_new(&game.identity, &hooks);
    if (game.link)
        wiring_follow(LOAD_WAIT_MS);
    else
        frontend_say("the game plays without tools: memory, threads or descriptors ran out", true);
    game_take_writes();
}

void game_end(void)
{
    if (game.link)
        link_free(game.link);
    game_set_map(NULL);
    game = (struct game){0};
    heapd_libretro_instance = (struct instance){0};
}

void game_take_writes(void)
{
    heapd_space *space = space_borrow();

    if (space) {
        heapd_take_writes(space);
        link_return(game.link);
    }
}

void game_announce(unsigned event)
{
    game.wiring_is_current = false;

    heapd_space *space = space_borrow();

    if (space) {
        heapd_announce(space, event);
        link_return(game.link);
    }
}

static void frame_point(void)
{
    heapd_space *space = space_borrow();

    if (space) {
        heapd_frame_poll(space, FRAME_WAIT_MS, &game.held);
        link_return(game.link);
    }
}

static void lack_of_memory_report(void)
{
    if (game.wiring->bank_count == 0)
        frontend_say("this core exposes no memory; tools can still pause, save and rewind", true);
    else if (game.wiring->mapping_count == 0)
        frontend_say("this core exposes no memory at the console's addresses; tools can still use "
                     "its banks, and pause, save and rewind",
                     true);
}

bool game_play_frame(void)
{
    if (game.held)
        frame_point();
    heapd_libretro_instance.held = game.held;
    if (game.held)
        return false;
    game_take_writes();
    core.run();
    /* Some cores tell of their memory only in the first frame. */
    game.wiring_is_current &= game.has_run;
    frame_point();
    if (game.link && !game.has_run)
        lack_of_memory_report();
    game.has_run = true;
    return true;
}
