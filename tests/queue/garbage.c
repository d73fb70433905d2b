/* A writer fills a queue's pages with garbage. That may break the queue, and nothing else. */
#include "proto/queue_page.h"
#include "tests/queue/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

#include <sys/mman.h>

enum {
    CAPACITY = 8,
    ROUNDS = 120,
    BYSTANDERS = 3,
};

TEST_FIXTURE(queue_fixture_setup, fixture_teardown)

static struct rng rng;
/* Blocks of the same heap that are not messages. */
static heapd_ref bystanders[BYSTANDERS];

static struct queue_page *page_map(void)
{
    struct wire wire;

    wire_init(&wire, test_daemon_connect(server), NULL);
    wire_hello(&wire, 0);

    Heapd__OpenQueue open = {.heap = wire_open(&wire, HEAP, 0), .name = bytes_of(QUEUE)};
    Heapd__Queue map = {.heap = open.heap,
                        .queue = wire_must(&wire, BODY(OPEN_QUEUE), &open)->opened_queue->queue};
    wire_must(&wire, BODY(MAP_QUEUE), &map);

    void *page = mmap(NULL, queue_page_size(CAPACITY), PROT_READ | PROT_WRITE, MAP_SHARED,
                      wire.descriptor, 0);
    REQUIRE(page != MAP_FAILED);
    wire_deinit(&wire);
    return page;
}

/* Random bits alone would seldom look like a position or a ref. */
static uint64_t garbage_for(uint64_t old)
{
    switch (rng_below(&rng, 6)) {
    case 0:
        return bystanders[rng_below(&rng, BYSTANDERS)];
    case 1:
        return old + rng_below(&rng, 1200) - 600;
    case 2:
        return old ^ UINT64_C(1) << rng_below(&rng, 64);
    case 3:
        return rng_below(&rng, 4) - 2;
    default:
        return rng_next(&rng);
    }
}

static void scribble(struct queue_page *page, uint64_t position)
{
    struct ring ring;

    ring_init(&ring, page, CAPACITY, false);

    const struct {
        void *start;
        size_t size;
    } targets[] = {{page, offsetof(struct queue_page, roster[4])},
                   {page->places, 3 * sizeof(*page->places)},
                   {page->seats, 3 * sizeof(*page->seats)},
                   {page->aside, 2 * sizeof(*page->aside)},
                   {ring_cell(&ring, position), sizeof(struct queue_cell)},
                   {page, queue_page_size(CAPACITY)}};
    size_t chosen = rng_below(&rng, COUNT_OF(targets));
    uint64_t *words = targets[chosen].start;
    size_t count = targets[chosen].size / sizeof(*words);

    for (uint64_t left = rng_between(&rng, 1, count); left > 0; left--) {
        uint64_t *word = &words[rng_below(&rng, count)];

        *word = garbage_for(*word);
    }
}

/* Any call may fail, but each returns, and a message can always be read. */
static void use(heapd_queue *queue, heapd_subscriber *subscriber, size_t size)
{
    void *block = must_malloc(heap, size);
    const void *message = NULL;

    if (heapd_send(queue, block, 0) != 0)
        heapd_free(heap, block);
    if (heapd_receive(subscriber, 0, &message, &size) == 0 && size > 0)
        (void)((const volatile char *)message)[size - 1];
    if (rng_below(&rng, 2))
        heapd_ack(subscriber);
}

static void queue_abuse(uint32_t when_full, bool restart)
{
    struct peer peer = peer_open(HEAP, 0);
    heapd_queue *queue = queue_with(heap, CAPACITY, when_full);
    heapd_subscriber *subscriber = must_subscribe(queue, "named");
    struct queue_page *page = page_map();

    send_numbers(peer.heap, queue_with(peer.heap, 0, 0), 1, 2);
    for (int step = 0; step < 8; step++) {
        scribble(page, queue_info()->sent - 1);
        use(queue, subscriber, rng_below(&rng, 4) ? MESSAGE_SIZE : KIB(100));
        heapd_subscriber_close(must_subscribe(queue, NULL));
        summary_of(heap);
    }
    peer_end(peer);
    if (restart)
        server_crash();
    OK(heapd_queue_remove(heap, QUEUE));
    heapd_queue_close(queue);
    munmap(page, queue_page_size(CAPACITY));
}

TEST(garbage_harms_no_other_block_or_heap_and_can_be_swept_away)
{
    heapd_heap *other = must_open(client, "other", 0);
    void *witness = pattern_new(other, KIB(64), 7);
    heapd_heap *keeper = peer_open(HEAP, 0).heap;

    rng = rng_seed(0);
    for (uint64_t i = 0; i < BYSTANDERS; i++)
        bystanders[i] = heapd_share(keeper, pattern_new(keeper, (size_t)MESSAGE_SIZE << 6 * i, i));
    for (int round = 0; round < ROUNDS; round++)
        queue_abuse(round % 2 ? HEAPD_QUEUE_DROP : HEAPD_QUEUE_WAIT, round % 39 == 0);

    pattern_expect(witness, KIB(64), 7);
    OK(heapd_validate(other));
    for (uint64_t i = 0; i < BYSTANDERS; i++) {
        void *block = NULL;
        size_t size = 0;

        OK(heapd_hold(keeper, bystanders[i], &block, &size));
        pattern_expect(block, size, i);
    }
    peer_end((struct peer){client, heap});
    heap = keeper;
    OK(heapd_sweep(heap, 0, NULL, NULL));
    ck_assert_uint_eq(summary_of(heap).live_blocks, BYSTANDERS);
}
