/* Heaps of each kind, with blocks in each state. */
#include <unistd.h>

#include "tests/support/fixture.h"
#include "tests/upgrade/veteran/veteran.h"

enum {
    READERS_QUOTA = 3 << 20,
    SMALL = 100,
    ORPHANS = 3,
    HOLDS = 3,
    LONG_WAIT_MS = 60000,
};

/* From the smallest slot of a lease to a block that only a request gives. */
static const size_t sizes[] = {PATTERN_MIN, SMALL, 1000, 5000, 40000, 300000, 20 << 20};

static heapd_client *writer, *reader;
static heapd_heap *shelf, *view, *debug, *temporary, *destroyed;
static heapd_watch *watch;
static uint32_t writers_id;

/* Of each size, with its index as its tag. */
static void *private_blocks[COUNT_OF(sizes)];
static heapd_ref shared_refs[COUNT_OF(sizes)];

static heapd_ref held, freed_but_held, queued, orphans[ORPHANS], shared_in_gap;
static void *freed_but_held_bytes, *freed_in_gap, *guarded, *in_temporary, *in_destroyed;

static heapd_ref shared_new(heapd_heap *heap, size_t size, uint64_t tag)
{
    heapd_ref ref = heapd_share(heap, pattern_new(heap, size, tag));

    OK(RESULT_OF(ref));
    return ref;
}

static void shared_expect(heapd_heap *heap, heapd_ref ref, size_t size, uint64_t tag)
{
    void *block;
    size_t found_size;

    OK(heapd_hold(heap, ref, &block, &found_size));
    REQUIRE(found_size == size);
    pattern_expect(block, size, tag);
    OK(heapd_release(heap, ref));
}

static void orphans_leave(void)
{
    heapd_client *creator = client_new();
    heapd_heap *heap = must_open(creator, "orphanage", 0);

    for (size_t i = 0; i < ORPHANS; i++)
        orphans[i] = shared_new(heap, SMALL, i);
    heapd_disconnect(creator);
}

static void other_heaps_fill(void)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = MIB(8), .mode = 0604};
    heapd_heap *persistent;

    OK(heapd_open(writer, "persistent", HEAPD_CREATE | HEAPD_PERSISTENT, &options, &persistent));
    heapd_close(persistent);
    debug = must_open(writer, "debug", HEAPD_DEBUG);
    guarded = pattern_new(debug, SMALL, 1);
    temporary = must_open(writer, "temporary", HEAPD_TEMPORARY);
    in_temporary = pattern_new(temporary, SMALL, 2);
    OK(RESULT_OF(heapd_share(temporary, in_temporary)));
    destroyed = must_open(writer, "destroyed", 0);
    in_destroyed = pattern_new(destroyed, SMALL, 3);
    OK(heapd_destroy(writer, "destroyed"));
    orphans_leave();
}

void heaps_fill(void)
{
    writer = client_new();
    reader = client_with_quota(READERS_QUOTA);
    writers_id = status_of(writer).client_id;
    shelf = must_open(writer, VETERAN_HEAP, 0);
    view = must_open(reader, VETERAN_HEAP, HEAPD_READ_ONLY);
    OK(heapd_chmod(writer, VETERAN_HEAP, 0640));

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        private_blocks[i] = pattern_new(shelf, sizes[i], i);
        shared_refs[i] = shared_new(shelf, sizes[i], i);
    }
    held = shared_new(shelf, SMALL, 1);
    for (int i = 0; i < HOLDS; i++)
        OK(heapd_hold(view, held, NULL, NULL));

    OK(RESULT_OF(heapd_publish(shelf, VETERAN_NAME, pattern_new(shelf, SMALL, 2))));
    OK(heapd_lookup(view, VETERAN_NAME, &freed_but_held, &freed_but_held_bytes, NULL));
    OK(RESULT_OF(heapd_publish(shelf, VETERAN_NAME,
                               pattern_new(shelf, VETERAN_NAME_SIZE, VETERAN_NAME_TAG))));
    OK(heapd_watch_names(view, "news", &watch));

    queued = heapd_share(shelf, heapd_aligned_alloc(shelf, 4096, SMALL));
    freed_in_gap = must_malloc(shelf, SMALL);
    other_heaps_fill();
}

/* A lease needs no daemon. The next one finds what was done here only in the lease's pages. */
void heaps_use_in_gap(void)
{
    OK(heapd_free(shelf, freed_in_gap));
    shared_in_gap = shared_new(shelf, SMALL, 4);
    OK(heapd_free_ref(shelf, queued));
}

