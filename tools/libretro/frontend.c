#include "tools/libretro/frontend.h"

#include "util/arithmetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FAST_STATE_BIT = 1 << 2,
    MESSAGE_FRAMES = 300,
    SILENCE_SAMPLES = 512,
};

struct frontend frontend;

static struct picture {
    unsigned width, height;
    size_t pitch;
    void *pixels; /* a copy, only for a frontend that cannot repeat a picture by itself */
} picture;

bool frontend_ask(unsigned command, void *data)
{
    return frontend.environment && frontend.environment(command, data);
}

bool frontend_wants_fast_state(void)
{
    int wanted = 0;

    return frontend_ask(RETRO_ENVIRONMENT_GET_AUDIO_VIDEO_ENABLE, &wanted) &&
           (wanted & FAST_STATE_BIT);
}

void frontend_say(const char *text, bool on_screen)
{
    static char line[1024];
    struct retro_message message = {line, MESSAGE_FRAMES};

    snprintf(line, sizeof(line), "heapd: %s", text);
    /* RetroArch drops a core's log unless it is verbose, so that would reach nobody. */
    fprintf(stderr, "%s\n", line);
    if (on_screen)
        frontend_ask(RETRO_ENVIRONMENT_SET_MESSAGE, &message);
}

static bool frontend_can_repeat(void)
{
    static bool asked, can;

    if (!asked)
        frontend_ask(RETRO_ENVIRONMENT_GET_CAN_DUPE, &can);
    asked = true;
    return can;
}

void frontend_forget_picture(void)
{
    free(picture.pixels);
    picture = (struct picture){0};
}

void frontend_show_picture(const void *pixels, unsigned width, unsigned height, size_t pitch)
{
    if (pixels) {
        bool must_copy = pixels != RETRO_HW_FRAME_BUFFER_VALID && !frontend_can_repeat();

        frontend_forget_picture();
        picture = (struct picture){width, height, pitch, must_copy ? malloc(height * pitch) : NULL};
        if (picture.pixels)
            memcpy(picture.pixels, pixels, height * pitch);
    }
    if (frontend.video_refresh)
        frontend.video_refresh(pixels, width, height, pitch);
}

void frontend_repeat_picture(void)
{
    if (frontend.video_refresh && (picture.pixels || frontend_can_repeat()))
        frontend.video_refresh(picture.pixels, picture.width, picture.height, picture.pitch);
}

void frontend_pass_silent_frame(void)
{
    static const int16_t silence[2 * SILENCE_SAMPLES];
    const struct retro_system_timing *timing = &frontend.timing;
    size_t left = timing->fps >= 1 ? (size_t)(timing->sample_rate / timing->fps) : 0;

    if (frontend.input_poll)
        frontend.input_poll();
    for (; frontend.audio_sample_batch && left > 0; left = room_under(left, SILENCE_SAMPLES))
        frontend.audio_sample_batch(silence, min_u64(left, SILENCE_SAMPLES));
}
