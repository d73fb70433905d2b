/* The rewind ring: checkpoints of one space, each saved on the one before, within a byte budget. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "client/checkpoint/checkpoint.h"
#include "client/space/space.h"

struct heapd_rewind {
    heapd_space *space;
    uint64_t budget;
    pthread_mutex_t lock;
    TAILQ_HEAD(checkpoint_list, heapd_checkpoint) checkpoints; /* the oldest first */
    uint64_t overhead;
    /* Read without the lock, which a push holds while it waits for the emulator's frame point. */
    atomic_size_t count;
    _Atomic uint64_t bytes;
};

int heapd_rewind_create(heapd_space *space, uint64_t budget, heapd_rewind **ring)
{
    int error = ring ? space_check(space, SPACE_TO_READ) : fail_missing("the place for the ring");

    if (error)
        return error;
    if (budget == 0)
        return fail(HEAPD_E_INVALID, "a rewind ring needs a budget in bytes");

    heapd_rewind *made = malloc(sizeof *made);

    if (!made)
        return fail(HEAPD_E_SYSTEM, "out of memory for a rewind ring");
    *made = (heapd_rewind){
        .space = space, .budget = budget, .lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};
    TAILQ_INIT(&made->checkpoints);
    *ring = made;
    return 0;
}

static heapd_checkpoint *ring_newest(heapd_rewind *ring)
{
    return TAILQ_LAST(&ring->checkpoints, checkpoint_list);
}

/* All of a ring's checkpoints share one store, and no other checkpoint does. */
static uint64_t ring_bytes(heapd_rewind *ring)
{
    return ring->count > 0 ? ring->overhead + page_store_bytes(ring_newest(ring)->store) : 0;
}

static void ring_drop(heapd_rewind *ring, heapd_checkpoint *checkpoint)
{
    TAILQ_REMOVE(&ring->checkpoints, checkpoint, link);
    ring->count--;
    ring->overhead -= checkpoint_overhead(checkpoint);
    heapd_checkpoint_free(checkpoint);
}

static int ring_push(heapd_rewind *ring, int timeout_ms)
{
    heapd_checkpoint *checkpoint = NULL;
    int error = heapd_checkpoint_save(ring->space, ring_newest(ring), timeout_ms, &checkpoint);

    if (error)
        return error;
    uint64_t alone = checkpoint_overhead(checkpoint) +
                     guest_bytes(checkpoint->memory.page_count + checkpoint->blob.page_count);

    if (alone > ring->budget) {
        heapd_checkpoint_free(checkpoint);
        return fail(HEAPD_E_LIMIT,
                    "one checkpoint takes %" PRIu64 " bytes, and the ring's budget is %" PRIu64
                    "; make a ring with a larger budget",
                    alone, ring->budget);
    }
    TAILQ_INSERT_TAIL(&ring->checkpoints, checkpoint, link);
    ring->count++;
    ring->overhead += checkpoint_overhead(checkpoint);
    while (ring_bytes(ring) > ring->budget)
        ring_drop(ring, TAILQ_FIRST(&ring->checkpoints));
    return 0;
}

static int ring_restore(heapd_rewind *ring, size_t back, int timeout_ms)
{
    heapd_checkpoint *wanted = ring_newest(ring);

    if (back >= ring->count)
        return fail(HEAPD_E_NOT_FOUND, "cannot go back by %zu: the ring has %zu checkpoints", back,
                    (size_t)ring->count);
    while (back-- > 0)
        wanted = TAILQ_PREV(wanted, checkpoint_list, link);

    int error = heapd_checkpoint_restore(ring->space, wanted, timeout_ms);

    while (!error && ring_newest(ring) != wanted)
        ring_drop(ring, ring_newest(ring));
    return error;
}

static int ring_lock(heapd_rewind *ring)
{
    /* In a forked child, a thread of the parent may seem to hold the lock. */
    int error = ring ? space_check(ring->space, SPACE_TO_READ) : fail_missing("the ring");

    if (error || pthread_mutex_lock(&ring->lock) == 0)
        return error;
    return fail(HEAPD_E_BUSY, "a hook cannot use the ring whose push or restore called it");
}

static int ring_unlock(heapd_rewind *ring, int result)
{
    ring->bytes = ring_bytes(ring);
    pthread_mutex_unlock(&ring->lock);
    return result;
}

int heapd_rewind_push(heapd_rewind *ring, int timeout_ms)
{
    int error = ring_lock(ring);

    return error ? error : ring_unlock(ring, ring_push(ring, timeout_ms));
}

int heapd_rewind_restore(heapd_rewind *ring, size_t back, int timeout_ms)
{
    int error = ring_lock(ring);

    return error ? error : ring_unlock(ring, ring_restore(ring, back, timeout_ms));
}

size_t heapd_rewind_count(const heapd_rewind *ring)
{
    return ring ? ring->count : 0;
}

uint64_t heapd_rewind_bytes(const heapd_rewind *ring)
{
    return ring ? ring->bytes : 0;
}

void heapd_rewind_free(heapd_rewind *ring)
{
    if (!ring)
        return;
    while (ring->count > 0)
        ring_drop(ring, ring_newest(ring));
    pthread_mutex_destroy(&ring->lock);
    free(ring);
}
