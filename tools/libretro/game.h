/* The loaded game, as tools see it. All of this runs on the frontend's thread. Until game_begin,
 * and in a second instance, the calls leave the core to itself. */
#pragma once

#include <libretro.h>

/* Takes a copy of the core's memory map. It may come at any time, also before game_begin. */
void game_set_map(const struct retro_memory_map *map);

void game_begin(const struct retro_game_info *games, size_t count);
void game_end(void);

/* Runs one frame between two frame points. Returns false, having run none, if tools hold it. */
bool game_play_frame(void);
/* Gives the core the tools' writes that wait, outside a frame point. */
void game_take_writes(void);
/* Tells tools of a HEAPD_EVENT_LOAD or a HEAPD_EVENT_RESET that the player has caused. */
void game_announce(unsigned event);
