#include "tests/libretro/player.h"

#include "tests/support/support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct stage stage;

static void on_log(__attribute__((unused)) enum retro_log_level level,
                   __attribute__((unused)) const char *format, ...)
{
}

static bool on_environment(unsigned command, void *data)
{
    switch (command) {
    case RETRO_ENVIRONMENT_GET_CAN_DUPE:
        *(bool *)data = !stage.cannot_repeat_pictures;
        return true;
    case RETRO_ENVIRONMENT_GET_AUDIO_VIDEO_ENABLE:
        *(int *)data = stage.wants_fast_state ? 7 : 3;
        return true;
    case RETRO_ENVIRONMENT_GET_LIBRETRO_PATH:
        *(const char **)data = stage.core_path;
        return true;
    case RETRO_ENVIRONMENT_GET_SYSTEM_DIRECTORY:
    case RETRO_ENVIRONMENT_GET_SAVE_DIRECTORY:
        *(const char **)data = GAMES_DIR;
        return true;
    case RETRO_ENVIRONMENT_GET_LOG_INTERFACE:
        ((struct retro_log_callback *)data)->log = on_log;
        return true;
    case RETRO_ENVIRONMENT_SET_MESSAGE:
        snprintf(stage.message, sizeof(stage.message), "%s", ((struct retro_message *)data)->msg);
        return true;
    default:
        return command == RETRO_ENVIRONMENT_SET_PIXEL_FORMAT;
    }
}

static void on_picture(const void *pixels, __attribute__((unused)) unsigned width,
                       __attribute__((unused)) unsigned height,
                       __attribute__((unused)) size_t pitch)
{
    if (pixels) {
        stage.pixel = *(const uint32_t *)pixels;
        stage.pictures++;
    } else {
        stage.repeats++;
    }
}

static void on_sample(__attribute__((unused)) int16_t left, __attribute__((unused)) int16_t right)
{
}

static size_t on_samples(__attribute__((unused)) const int16_t *samples, size_t count)
{
    stage.samples += (unsigned)count;
    return count;
}

static void on_poll(void)
{
    stage.polls++;
}

static int16_t on_input(__attribute__((unused)) unsigned port,
                        __attribute__((unused)) unsigned device,
                        __attribute__((unused)) unsigned index, __attribute__((unused)) unsigned id)
{
    return 0;
}

struct player player_open(const char *path)
{
    struct player player = {.library = dlopen(path, RTLD_LAZY)};

    if (!player.library)
        test_fail("%s", dlerror());
#define FIND(name)                                                                                 \
    REQUIRE(player.core.name = (__typeof__(player.core.name))dlsym(player.library, "retro"         \
                                                                                   "_" #name));
    CORE_FUNCTIONS(FIND)
    player.core.set_environment(on_environment);
    player.core.init();
    player.core.set_video_refresh(on_picture);
    player.core.set_audio_sample(on_sample);
    player.core.set_audio_sample_batch(on_samples);
    player.core.set_input_poll(on_poll);
    player.core.set_input_state(on_input);
    return player;
}

bool player_load(struct player *player, const char *path)
{
    struct retro_game_info game = {.path = path};
    struct retro_system_av_info timing = {0};
    char *bytes = file_read(path, &game.size);

    game.data = bytes;

    bool loaded = player->core.load_game(&game);
    if (loaded)
        player->core.get_system_av_info(&timing);
    free(bytes);
    return loaded;
}

void player_close(struct player *player)
{
    player->core.unload_game();
    player->core.deinit();
    REQUIRE(dlclose(player->library) == 0);
}
