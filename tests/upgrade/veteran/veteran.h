/* The veteran is a program that was built against the released header. It gives the daemon every
 * kind of state, keeps working while the daemon is replaced, and then checks all of it.
 *
 * It goes through each phase when it reads that phase's byte, and echoes the byte when it is done.
 */
#pragma once

enum phase {
    PHASE_FILL = 'f',
    PHASE_GAP = 'g', /* there is no daemon */
    PHASE_CHECK = 'c',
    PHASE_CLEAR = 'x', /* it removes all that it made, and exits */
};

/* What it leaves for programs on the new library to find. */
#define VETERAN_HEAP "shelf"
#define VETERAN_NAME "latest"
#define VETERAN_SPACE "old3ds"

enum {
    VETERAN_NAME_SIZE = 5000,
    VETERAN_NAME_TAG = 77,
    VETERAN_GUEST_ADDRESS = 0x08100000,
    VETERAN_SAVED_WORD = 0x5a7ed, /* at that address in its checkpoint */
    VETERAN_LIVE_WORD = 0x11fe,   /* and in the space itself */
};

/* The parts of the program. */
void heaps_fill(void);
void heaps_use_in_gap(void);
void heaps_check(void);
void heaps_clear(void);

void spaces_fill(const char *checkpoint_path);
void spaces_check(void);
void spaces_clear(void);

void jobs_fill(void);
void jobs_check(void);

void workers_start(void);
/* Waits until each has done some more work, and stops it. */
void workers_finish(void);
