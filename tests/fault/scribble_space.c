/* A client overwrites what it shares with the daemon for a space, and has the daemon use it. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "guest/saved.h"
#include "proto/space_page.h"
#include "tests/fault/fixture.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

enum {
    SPACES = 40,
    STAGED_PAGES = 256,
    NEIGHBOUR = 3 << 20,
};

static struct wire wire;

/* Makes an ownerless space, freezes it for a restore, and gives the freeze's ticket. */
static uint32_t space_create_frozen(uint32_t heap, uint32_t *space)
{
    Heapd__CreateSpace create = HEAPD__CREATE_SPACE__INIT;
    Heapd__SubmitJob freeze = HEAPD__SUBMIT_JOB__INIT;

    create.heap = heap;
    create.name = (ProtobufCBinaryData){1, (uint8_t *)"s"};
    create.ownerless = true;
    create.text_address = GUEST_TEXT;
    create.text_size = HEAPD_PAGE_SIZE;
    REQUIRE(!wire_call(&wire, BODY(CREATE_SPACE), &create));
    *space = freeze.space = wire.reply.space->space;
    freeze.kind = HEAPD__JOB_KIND__JOB_FREEZE;
    REQUIRE(!wire_call(&wire, BODY(SUBMIT_JOB), &freeze));
    return wire.reply.job->ticket;
}

static const struct space_file *space_map(uint32_t id)
{
    Heapd__Space space = HEAPD__SPACE__INIT;

    space.space = id;
    REQUIRE(!wire_call(&wire, BODY(MAP_SPACE), &space));
    REQUIRE(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, wire.descriptor, 0) == MAP_FAILED);

    void *page = mmap(NULL, sizeof(struct space_file), PROT_READ, MAP_SHARED, wire.descriptor, 0);
    REQUIRE(page != MAP_FAILED);
    return page;
}

/* Page numbers of every magnitude, so that some lie just beyond the space's memory. */
static void exchange_overwrite(struct space_exchange *exchange, struct rng *rng)
{
    rng_fill(rng, exchange, offsetof(struct space_exchange, blob));
    rng_fill(rng, exchange->staged_state, sizeof(exchange->staged_state));
    rng_fill(rng, exchange->staged_pages, STAGED_PAGES * GUEST_PAGE_SIZE);
    for (int i = 0; i < STAGED_PAGES; i++)
        exchange->staged_numbers[i] = (uint32_t)(rng_next(rng) >> rng_between(rng, 32, 50));
}

/* Noise is refused. A true state is taken, and then the daemon copies the pages if we leave. */
static void space_abuse(uint32_t heap, unsigned char *contents, struct rng *rng)
{
    Heapd__Restore restore = HEAPD__RESTORE__INIT;

    restore.ticket = space_create_frozen(heap, &restore.space);
    const struct space_file *page = space_map(restore.space);
    const struct guest *guest = guest_current(&page->guest);
    struct space_exchange *exchange = space_exchange(page, contents + page->extent_offset);

    exchange_overwrite(exchange, rng);
    restore.sequence = page->guest.accepted;
    restore.state_size = (uint32_t)guest_saved_size(guest);
    restore.page_count = STAGED_PAGES;
    REQUIRE(wire_call(&wire, BODY(RESTORE), &restore));
    memcpy(exchange->staged_state, guest, restore.state_size);
    REQUIRE(!wire_call(&wire, BODY(RESTORE), &restore));
    munmap((void *)page, sizeof(*page));
}

TEST(garbage_in_a_spaces_exchange_stays_within_the_space)
{
    struct rng rng = rng_seed(0);

    service_open((struct test_daemon_options){0});
    heapd_heap *heap = must_open(observer, "guests", 0);
    void *before = pattern_new(heap, NEIGHBOUR, 1);

    for (int i = 0; i < ROUNDS(SPACES); i++) {
        size_t size;

        wire_init(&wire, test_daemon_connect(server), NULL);
        wire_hello(&wire, 0);
        uint32_t handle = wire_open(&wire, "guests", 0);
        unsigned char *contents = wire_map(&wire, BODY(MAP_HEAP), handle, &size);
        space_abuse(handle, contents, &rng);
        munmap(contents, size);

        void *after = pattern_new(heap, NEIGHBOUR, 2);
        if (i % 2)
            server_crash();
        wire_deinit(&wire);
        WAIT_UNTIL(listing_of(observer)->client_count == 1);
        OK(heapd_space_destroy(observer, "s"));
        pattern_expect(before, NEIGHBOUR, 1);
        pattern_expect(after, NEIGHBOUR, 2);
        OK(heapd_free(heap, after));
        OK(heapd_trim(heap));
        ck_assert_uint_eq(live_blocks_in(heap), 1);
    }
    heapd_close(heap);
    service_expect_empty();
    service_close();
}
END_TEST
