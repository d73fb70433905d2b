#include "daemon/state/effort.h"

#include "daemon/base/slice.h"
#include "daemon/state/state.h"

static uint64_t efforts_begun, current_start;
static bool is_paused;

void effort_continue(uint64_t *start)
{
    if (!*start)
        *start = ++efforts_begun;
    current_start = *start;
    is_paused = false;
}

void effort_begin(uint64_t *start)
{
    slice_begin();
    effort_continue(start);
}

bool effort_end(uint64_t *start)
{
    if (!is_paused)
        *start = 0;
    return !is_paused;
}

bool effort_must_pause(void)
{
    is_paused = is_paused || slice_is_over() || state_journal_is_filling();
    return is_paused;
}

bool effort_pause(void)
{
    is_paused = true;
    return false;
}

bool effort_is_paused(void)
{
    return is_paused;
}

uint64_t effort_stamp(void)
{
    return efforts_begun;
}

bool effort_has_covered(uint64_t stamp)
{
    return stamp >= current_start;
}
