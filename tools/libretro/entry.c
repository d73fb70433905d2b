/* The functions of a libretro core. Each passes its call on to the real core. */
#include "tools/libretro/frontend.h"
#include "tools/libretro/game.h"
#include "tools/libretro/instance.h"
#include "tools/libretro/run_ahead.h"

#include <heapd.h>
#include <unistd.h>

/* A frontend may make any call, even if the real core could not be loaded. */
#define TELL_CORE(function, ...) (core_load(NULL) ? core.function(__VA_ARGS__) : (void)0)
#define ASK_CORE(function, ...) (core_load(NULL) ? core.function(__VA_ARGS__) : 0)

/* A frontend that is not throttled would otherwise spin while the game is held. */
enum {
    HELD_NAP_US = 1000
};

static const struct instance *first_instance; /* NULL unless this is a second one */
static struct run_ahead run_ahead;

/* ---- Setting up ---- */

static bool environment_forward(unsigned command, void *data)
{
    switch (command) {
    case RETRO_ENVIRONMENT_GET_LIBRETRO_PATH:
        *(const char **)data = core.path;
        return true;
    case RETRO_ENVIRONMENT_SET_MEMORY_MAPS:
        game_set_map(data);
        frontend_ask(command, data);
        return true;
    case RETRO_ENVIRONMENT_SET_SYSTEM_AV_INFO:
        frontend.timing = ((const struct retro_system_av_info *)data)->timing;
        return frontend_ask(command, data);
    default:
        return frontend_ask(command, data);
    }
}

void retro_set_environment(retro_environment_t callback)
{
    frontend.environment = callback;
    if (!first_instance)
        first_instance = instance_find_first();
    if (core_load(first_instance ? first_instance->core->path : NULL))
        core.set_environment(environment_forward);
}

void retro_set_video_refresh(retro_video_refresh_t callback)
{
    frontend.video_refresh = callback;
    TELL_CORE(set_video_refresh, frontend_show_picture);
}

void retro_set_audio_sample(retro_audio_sample_t callback)
{
    TELL_CORE(set_audio_sample, callback);
}

void retro_set_audio_sample_batch(retro_audio_sample_batch_t callback)
{
    frontend.audio_sample_batch = callback;
    TELL_CORE(set_audio_sample_batch, callback);
}

void retro_set_input_poll(retro_input_poll_t callback)
{
    frontend.input_poll = callback;
    TELL_CORE(set_input_poll, callback);
}

void retro_set_input_state(retro_input_state_t callback)
{
    TELL_CORE(set_input_state, callback);
}

void retro_set_controller_port_device(unsigned port, unsigned device)
{
    TELL_CORE(set_controller_port_device, port, device);
}

void retro_init(void)
{
    if (core_load(NULL))
        core.init();
    else
        frontend_say(core.failure, true);
}

void retro_deinit(void)
{
    game_end();
    frontend_forget_picture();
    TELL_CORE(deinit);
}

unsigned retro_api_version(void)
{
    return RETRO_API_VERSION;
}

/* With the real core's name, the player keeps that core's settings and save files. */
void retro_get_system_info(struct retro_system_info *info)
{
    if (core_load(NULL))
        core.get_system_info(info);
    else
        *info = (struct retro_system_info){"heapd", HEAPD_VERSION, "", true, false};
}

void retro_get_system_av_info(struct retro_system_av_info *info)
{
    TELL_CORE(get_system_av_info, info);
    frontend.timing = info->timing;
}

/* ---- The game ---- */

static bool load_finish(bool loaded, const struct retro_game_info *games, size_t count)
{
    run_ahead_note_load(&run_ahead);
    if (!loaded)
        game_set_map(NULL);
    else if (!first_instance)
        game_begin(games, games ? count : 0);
    return loaded;
}

bool retro_load_game(const struct retro_game_info *game)
{
    return load_finish(ASK_CORE(load_game, game), game, 1);
}

bool retro_load_game_special(unsigned type, const struct retro_game_info *games, size_t count)
{
    return load_finish(ASK_CORE(load_game_special, type, games, count), games, count);
}

/* A write to a frame that will be thrown away would be lost with it. */
static void writes_take(void)
{
    if (!run_ahead.frames_left)
        game_take_writes();
}

void retro_unload_game(void)
{
    writes_take();
    game_end();
    TELL_CORE(unload_game);
}

unsigned retro_get_region(void)
{
    return ASK_CORE(get_region);
}

void retro_run(void)
{
    if (first_instance) {
        instance_follow(first_instance);
    } else if (run_ahead_note_frame(&run_ahead)) {
        if (heapd_libretro_instance.held)
            frontend_repeat_picture();
        else
            core.run();
    } else if (core.run && !game_play_frame()) {
        frontend_pass_silent_frame();
        frontend_repeat_picture();
        usleep(HELD_NAP_US);
    }
}

void retro_reset(void)
{
    writes_take();
    TELL_CORE(reset);
    game_announce(HEAPD_EVENT_RESET);
}

/* A frontend asks this before it saves a state. The tools' writes can change the answer. */
size_t retro_serialize_size(void)
{
    writes_take();
    return ASK_CORE(serialize_size);
}

bool retro_serialize(void *data, size_t size)
{
    bool saved = ASK_CORE(serialize, data, size);

    if (saved && frontend_wants_fast_state())
        run_ahead_note_fast_save(&run_ahead);
    return saved;
}

bool retro_unserialize(const void *data, size_t size)
{
    bool is_players = !frontend_wants_fast_state() && !run_ahead.frames_left;

    if (is_players)
        writes_take();

    bool loaded = ASK_CORE(unserialize, data, size);
    if (!is_players)
        run_ahead_note_load(&run_ahead);
    else if (loaded)
        game_announce(HEAPD_EVENT_LOAD);
    return loaded;
}

void retro_cheat_reset(void)
{
    TELL_CORE(cheat_reset);
}

void retro_cheat_set(unsigned index, bool enabled, const char *code)
{
    TELL_CORE(cheat_set, index, enabled, code);
}

/* This is how the frontend gets what it puts in the save file, also while it is paused. */
void *retro_get_memory_data(unsigned kind)
{
    writes_take();
    return ASK_CORE(get_memory_data, kind);
}

size_t retro_get_memory_size(unsigned kind)
{
    return ASK_CORE(get_memory_size, kind);
}
