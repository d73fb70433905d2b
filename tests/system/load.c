/* load HEAP CLIENTS: churns blocks and checks every byte, printing a line after each round. On
 * SIGTERM it checks that the heap holds exactly its blocks, and exits with 0. */
#include <signal.h>
#include <stdio.h>

#include "tests/support/fixture.h"

enum {
    SLOTS = 2048,
    STEPS_IN_ROUND = 200,
    MAX_SIZE = 4096
};

/* Slots with a ref are allocated by request, and the others from a lease. */
static struct slot {
    heapd_heap *heap;
    unsigned char *bytes;
    heapd_ref ref;
    size_t size;
    unsigned char fill;
} slots[SLOTS];

static volatile sig_atomic_t stopping;

static void stop(int signal)
{
    stopping = signal;
}

static void slot_fill(struct slot *slot, struct rng *rng)
{
    heapd_block block = {0};

    slot->size = rng_between(rng, 1, MAX_SIZE);
    slot->fill = (unsigned char)rng_next(rng);
    if (rng_below(rng, 4) == 0)
        OK(heapd_ref_alloc(slot->heap, slot->size, 0, false, &block));
    slot->ref = block.ref;
    slot->bytes =
        slot->ref ? heapd_resolve(slot->heap, slot->ref) : heapd_malloc(slot->heap, slot->size);
    OK(RESULT_OF(slot->bytes));
    memset(slot->bytes, slot->fill, slot->size);
}

static void slot_empty(const struct slot *slot)
{
    for (size_t i = 0; i < slot->size; i++)
        REQUIRE(slot->bytes[i] == slot->fill);
    if (slot->ref)
        OK(heapd_ref_free(slot->heap, slot->ref));
    else
        OK(heapd_free(slot->heap, slot->bytes));
}

int main(int argc, char **argv)
{
    size_t clients = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    struct rng rng = rng_seed(clients);

    REQUIRE(clients > 0 && signal(SIGTERM, stop) != SIG_ERR);
    for (size_t i = 0; i < SLOTS; i++) {
        struct slot *slot = &slots[i];

        slot->heap = i < clients ? must_open(client_new(), argv[1], 0) : slots[i % clients].heap;
        /* So that every client has a lease. */
        OK(heapd_free(slot->heap, must_malloc(slot->heap, 1)));
        slot_fill(slot, &rng);
    }
    while (!stopping) {
        for (int i = 0; i < STEPS_IN_ROUND; i++) {
            struct slot *slot = &slots[rng_below(&rng, SLOTS)];

            slot_empty(slot);
            slot_fill(slot, &rng);
        }
        puts("round");
        fflush(stdout);
    }
    REQUIRE(summary_of(slots[0].heap).live_blocks == SLOTS);
    for (size_t i = 0; i < SLOTS; i++)
        slot_empty(&slots[i]);
    REQUIRE(summary_of(slots[0].heap).live_blocks == 0);
    return EXIT_SUCCESS;
}
