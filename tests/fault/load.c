/* The load's workers. Each runs its threads for a spell, and then audits what the daemon says that
 * it has. Now and then it closes the heap, or its connection, and leaves its blocks behind. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fault/load_thread.h"
#include "tests/support/process.h"

enum {
    THREADS = 2,
    QUOTA = 2 << 20,
    SPELL_STEPS = 400
};

static void *thread_run(void *context)
{
    struct load_thread *thread = context;

    for (int i = 0; i < SPELL_STEPS; i++) {
        load_step(thread);
        thread->worker->steps++;
    }
    return NULL;
}

static void threads_run(struct load_thread *threads)
{
    pthread_t ids[THREADS];

    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&ids[i], NULL, thread_run, &threads[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_join(ids[i], NULL) == 0);
}

static uint64_t unshared_blocks_of(heapd_heap *heap, uint32_t client_id)
{
    struct layout layout = layout_of(heap);
    uint64_t count = 0;

    for (uint64_t i = 0; i < layout.summary.block_count; i++)
        count += layout.blocks[i].owner == client_id && layout.blocks[i].flags == 0 &&
                 layout.blocks[i].state == HEAPD_BLOCK_LIVE;
    free(layout.blocks);
    return count;
}

static uint64_t bytes_held_by(heapd_client *client, uint32_t client_id)
{
    heapd_listing *listing;
    uint64_t held = 0;

    OK(heapd_list(client, &listing));
    for (size_t i = 0; i < listing->client_count; i++)
        held += listing->clients[i].id == client_id ? listing->clients[i].usage.held : 0;
    free(listing);
    return held;
}

static void worker_audit(struct load_thread *threads)
{
    heapd_client *client = threads->client;
    heapd_heap *heap = threads->heap;
    uint32_t id = status_of(client).client_id;
    uint64_t count = 0;
    uint64_t guest_bytes = 0;

    OK(heapd_sync(client));
    for (int i = 0; i < THREADS; i++)
        guest_bytes += threads[i].guest.used;
    for (int i = 0; i < THREADS * THREAD_BLOCKS; i++) {
        const struct owned *owned = &threads[i / THREAD_BLOCKS].blocks[i % THREAD_BLOCKS];

        if (!owned->block)
            continue;
        pattern_expect(owned->block, owned->size, owned->tag);
        REQUIRE(heapd_block_size(heap, owned->block) == owned->size);
        count++;
    }
    /* What it left behind at a close goes by a chore, and others free what it has shared. */
    WAIT_UNTIL(unshared_blocks_of(heap, id) == count);
    WAIT_UNTIL(status_of(client).charged == bytes_owned_in(heap, id) + guest_bytes);
    REQUIRE(status_of(client).charged <= QUOTA && bytes_held_by(client, id) == 0);
    threads->load->audits++;
}

static void worker_use_heap(struct load_thread common)
{
    struct load_thread threads[THREADS];

    common.heap = must_open(common.client, "load", 0);
    for (int i = 0; i < THREADS; i++) {
        threads[i] = common;
        threads[i].rng.state = rng_next(&common.rng);
    }
    do {
        threads_run(threads);
        worker_audit(threads);
    } while (!common.load->stop && rng_below(&common.rng, 4));
    if (rng_below(&common.rng, 2))
        heapd_close(common.heap);
}

static _Noreturn void worker_run(struct load *load, struct load_worker *worker, struct rng rng)
{
    while (!load->stop) {
        struct load_thread common = {
            .load = load, .worker = worker, .client = client_with_quota(QUOTA)};

        common.rng.state = rng_next(&rng);
        worker_use_heap(common);
        heapd_disconnect(common.client);
    }
    _exit(EXIT_SUCCESS);
}

struct load *load_new(void)
{
    struct load *load =
        mmap(NULL, sizeof(*load), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    REQUIRE(load != MAP_FAILED);
    load->heap = must_open(observer, "load", 0);
    for (int i = 0; i < LOAD_NAMES; i++)
        OK(RESULT_OF(heapd_publish(load->heap, load_names[i], pattern_new(load->heap, 100, 1))));
    return load;
}

void load_spawn(struct load *load, unsigned worker, uint64_t stream)
{
    pid_t pid = process_fork();

    if (pid == 0)
        worker_run(load, &load->workers[worker], (struct rng){stream});
    load->workers[worker].pid = pid;
}

static uint64_t worker_steps(const struct load_worker *worker)
{
    if (waitpid(worker->pid, NULL, WNOHANG) != 0)
        test_fail("a worker has ended");
    return worker->steps;
}

void load_expect_progress(struct load *load, unsigned worker, uint64_t steps)
{
    uint64_t goal = load->workers[worker].steps + steps;

    WAIT_UNTIL(worker_steps(&load->workers[worker]) >= goal);
}

static void block_expect_whole(heapd_heap *heap, heapd_ref ref)
{
    const void *block = heapd_resolve(heap, ref);
    heapd_block found;

    OK(heapd_ref_query(heap, ref, &found));
    pattern_expect(block, found.requested, pattern_tag(block));
}

uint64_t load_finish(struct load *load)
{
    uint64_t left = 0;

    load->stop = true;
    for (int i = 0; i < LOAD_WORKERS; i++)
        REQUIRE(!load->workers[i].pid || process_wait(load->workers[i].pid) == EXIT_SUCCESS);
    for (int i = 0; i < LOAD_MAILBOXES; i++) {
        if (!load->mailboxes[i])
            continue;
        block_expect_whole(load->heap, load->mailboxes[i]);
        OK(heapd_ref_free(load->heap, load->mailboxes[i]));
    }
    for (int i = 0; i < LOAD_NAMES; i++)
        OK(heapd_unpublish(load->heap, load_names[i]));
    while (live_blocks_in(load->heap) > 0) {
        uint64_t swept = 0;

        OK(heapd_sweep(load->heap, 0, &swept, NULL));
        left += swept;
    }
    heapd_close(load->heap);
    return left;
}
