/* A client overwrites every page that it can write, while it goes on making requests. A checked
 * load runs in another heap, and a bystander has blocks in the same one. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/fault/load.h"
#include "tests/fault/scribbler.h"
#include "tests/support/suite.h"

enum {
    SCRIBBLERS = 40,
    DICE_BYTES = 4096,
    BYSTANDER_BLOCKS = 20
};

static struct scribbler scribbler;

static void scribbler_run(struct rng *rng)
{
    uint8_t bytes[DICE_BYTES];
    struct dice dice = {bytes, sizeof(bytes)};

    rng_fill(rng, bytes, sizeof(bytes));
    while (dice.left > 0)
        scribbler_step(&scribbler, &dice);
}

/* With noise, or with one byte, which makes every word and every queued ref the same. */
static void pages_overwrite(struct rng *rng, void *pages, size_t size)
{
    if (rng_below(rng, 2))
        rng_fill(rng, pages, size);
    else
        memset(pages, (int)rng_below(rng, 256), size);
}

static void scribbler_overwrite_all(struct rng *rng)
{
    size_t size;
    void *contents = wire_map(&scribbler.wires[0], BODY(MAP_HEAP), scribbler.heaps[0], &size);

    pages_overwrite(rng, contents, size);
    munmap(contents, size);
    pages_overwrite(rng, scribbler.page, scribbler.page_size);
    /* The daemon skips a queue that is impossibly long, so it gets a full one to serve too. */
    wire_ask(&scribbler.wires[0], BODY(VALIDATE), scribbler.heaps[0]);
    scribbler.page->queue_tail += LEASE_QUEUE;
}

static _Atomic bool racing;

/* Changes the words between any two of the daemon's reads. It has a mapping of its own. */
static void *words_race(void *page)
{
    _Atomic uint64_t *words = ((struct lease_page *)page)->words;
    struct rng rng = {(uintptr_t)page};

    while (racing) {
        for (int i = 0; i < 100000; i++)
            words[rng_below(&rng, 4096)] ^= rng_below(&rng, 64);
        sleep_us(100);
    }
    return NULL;
}

static void scribbler_run_racing(struct rng *rng)
{
    pthread_t thread;
    size_t size;
    void *page = wire_map(&scribbler.wires[0], BODY(MAP_LEASE), scribbler.heaps[0], &size);

    racing = true;
    REQUIRE(pthread_create(&thread, NULL, words_race, page) == 0);
    scribbler_run(rng);
    racing = false;
    REQUIRE(pthread_join(thread, NULL) == 0);
    munmap(page, size);
}

/* What is parked comes and goes, so it is taken back first. */
static uint64_t charge_of(heapd_client *client, heapd_heap *heap)
{
    OK(heapd_trim(heap));
    return status_of(client).charged;
}

/* All that the scribblers shared or published goes, and only the bystander's blocks stay. */
static bool leftovers_remove(heapd_heap *heap)
{
    heapd_unpublish(heap, "n");
    OK(heapd_sweep(heap, 0, NULL, NULL));
    return live_blocks_in(heap) == BYSTANDER_BLOCKS;
}

TEST(a_client_that_overwrites_all_it_can_harms_no_other_heap_or_account)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = SCRIBBLED_RESERVE};
    struct rng rng = rng_seed(0);
    void *blocks[BYSTANDER_BLOCKS];
    heapd_heap *heap;

    service_open((struct test_daemon_options){.config = LOAD_CONFIG});
    struct load *load = load_new();
    load_spawn(load, 0, rng_next(&rng));
    heapd_client *bystander = client_new();
    OK(heapd_open(bystander, SCRIBBLED_HEAP, HEAPD_CREATE, &options, &heap));
    for (size_t i = 0; i < BYSTANDER_BLOCKS; i++)
        blocks[i] = heapd_aligned_alloc(heap, i % 2 ? 16 : 1 << 17, 8 + i * i * 100);
    uint64_t charge = charge_of(bystander, heap);

    for (int i = 0; i < ROUNDS(SCRIBBLERS); i++) {
        wire_init(&scribbler.wires[0], test_daemon_connect(server), NULL);
        wire_init(&scribbler.wires[1], test_daemon_connect(server), NULL);
        scribbler_start(&scribbler);
        scribbler_run_racing(&rng);
        scribbler_overwrite_all(&rng);
        scribbler_run(&rng);
        /* Whoever reads the lease last, its client's end or the next daemon, finds garbage too. */
        scribbler_overwrite_all(&rng);
        if (i % 2)
            server_crash();
        scribbler_end(&scribbler);

        WAIT_UNTIL(leftovers_remove(heap));
        ck_assert_uint_eq(charge_of(bystander, heap), charge);
    }
    for (size_t i = 0; i < BYSTANDER_BLOCKS; i++)
        ck_assert_uint_eq(heapd_block_size(heap, blocks[i]), 8 + i * i * 100);
    heapd_disconnect(bystander);
    ck_assert_uint_eq(load_finish(load), 0);
    service_expect_empty();
    service_close();
}
END_TEST