static heapd_heap_info heap_info(const char *name)
{
    const heapd_listing *listing = listing_of(writer);

    for (size_t i = 0; i < listing->heap_count; i++)
        if (strcmp(listing->heaps[i].name, name) == 0)
            return listing->heaps[i];
    return (heapd_heap_info){0};
}

static void blocks_check(void)
{
    OK(heapd_sync(writer));
    EXPECT(heapd_hold(view, queued, NULL, NULL), HEAPD_E_STALE);
    shared_expect(view, shared_in_gap, SMALL, 4);
    OK(heapd_free_ref(shelf, shared_in_gap));

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        /* If the new daemon had forgotten a block, this one would take its place. */
        OK(heapd_free(shelf, pattern_new(shelf, sizes[i], UINT64_MAX)));
        REQUIRE(heapd_block_size(shelf, private_blocks[i]) == sizes[i]);
        pattern_expect(private_blocks[i], sizes[i], i);
        shared_expect(shelf, shared_refs[i], sizes[i], i);
        OK(heapd_ref_free(shelf, shared_refs[i]));

        void *grown = heapd_realloc(shelf, private_blocks[i], sizes[i] + SMALL);
        OK(RESULT_OF(grown));
        pattern_expect(grown, sizes[i], i);
        OK(heapd_free(shelf, grown));
        REQUIRE(heapd_free(shelf, grown) != 0);
    }
}

static void holds_check(void)
{
    REQUIRE(status_of(reader).quota == READERS_QUOTA);
    pattern_expect(freed_but_held_bytes, SMALL, 2);
    EXPECT(heapd_hold(shelf, freed_but_held, NULL, NULL), HEAPD_E_STALE);
    OK(heapd_release(view, freed_but_held));
    for (int i = 0; i < HOLDS; i++)
        OK(heapd_release(view, held));
    EXPECT(heapd_release(view, held), HEAPD_E_NOT_HELD);
    OK(heapd_ref_free(shelf, held));
    REQUIRE(status_of(reader).charged == 0);
}

static void watch_check(void)
{
    OK(heapd_watch_wait(watch, LONG_WAIT_MS)); /* for the restart */
    OK(RESULT_OF(heapd_publish(shelf, "news", must_malloc(shelf, SMALL))));
    OK(heapd_watch_wait(watch, LONG_WAIT_MS));
    OK(heapd_unpublish(shelf, "news"));
}

static void orphans_check(void)
{
    heapd_heap *heap = must_open(writer, "orphanage", 0);
    uint64_t swept;

    REQUIRE(heap_info("orphanage").usage.orphaned >= ORPHANS * SMALL);
    for (size_t i = 0; i < ORPHANS; i++)
        shared_expect(heap, orphans[i], SMALL, i);
    OK(heapd_sweep(heap, 0, &swept, NULL));
    REQUIRE(swept == ORPHANS);
    heapd_close(heap);
}

static void other_heaps_check(void)
{
    heapd_heap_info persistent = heap_info("persistent");
    unsigned char *guard = (unsigned char *)guarded + SMALL;
    heapd_heap *none;

    REQUIRE(persistent.flags == HEAPD_PERSISTENT && persistent.mode == 0604 &&
            persistent.reserved == MIB(8) && persistent.uid == geteuid());

    pattern_expect(guarded, SMALL, 1);
    *guard ^= 1;
    EXPECT(heapd_validate(debug), HEAPD_E_GUARD);
    *guard ^= 1;
    OK(heapd_free(debug, guarded));

    pattern_expect(in_temporary, SMALL, 2);
    heapd_close(temporary);
    WAIT_UNTIL(heap_info("temporary").reserved == 0);

    EXPECT(heapd_open(reader, "destroyed", 0, NULL, &none), HEAPD_E_NOT_FOUND);
    pattern_expect(in_destroyed, SMALL, 3);
    OK(heapd_free(destroyed, pattern_new(destroyed, 5000, 1)));
    REQUIRE(summary_of(destroyed).live_blocks == 1);
}

void heaps_check(void)
{
    REQUIRE(status_of(writer).client_id == writers_id && heap_info(VETERAN_HEAP).mode == 0640);
    blocks_check();
    holds_check();
    watch_check();
    orphans_check();
    other_heaps_check();
    REQUIRE(summary_of(shelf).live_blocks == 1); /* the name's */
}

void heaps_clear(void)
{
    OK(heapd_unpublish(shelf, VETERAN_NAME));
    OK(heapd_destroy(writer, "persistent"));
    heapd_disconnect(reader);
    heapd_disconnect(writer);
}
