/* Each mistake has its own error, and changes nothing. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

static void setup(void)
{
    fixture_setup();
    fixture_configure("[daemon]\ndecay = 1000s\n");
}

TEST_FIXTURE(setup, fixture_teardown)

/* A small slot, a large slot, and a block by request. */
static const size_t sizes[] = {100, 100000, MIB(20)};

static void assert_free_refused(heapd_heap *in, void *pointer, int error)
{
    const struct view *before = view_of(in);

    ck_assert_int_eq(heapd_free(in, pointer), error);
    assert_refused(heapd_realloc(in, pointer, 50), error);
    assert_refused(heapd_share(in, pointer), error);
    ck_assert_str_ne(heapd_last_message(), "");
    ck_assert(views_equal(before, view_of(in)));
}

TEST_LOOP(a_double_free_is_refused, COUNT_OF(sizes))
{
    void *block = must_malloc(heap, sizes[_i]);

    ck_assert_int_eq(heapd_free(heap, block), 0);
    assert_free_refused(heap, block, HEAPD_E_DOUBLE_FREE);
}

TEST_LOOP(an_interior_pointer_is_refused, COUNT_OF(sizes))
{
    char *block = must_malloc(heap, sizes[_i]);

    assert_free_refused(heap, block + 1, HEAPD_E_INTERIOR);
    assert_free_refused(heap, block + 16, HEAPD_E_INTERIOR);
    assert_free_refused(heap, block + sizes[_i] - 4, HEAPD_E_INTERIOR);
}

TEST(a_foreign_pointer_is_refused)
{
    char *block = must_malloc(heap, 100);
    struct peer other = peer_open("other", HEAPD_CREATE);

    assert_free_refused(heap, &block, HEAPD_E_FOREIGN);
    assert_free_refused(heap, must_malloc(other.heap, 100), HEAPD_E_FOREIGN);
    assert_free_refused(heap, block + MIB(1000), HEAPD_E_FOREIGN);
}

TEST(a_parked_pointer_is_refused)
{
    char *block = must_malloc(heap, 112);

    assert_free_refused(heap, block + 128, HEAPD_E_PARKED);
}

TEST(a_pointer_to_a_cached_block_is_refused_as_parked)
{
    void *block = NULL;

    heapd_heap *debug = peer_open("debug", HEAPD_CREATE | HEAPD_DEBUG).heap;
    for (int i = 0; i < 16; i++)
        block = must_malloc(debug, 100);
    ck_assert_int_eq(heapd_free(debug, block), 0);
    assert_free_refused(debug, block, HEAPD_E_PARKED);
}

TEST_LOOP(another_clients_unshared_block_is_refused, COUNT_OF(sizes))
{
    struct peer other = peer_open(HEAP, 0);
    char *anchor = must_malloc(heap, 16);
    char *their_anchor = heapd_resolve(other.heap, heapd_share(heap, anchor));
    char *block = must_malloc(heap, sizes[_i]);

    assert_free_refused(other.heap, their_anchor + (block - anchor), HEAPD_E_NOT_OWNER);
}

TEST_LOOP(a_stale_ref_is_refused_after_its_address_is_reused, COUNT_OF(sizes))
{
    void *block = must_malloc(heap, sizes[_i]);
    heapd_ref stale = heapd_share(heap, block);

    ck_assert_int_eq(heapd_free(heap, block), 0);
    ck_assert_ptr_eq(must_malloc(heap, sizes[_i]), block);
    ck_assert_int_eq(heapd_hold(heap, stale, NULL, NULL), HEAPD_E_STALE);
    ck_assert_uint_ne(heapd_share(heap, block), stale);

    const struct view *before = view_of(heap);
    ck_assert_int_eq(heapd_hold(heap, stale, NULL, NULL), HEAPD_E_STALE);
    ck_assert_int_eq(heapd_ref_free(heap, stale), HEAPD_E_STALE);
    ck_assert_int_eq(heapd_free_ref(heap, stale), 0);
    ck_assert_int_eq(heapd_sync(client), HEAPD_E_STALE);
    ck_assert_int_eq(heapd_sync(client), 0);
    ck_assert_ptr_nonnull(strstr(test_daemon_log(server), "a queued free was refused"));
    ck_assert(views_equal(before, view_of(heap)));
}

