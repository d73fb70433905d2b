/* Finding a block, and its heap, from a pointer. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

static const size_t sizes[] = {1, 100, 5000, 70000, MIB(20)};

TEST_LOOP(any_byte_of_a_block_finds_it_and_no_other_byte_does, 2 * COUNT_OF(sizes))
{
    heapd_heap *in = _i % 2 ? must_open(client, "debug", HEAPD_DEBUG) : heap;
    size_t size = sizes[_i / 2];
    heapd_block found;

    must_malloc(in, size);
    char *block = must_malloc(in, size);
    for (size_t half = 0; half <= 2; half++) {
        OK(heapd_query(in, block + (size - 1) * half / 2, &found));
        ck_assert(found.start == block && found.requested == size && found.size > size);
        ck_assert_uint_eq(found.owner, status_of(client).client_id);
        ck_assert_uint_eq(found.permissions, HEAPD_PERM_READ | HEAPD_PERM_WRITE);
        ck_assert_str_eq(found.name, "");
    }
    ck_assert_uint_eq(found.ref, heapd_share(in, block));
    ck_assert_int_eq(heapd_query(in, block - 1, &found), HEAPD_E_FOREIGN);
    ck_assert_int_ne(heapd_query(in, block + size, &found), 0);
    ck_assert_int_eq(heapd_query(in, block + MIB(1024), &found), HEAPD_E_FOREIGN);
    ck_assert_int_eq(heapd_query(in, &found, &found), HEAPD_E_FOREIGN);

    OK(heapd_free(in, block));
    ck_assert_int_ne(heapd_query(in, block, &found), 0);
}

TEST_LOOP(anothers_block_has_a_ref_only_once_it_is_shared, COUNT_OF(sizes))
{
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    char *block = must_malloc(heap, sizes[_i]);
    char *seen = (char *)heapd_get_properties(reader.heap)->base +
                 (block - (char *)heapd_get_properties(heap)->base);
    heapd_block found;

    OK(heapd_query(reader.heap, seen + sizes[_i] / 2, &found));
    ck_assert(found.start == seen && found.ref == 0 && found.requested == sizes[_i]);
    ck_assert_uint_eq(found.owner, status_of(client).client_id);

    heapd_ref ref = heapd_share(heap, block);
    OK(heapd_query(reader.heap, seen, &found));
    ck_assert_uint_eq(found.ref, ref);
}

TEST(a_query_gives_the_name_and_the_permission)
{
    char *block = must_malloc(heap, 64);
    heapd_ref ref = heapd_publish(heap, "settings", block);
    heapd_block found;
    void *held = NULL;

    REQUIRE(heapd_publish(heap, "other", must_malloc(heap, 64)));
    OK(heapd_protect(heap, block, HEAPD_PERM_READ));
    OK(heapd_hold(heap, ref, &held, NULL));
    OK(heapd_query(heap, (char *)held + 9, &found));
    ck_assert(found.start == held && found.ref == ref && found.permissions == HEAPD_PERM_READ);
    ck_assert_str_eq(found.name, "settings");
}

TEST(calls_by_ref_write_only_the_fields_that_older_programs_have)
{
    heapd_block block = {.start = &block};

    OK(heapd_ref_alloc(heap, 8, 0, false, &block));
    OK(heapd_ref_realloc(heap, block.ref, 800, &block));
    OK(heapd_ref_query(heap, block.ref, &block));
    ck_assert_ptr_eq(block.start, &block);
}

TEST(an_address_finds_its_heap_for_as_long_as_that_is_open)
{
    heapd_heap *second = must_open(client, "second", 0);
    heapd_properties properties = *heapd_get_properties(second);
    char *last = (char *)properties.base + properties.reserved - 1;

    ck_assert_ptr_eq(heapd_heap_at(must_malloc(heap, 1)), heap);
    ck_assert_ptr_eq(heapd_heap_at(properties.base), second);
    ck_assert_ptr_eq(heapd_heap_at(last), second);
    ck_assert_ptr_ne(heapd_heap_at(last + 1), second);
    heapd_close(second);
    assert_refused(heapd_heap_at(last), HEAPD_E_FOREIGN);
}

TEST(no_ref_resolves_to_an_address_past_the_end_of_the_heaps_file)
{
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    const heapd_ref far = 1ULL << 32 | MIB(20) / 16;

    assert_refused(heapd_resolve(reader.heap, far), HEAPD_E_STALE);
    must_malloc(heap, MIB(30));
    ck_assert_int_eq(*(char *)heapd_resolve(reader.heap, far), 0);
}
