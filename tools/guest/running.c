/* Commands that act between two of the emulator's frames: pause, step, resume, save and restore. */
#include "tools/guest/guest.h"

#include "tools/cli/interrupt.h"

enum {
    SLOWEST_FRAME_MS = 1000
};

/* Returns whether the space is paused. */
static bool answer_frame(struct call *call, heapd_space *space)
{
    heapd_space_info info;

    if (!call_check(call, heapd_space_get_info(space, &info)))
        return false;
    answer_number(call->answer, "frame", info.frame);
    answer_bool(call->answer, "paused", info.paused);
    return info.paused;
}

static void wait_for_resume(struct call *call, heapd_space *space)
{
    heapd_space_info info;
    heapd_watch *watch;

    if (!call_check(call, heapd_watch_space(space, &watch)))
        return;
    while (!interrupt_seen() && call_check(call, heapd_space_get_info(space, &info)) &&
           info.paused) {
        int error = heapd_watch_wait(watch, GUEST_POLL_MS);

        if (error != HEAPD_E_TIMEOUT && !call_check(call, error))
            break;
    }
    heapd_watch_close(watch);
}

static void pause_command(struct call *call)
{
    int timeout_ms = arg_timeout(call, GUEST_TIMEOUT_MS);
    heapd_space *space = call_space(call, 0);

    if (!space || !call_check(call, heapd_pause(space, timeout_ms)) || !answer_frame(call, space) ||
        call->session->in_script)
        return;
    interrupt_catch();
    if (answer_send(call->answer))
        wait_for_resume(call, space);
}

static void step_command(struct call *call)
{
    uint64_t frames = arg_between(call, "FRAMES", 1, UINT32_MAX, 1);
    int timeout_ms = arg_timeout(call, GUEST_TIMEOUT_MS + frames * SLOWEST_FRAME_MS);
    heapd_space *space = call_space(call, 0);

    if (space && call_check(call, heapd_step(space, (uint32_t)frames, timeout_ms)))
        answer_frame(call, space);
}

static void resume_command(struct call *call)
{
    heapd_space *space = call_space(call, 0);

    if (space)
        call_check(call, heapd_resume(space, true));
}

static void answer_checkpoint(struct answer *answer, const heapd_checkpoint *checkpoint)
{
    heapd_checkpoint_info info;

    heapd_checkpoint_get_info(checkpoint, &info);
    answer_number(answer, "frame", info.frame);
    answer_size(answer, "bytes", info.bytes);
}

static void save_command(struct call *call)
{
    int timeout_ms = arg_timeout(call, GUEST_TIMEOUT_MS);
    heapd_space *space = guest_space(call);
    heapd_checkpoint *checkpoint;

    if (!space || !call_check(call, heapd_checkpoint_save(space, NULL, timeout_ms, &checkpoint)))
        return;
    if (call_check(call, heapd_checkpoint_write_file(checkpoint, arg_text(call, "FILE"))))
        answer_checkpoint(call->answer, checkpoint);
    heapd_checkpoint_free(checkpoint);
}

static void restore_command(struct call *call)
{
    int timeout_ms = arg_timeout(call, GUEST_TIMEOUT_MS);
    heapd_space *space = call_space(call, 0);
    heapd_checkpoint *checkpoint;

    if (!space ||
        !call_check(call, heapd_checkpoint_read_file(arg_text(call, "FILE"), &checkpoint)))
        return;
    if (call_check(call, heapd_checkpoint_restore(space, checkpoint, timeout_ms)))
        answer_checkpoint(call->answer, checkpoint);
    heapd_checkpoint_free(checkpoint);
}

static const struct command commands[] = {
    {.name = "guest pause",
     .arguments = "SPACE [--timeout TIME]",
     .summary = "Hold the emulator between two frames",
     .details = "A pause ends with its tool, so this runs until it is stopped or until 'guest\n"
                "resume'. In a batch it answers at once, and the pause ends with the batch.",
     .example = "guest pause game",
     .perform = pause_command},
    {.name = "guest step",
     .arguments = "SPACE [FRAMES] [--timeout TIME]",
     .summary = "Let a paused emulator run one frame, or several",
     .example = "guest step game 10",
     .perform = step_command},
    {.name = "guest resume",
     .arguments = "SPACE",
     .summary = "End every tool's pause",
     .example = "guest resume game",
     .perform = resume_command},
    {.name = "guest save",
     .arguments = "SPACE FILE [--timeout TIME]",
     .summary = "Write a checkpoint: the map, the memory and the emulator's state",
     .example = "guest save game before.save",
     .perform = save_command},
    {.name = "guest restore",
     .arguments = "SPACE FILE [--timeout TIME]",
     .summary = "Go back to a checkpoint, between two frames",
     .example = "guest restore game before.save",
     .perform = restore_command},
};
COMMANDS_REGISTER(TOPIC_EMULATORS, commands)
