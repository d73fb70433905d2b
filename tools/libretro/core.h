/* The real core, which the bridge wraps. */
#pragma once

#include <libretro.h>
#include <limits.h>

/* clang-format off */
#define CORE_FUNCTIONS(X)                                                                          \
    X(api_version) X(init) X(deinit) X(get_system_info) X(get_system_av_info) X(get_region)        \
    X(set_environment) X(set_video_refresh) X(set_audio_sample) X(set_audio_sample_batch)          \
    X(set_input_poll) X(set_input_state) X(set_controller_port_device)                             \
    X(load_game) X(load_game_special) X(unload_game) X(run) X(reset)                               \
    X(serialize_size) X(serialize) X(unserialize) X(cheat_reset) X(cheat_set)                      \
    X(get_memory_data) X(get_memory_size)
/* clang-format on */

struct core {
#define CORE_MEMBER(name) __typeof__(retro_##name) *(name);
    CORE_FUNCTIONS(CORE_MEMBER)
#undef CORE_MEMBER
    char path[PATH_MAX];
    char failure[PATH_MAX + 256]; /* why core_load failed */
};

/* Its functions are NULL until core_load has succeeded. */
extern struct core core;

/* Loads the core at `path`, unless that has been tried already. With NULL, a bridge in the file
 * heapd_NAME takes the NAME beside it, and any other takes $HEAPD_CORE. */
bool core_load(const char *path);
/* Keeps the bridge's own code in memory, even after the frontend has closed it. */
void core_pin_bridge(void);
