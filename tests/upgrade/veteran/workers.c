/* Threads that are in the middle of their work whenever the daemon is replaced. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/guest.h"
#include "tests/upgrade/veteran/veteran.h"

enum {
    SLOTS = 64,
    MAX_SIZE = 3000,
    PAUSE_US = 20, /* leaves the CPU to the daemon */
};

static struct worker {
    pthread_t thread;
    _Atomic uint64_t steps;
} workers[3];

static _Atomic bool stopping;

static bool worker_goes_on(struct worker *worker)
{
    worker->steps++;
    sleep_us(PAUSE_US);
    return !stopping;
}

/* The first worker keeps to its lease, and so works through the gap. The second also makes
 * requests. Each block's tag is its size. */
static void *blocks_churn(void *subject)
{
    bool makes_requests = subject == &workers[1];
    heapd_client *client = client_new();
    heapd_heap *heap = must_open(client, "churn", 0);
    struct rng rng = {makes_requests};
    void *blocks[SLOTS] = {0};

    while (worker_goes_on(subject)) {
        void **block = &blocks[rng_below(&rng, SLOTS)];
        size_t size = rng_between(&rng, PATTERN_MIN, MAX_SIZE);

        if (*block)
            pattern_expect(*block, heapd_block_size(heap, *block), heapd_block_size(heap, *block));
        if (*block && makes_requests)
            OK(heapd_ref_free(heap, heapd_share(heap, *block)));
        else
            OK(heapd_free(heap, *block));
        *block = pattern_new(heap, size, size);
    }
    OK(heapd_validate(heap));
    heapd_disconnect(client);
    return NULL;
}

static void *guest_play(void *subject)
{
    heapd_client *client = client_new();
    heapd_space *space = space_create(client, "running", HEAPD_PROFILE_HLE, 0);

    for (uint32_t frame = 0; worker_goes_on(subject); frame++) {
        uint32_t page = alloc(space, 0, PAGE);

        REQUIRE(load(space, page) == 0 && load(space, DATA) == frame);
        OK(heapd_store32(space, page, 1));
        OK(heapd_store32(space, DATA, frame + 1));
        succeed(control(space, HEAPD_OP_FREE, page, 0, PAGE, 0));
        OK(heapd_frame(space));
    }
    heapd_disconnect(client);
    return NULL;
}

static void workers_await(void)
{
    uint64_t before[COUNT_OF(workers)];

    for (size_t i = 0; i < COUNT_OF(workers); i++)
        before[i] = workers[i].steps;
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        WAIT_UNTIL(workers[i].steps > before[i] + SLOTS);
}

void workers_start(void)
{
    void *(*const works[])(void *) = {blocks_churn, blocks_churn, guest_play};

    for (size_t i = 0; i < COUNT_OF(workers); i++)
        REQUIRE(pthread_create(&workers[i].thread, NULL, works[i], &workers[i]) == 0);
    workers_await();
}

void workers_finish(void)
{
    workers_await();
    stopping = true;
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        REQUIRE(pthread_join(workers[i].thread, NULL) == 0);
}
