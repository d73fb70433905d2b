#include "daemon/state/chore.h"

#include "daemon/state/state.h"

#include <uv.h>

static TAILQ_HEAD(, chore) queue = TAILQ_HEAD_INITIALIZER(queue);
static uv_idle_t idle;
static bool has_new;

static void chores_work(uv_idle_t *handle)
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
    uv_idle_start(&idle, chores_work);
}

void chore_cancel(struct chore *chore)
{
    if (chore->step)
        TAILQ_REMOVE(&queue, chore, link);
    chore->step = NULL;
}

void chores_begin_new(void)
{
    if (has_new)
        chores_work(&idle);
}
