/* Publishing, looking up and watching. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <poll.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

static heapd_ref publish_number(heapd_heap *in, const char *name, int number)
{
    int *block = must_malloc(in, sizeof(number));

    *block = number;
    return heapd_publish(in, name, block);
}

TEST(publishing_again_frees_the_old_block_once_its_readers_are_done)
{
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    heapd_ref first = publish_number(heap, "latest", 1);
    heapd_ref ref = 0;
    void *block = NULL;

    ck_assert_int_eq(heapd_lookup(reader.heap, "latest", &ref, &block, NULL), 0);
    ck_assert_uint_eq(ref, first);
    for (int number = 2; number <= 3000; number++)
        REQUIRE(publish_number(heap, "latest", number));
    ck_assert_int_eq(*(int *)block, 1);
    ck_assert_int_eq(heapd_release(reader.heap, ref), 0);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    ck_assert_int_eq(heapd_lookup(reader.heap, "latest", &ref, &block, NULL), 0);
    ck_assert_int_eq(*(int *)block, 3000);
}

TEST(a_published_block_goes_only_with_its_name)
{
    heapd_ref ref = publish_number(heap, "owned", 1);
    heapd_name_info *names = NULL;
    size_t count = 0;

    ck_assert_int_eq(heapd_free(heap, heapd_resolve(heap, ref)), HEAPD_E_PUBLISHED);
    assert_refused(heapd_publish(heap, "second", heapd_resolve(heap, ref)), HEAPD_E_PUBLISHED);
    ck_assert_int_eq(heapd_list_names(heap, &names, &count), 0);
    ck_assert(count == 1 && names[0].ref == ref && strcmp(names[0].name, "owned") == 0);
    free(names);

    ck_assert_int_eq(heapd_unpublish(heap, "owned"), 0);
    ck_assert_int_eq(heapd_lookup(heap, "owned", &ref, NULL, NULL), HEAPD_E_NOT_FOUND);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
}

TEST(a_watch_becomes_readable_for_its_name_alone)
{
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    heapd_watch *one = NULL;
    heapd_watch *all = NULL;

    ck_assert_int_eq(heapd_watch_names(reader.heap, "wanted", &one), 0);
    ck_assert_int_eq(heapd_watch_names(reader.heap, NULL, &all), 0);
    publish_number(heap, "other", 1);
    ck_assert_int_eq(heapd_watch_wait(all, -1), 0);
    ck_assert_int_eq(heapd_watch_wait(one, 0), HEAPD_E_TIMEOUT);

    struct pollfd readable = {.fd = heapd_watch_fd(one), .events = POLLIN};
    for (int number = 0; number < 1000; number++)
        REQUIRE(publish_number(heap, "wanted", number));
    ck_assert_int_eq(poll(&readable, 1, -1), 1);
    ck_assert_int_eq(heapd_watch_wait(one, 0), 0);
    ck_assert_int_eq(poll(&readable, 1, 0), 0);
    heapd_watch_close(one);
}

TEST(names_holds_heaps_and_reserved_space_have_limits)
{
    heapd_heap_options options = {.struct_size = sizeof(options), .reserve = MIB(1)};
    heapd_heap *opened = NULL;

    fixture_configure("[limits]\nnames = 2\nholds = 1\nheaps = 2\nreserved = 5G\n");

    heapd_ref first = publish_number(heap, "a", 1);
    ck_assert_int_eq(heapd_hold(heap, publish_number(heap, "b", 1), NULL, NULL), 0);
    assert_refused(publish_number(heap, "c", 1), HEAPD_E_LIMIT);
    ck_assert_int_eq(heapd_hold(heap, first, NULL, NULL), HEAPD_E_LIMIT);
    ck_assert_int_eq(heapd_open(client, "wide", HEAPD_CREATE, NULL, &opened), HEAPD_E_LIMIT);
    ck_assert_int_eq(heapd_open(client, "second", HEAPD_CREATE, &options, &opened), 0);
    ck_assert_int_eq(heapd_open(client, "third", HEAPD_CREATE, &options, &opened), HEAPD_E_LIMIT);
}

TEST(publishing_can_demand_the_block_that_the_name_has_or_none)
{
    void *first = must_malloc(heap, 8);
    void *second = must_malloc(heap, 8);

    assert_refused(heapd_publish_if(heap, "root", first, UINT64_MAX), HEAPD_E_MISMATCH);

    heapd_ref ref = heapd_publish_if(heap, "root", first, 0);
    ck_assert_uint_ne(ref, 0);
    assert_refused(heapd_publish_if(heap, "root", second, 0), HEAPD_E_MISMATCH);
    assert_refused(heapd_publish_if(heap, "root", second, ref + 1), HEAPD_E_MISMATCH);
    assert_refused(heapd_publish_if(heap, "", second, 0), HEAPD_E_INVALID);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 2);

    ck_assert_uint_ne(heapd_publish_if(heap, "root", second, ref), 0);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
}
