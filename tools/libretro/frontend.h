/* The program that has loaded the bridge, such as RetroArch. */
#pragma once

#include <libretro.h>

/* The callbacks that the bridge itself uses. Any may still be NULL. */
struct frontend {
    retro_environment_t environment;
    retro_video_refresh_t video_refresh;
    retro_audio_sample_batch_t audio_sample_batch;
    retro_input_poll_t input_poll;
    struct retro_system_timing timing; /* as the core last gave it */
};

extern struct frontend frontend;

bool frontend_ask(unsigned command, void *data);
/* Whether the state that is being saved or loaded is run-ahead's, and not the player's. */
bool frontend_wants_fast_state(void);
/* Writes a line to standard error. With `on_screen`, the player also sees it over the game. */
void frontend_say(const char *text, bool on_screen);

/* The core's video callback: passes the picture on, and remembers it. */
void frontend_show_picture(const void *pixels, unsigned width, unsigned height, size_t pitch);
void frontend_repeat_picture(void);
void frontend_forget_picture(void);
/* Does all else that a frame does for the frontend, which may pace itself by the sound. */
void frontend_pass_silent_frame(void);
