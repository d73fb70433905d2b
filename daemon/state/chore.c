#include "daemon/state/chore.h"

#include "daemon/state/state.h"

#include <uv.h>

/* Most chores are short. So new ones go first, and do not wait behind those that have proved long.
 */
static TAILQ_HEAD(chore_list, chore) new_chores = TAILQ_HEAD_INITIALIZER(new_chores),
                                     long_chores = TAILQ_HEAD_INITIALIZER(long_chores);
static uv_idle_t idle;

static void chores_work(struct chore_list *list)
{
    struct chore *chore;

    slice_begin();
    while ((chore = TAILQ_FIRST(list))) {
        chore_fn *step = chore->step;

        chore_cancel(chore);
        if (!step(chore)) {
            chore_cancel(chore);
            *chore = (struct chore){.step = step, .list = &long_chores};
            TAILQ_INSERT_TAIL(&long_chores, chore, link);
        }
        state_commit();
        if (slice_is_over())
            break;
    }
}

static void on_idle(uv_idle_t *handle)
{
    chores_begin_new();
    chores_work(&long_chores);
    if (TAILQ_EMPTY(&new_chores) && TAILQ_EMPTY(&long_chores))
        uv_idle_stop(handle);
}

void chores_init(void)
{
    uv_idle_init(uv_default_loop(), &idle);
}

void chore_queue(struct chore *chore, chore_fn *step)
{
    if (!chore->step) {
        chore->list = &new_chores;
        TAILQ_INSERT_TAIL(&new_chores, chore, link);
    }
    chore->step = step;
    uv_idle_start(&idle, on_idle);
}

void chore_cancel(struct chore *chore)
{
    if (chore->step)
        TAILQ_REMOVE(chore->list, chore, link);
    chore->step = NULL;
}

void chores_begin_new(void)
{
    if (!TAILQ_EMPTY(&new_chores))
        chores_work(&new_chores);
}
