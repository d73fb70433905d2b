/* Waiting for a message or for room: first by polling, and then asleep on a bell. */
#include "client/queue/queue.h"

enum {
    LOOKS_PER_YIELD = 64,
    /* Nobody rings the bell when the daemon goes for good, so a sleeper looks this often. */
    PROBE_MS = 1000,
};

void turn_init(struct turn *turn, const heapd_client *client)
{
    *turn = (struct turn){PTHREAD_MUTEX_INITIALIZER, {.window_ns = client->spin.window_ns}};
}

static bool turn_poll(struct turn *turn, bool (*is_ready)(const void *context), const void *context)
{
    if (!spin_begin(&turn->spin))
        return false;
    do {
        for (int looks = 0; looks < LOOKS_PER_YIELD; looks++)
            if (is_ready(context))
                return true;
    } while (spin_continue(&turn->spin));
    return false;
}

int turn_wait(struct turn *turn, heapd_client *client, struct queue_bell *bell,
              bool (*is_ready)(const void *context), const void *context, uint64_t deadline)
{
    uint64_t now = clock_now();

    if (now >= deadline)
        return HEAPD_E_TIMEOUT;
    if (turn_poll(turn, is_ready, context))
        return 0;

    uint32_t ticket = bell_arm(bell);
    if (is_ready(context))
        return 0;

    KEEP_ERRNO;
    pthread_mutex_unlock(&turn->lock);
    pthread_testcancel(); /* a long wait is a cancellation point, as those of libc are */
    if (!bell_sleep(bell, ticket, min_u64(deadline, now + PROBE_MS * NS_PER_MS)))
        client_probe(client);
    pthread_mutex_lock(&turn->lock);
    return client_check(client);
}
