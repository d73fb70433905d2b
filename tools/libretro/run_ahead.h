/* Tells the frames that run-ahead throws away from the real ones.
 *
 * To hide input lag, a frontend runs a real frame, saves a fast state, runs some frames ahead to
 * show the last of them, and loads the state again. Tools must not see the frames in between, nor
 * write to them. Other features also save fast states, but then play on. A frontend that did not
 * return to its previous fast state is therefore not expected to return to its next.
 */
#pragma once

#include <stdbool.h>

/* RetroArch runs at most 12 frames ahead. */
enum {
    RUN_AHEAD_MOST_FRAMES = 16
};

struct run_ahead {
    bool unreturned;      /* a fast state was saved, and no state has been loaded since */
    unsigned frames_left; /* that may still be thrown away; 0 while the game is the real one */
};

static inline void run_ahead_note_fast_save(struct run_ahead *ahead)
{
    ahead->frames_left = ahead->unreturned ? 0 : RUN_AHEAD_MOST_FRAMES;
    ahead->unreturned = true;
}

static inline void run_ahead_note_load(struct run_ahead *ahead)
{
    *ahead = (struct run_ahead){0};
}

/* Counts a frame that is about to run. Returns whether it will be thrown away. */
static inline bool run_ahead_note_frame(struct run_ahead *ahead)
{
    return ahead->frames_left > 0 && --ahead->frames_left > 0;
}
