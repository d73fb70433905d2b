/* The queue of chores, and the clock that slices them. */
#include "daemon/chore.h"

#include "daemon/state.h"
#include "proto/spin.h"

#include <uv.h>

enum {
    SLICE_MS = 10
};

static TAILQ_HEAD(, chore) queue = TAILQ_HEAD_INITIALIZER(queue);
static uv_idle_t idle;
static uint64_t slice_end_ms;
static bool has_new;

uint64_t now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE) / 1000000;
}

void slice_begin(void)
{
    slice_end_ms = now_ms() + SLICE_MS;
}

bool slice_is_over(void)
{
    return now_ms() >= slice_end_ms;
}

static void chores_run(uv_idle_t *handle)
{
    struct chore *chore;

    slice_begin();
    while ((chore = TAILQ_FIRST(&queue)) && !slice_is_over()) {
        chore_fn *step = chore->step;

        chore_cancel(chore);
        if (!step(chore))
            chore_queue(chore, step);
        state_commit();
    }
    has_new = false;
    if (!chore)
        uv_idle_stop(handle);
}

void chores_init(void)
{
    uv_idle_init(uv_default_loop(), &idle);
}

void chore_queue(struct chore *chore, chore_fn *step)
{
    if (!chore->step)
        TAILQ_INSERT_TAIL(&queue, chore, link);
    chore->step = step;
    has_new = true;
    uv_idle_start(&idle, chores_run);
}

void chore_cancel(struct chore *chore)
{
    if (chore->step)
        TAILQ_REMOVE(&queue, chore, link);
    chore->step = NULL;
}

void chores_run_new(void)
{
    if (has_new)
        chores_run(&idle);
}
