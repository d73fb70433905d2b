#include "tests/libretro/toy.h"

#include <libretro.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters): libretro fixes the signatures. */

struct toy toy = {.ram_size = TOY_RAM_SIZE};

static retro_environment_t environment;
static retro_video_refresh_t video_refresh;
static size_t ram_size;
static bool has_run;

static void map_send(void)
{
    struct retro_memory_descriptor descriptors[] = {
        {.ptr = toy.ram, .start = TOY_RAM, .len = ram_size},
        {.ptr = toy.save, .start = TOY_SAVE, .len = sizeof(toy.save)}};

    if (toy.exposes == MAP_AT_LOAD || (toy.exposes == MAP_IN_FIRST_FRAME && has_run))
        environment(RETRO_ENVIRONMENT_SET_MEMORY_MAPS, &(struct retro_memory_map){descriptors, 2});
}

void retro_reset(void)
{
    uint32_t *old = toy.ram;

    ram_size = toy.ram_size;
    toy.ram = calloc(1, ram_size);
    free(old);
    map_send();
}

bool retro_load_game(const struct retro_game_info *game)
{
    has_run = false;
    retro_reset();
    return true;
}

void retro_unload_game(void)
{
    free(toy.ram);
    toy.ram = NULL;
}

/* The picture is one pixel, which shows the count. */
void retro_run(void)
{
    bool is_first = !has_run;

    has_run = true;
    if (is_first)
        map_send();
    toy.ram[0]++;
    video_refresh(toy.ram, 1, 1, sizeof(toy.ram[0]));
}

size_t retro_serialize_size(void)
{
    return toy.has_no_states ? 0 : ram_size;
}

bool retro_serialize(void *data, size_t size)
{
    return size >= ram_size && memcpy(data, toy.ram, ram_size);
}

bool retro_unserialize(const void *data, size_t size)
{
    if (toy.states_move_ram)
        retro_reset();
    if (size == ram_size && memcmp(data, &toy.refused_frames, sizeof(toy.refused_frames)) != 0)
        return memcpy(toy.ram, data, size);
    memset(toy.ram, 0, ram_size);
    memset(toy.save, 0, sizeof(toy.save));
    return false;
}

void *retro_get_memory_data(unsigned kind)
{
    if (toy.exposes == NO_MAP && kind == RETRO_MEMORY_SYSTEM_RAM)
        return toy.ram;
    return toy.exposes != NO_MEMORY && kind == RETRO_MEMORY_SAVE_RAM ? toy.save : NULL;
}

size_t retro_get_memory_size(unsigned kind)
{
    return kind == RETRO_MEMORY_SYSTEM_RAM ? ram_size : sizeof(toy.save);
}

void retro_get_system_info(struct retro_system_info *info)
{
    *info = (struct retro_system_info){.library_name = "Toy", .library_version = "1"};
}

void retro_get_system_av_info(struct retro_system_av_info *info)
{
    *info = (struct retro_system_av_info){{1, 1, 1, 1, 1}, {60, 48000}};
}

void retro_set_environment(retro_environment_t callback)
{
    environment = callback;
}

void retro_set_video_refresh(retro_video_refresh_t callback)
{
    video_refresh = callback;
}

/* clang-format off */
unsigned retro_api_version(void) { return RETRO_API_VERSION; }
unsigned retro_get_region(void) { return RETRO_REGION_PAL; }
bool retro_load_game_special(unsigned type, const struct retro_game_info *games, size_t count)
{ return retro_load_game(games); }
void retro_init(void) {}
void retro_deinit(void) {}
void retro_set_audio_sample(retro_audio_sample_t callback) {}
void retro_set_audio_sample_batch(retro_audio_sample_batch_t callback) {}
void retro_set_input_poll(retro_input_poll_t callback) {}
void retro_set_input_state(retro_input_state_t callback) {}
void retro_set_controller_port_device(unsigned port, unsigned device) {}
void retro_cheat_reset(void) {}
void retro_cheat_set(unsigned index, bool enabled, const char *code) {}
/* clang-format on */
/* NOLINTEND(misc-unused-parameters) */