TEST(a_ref_is_stale_in_a_heap_that_was_made_again)
{
    struct peer first = peer_open("again", HEAPD_CREATE | HEAPD_TEMPORARY);
    heapd_ref stale = heapd_share(first.heap, must_malloc(first.heap, 100));

    peer_end(first);

    struct peer second = peer_open("again", HEAPD_CREATE | HEAPD_EXCLUSIVE);
    heapd_ref fresh = heapd_share(second.heap, must_malloc(second.heap, 100));
    ck_assert_ptr_eq(heapd_resolve(second.heap, stale), heapd_resolve(second.heap, fresh));
    ck_assert_int_eq(heapd_hold(second.heap, stale, NULL, NULL), HEAPD_E_STALE);
}

TEST(a_size_that_overflows_is_refused)
{
    char *block = must_malloc(heap, 100);
    const struct view *before = view_of(heap);

    assert_refused(heapd_malloc(heap, MIB(4096)), HEAPD_E_QUOTA);
    assert_refused(heapd_malloc(heap, SIZE_MAX), HEAPD_E_OVERFLOW);
    assert_refused(heapd_malloc(heap, SIZE_MAX - 15), HEAPD_E_OVERFLOW);
    assert_refused(heapd_calloc(heap, SIZE_MAX / 2 + 2, 2), HEAPD_E_OVERFLOW);
    assert_refused(heapd_realloc(heap, block, SIZE_MAX), HEAPD_E_OVERFLOW);
    assert_refused(heapd_aligned_alloc(heap, 4096, SIZE_MAX - 100), HEAPD_E_OVERFLOW);
    ck_assert(views_equal(before, view_of(heap)));
}

TEST(zero_sizes_bad_alignments_and_null_handles_are_invalid)
{
    assert_refused(heapd_malloc(heap, 0), HEAPD_E_INVALID);
    assert_refused(heapd_calloc(heap, 0, 8), HEAPD_E_INVALID);
    assert_refused(heapd_aligned_alloc(heap, 48, 8), HEAPD_E_INVALID);
    assert_refused(heapd_aligned_alloc(heap, MIB(4), 8), HEAPD_E_INVALID);
    assert_refused(heapd_malloc(NULL, 8), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_hold(NULL, 1, NULL, NULL), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_sync(NULL), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_free(heap, NULL), 0);
}

TEST(a_damaged_guard_is_refused_and_marked_but_reclaimed)
{
    struct peer watcher = peer_open("debug", HEAPD_CREATE | HEAPD_DEBUG);
    struct peer careless = peer_open("debug", 0);
    char *block = must_malloc(careless.heap, 25);

    block[25] = 0;

    const struct view *before = view_of(watcher.heap);
    ck_assert_int_eq(before->blocks[0].flags, HEAPD_BLOCK_DAMAGED);
    ck_assert_int_eq(heapd_free(careless.heap, block), HEAPD_E_GUARD);
    assert_refused(heapd_realloc(careless.heap, block, 26), HEAPD_E_GUARD);
    ck_assert_int_eq(heapd_validate(watcher.heap), HEAPD_E_GUARD);
    ck_assert(views_equal(before, view_of(watcher.heap)));
    peer_end(careless);
    ck_assert_int_eq(heapd_validate(watcher.heap), 0);
}

TEST(names_must_be_short_text)
{
    const char *bad[] = {"",
                         "a\nb",
                         "\033[2J",
                         "\xff",
                         "\xc2\x9b",
                         "0/a/b",
                         "0123456789012345678901234567890123456789012345678901234567890123"};
    heapd_heap *opened = NULL;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_int_eq(heapd_open(client, bad[i], HEAPD_CREATE, NULL, &opened), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_open(client, "b\xc3\xa4r <1>", HEAPD_CREATE, NULL, &opened), 0);
}

TEST(a_missing_daemon_is_named)
{
    heapd_client *none = NULL;
    char *path = text_format("%s/none.sock", server->folder);

    ck_assert_int_eq(heapd_connect(path, NULL, &none), HEAPD_E_NO_DAEMON);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), path));
    ck_assert_str_eq(heapd_error_name(heapd_last_error()), "no_daemon");
    free(path);
}
