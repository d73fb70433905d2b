/* Protecting blocks. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#define READ_WRITE (HEAPD_PERM_READ | HEAPD_PERM_WRITE)

enum {
    PAGES = 12000 /* bytes that cover at least one whole page, in their middle */
};

TEST_FIXTURE(fixture_setup, fixture_teardown)

/* Has the kernel store a zero, which fails where a store would fault. */
static bool can_write(void *byte)
{
    int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    bool wrote = read(zeros, byte, 1) == 1;

    close(zeros);
    return wrote;
}

static char *protected_new(heapd_heap *in, size_t size, heapd_ref *ref)
{
    char *block = must_malloc(in, size);

    *ref = heapd_share(in, block);
    OK(heapd_protect(in, block, HEAPD_PERM_READ));
    return block;
}

TEST(the_daemon_refuses_to_write_or_reallocate_a_protected_block)
{
    static char large[MIB(2)];
    heapd_block found;
    heapd_ref ref;
    char *block = protected_new(heap, sizeof(large), &ref);

    ck_assert_int_eq(heapd_ref_write(heap, ref, 0, "x", 1), HEAPD_E_READ_ONLY);
    ck_assert_int_eq(heapd_ref_write(heap, ref, 0, large, sizeof(large)), HEAPD_E_READ_ONLY);
    ck_assert_int_eq(heapd_ref_realloc(heap, ref, 8, &found), HEAPD_E_READ_ONLY);
    assert_refused(heapd_realloc(heap, block, 8), HEAPD_E_READ_ONLY);
    OK(heapd_ref_read(heap, ref, 0, large, 8));
    ck_assert_uint_eq(view_find(view_of(heap), ref)->flags,
                      HEAPD_BLOCK_SHARED | HEAPD_BLOCK_READ_ONLY);

    OK(heapd_protect(heap, block, READ_WRITE));
    OK(heapd_ref_write(heap, ref, 0, large, sizeof(large)));
    ck_assert(heapd_realloc(heap, block, 8));
}

TEST(only_a_writer_who_may_name_a_block_gives_it_one_of_two_permissions)
{
    struct peer other = peer_open(HEAP, 0);
    struct peer reader = peer_open(HEAP, HEAPD_READ_ONLY);
    char *block = must_malloc(heap, 8);
    size_t offset = (size_t)(block - (char *)heapd_get_properties(heap)->base);

    ck_assert_int_eq(heapd_protect(heap, block, 0), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_protect(heap, block, HEAPD_PERM_WRITE), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_protect(heap, block, READ_WRITE | HEAPD_PERM_EXECUTE), HEAPD_E_INVALID);
    ck_assert_int_eq(heapd_protect(heap, block + 16, HEAPD_PERM_READ), HEAPD_E_INTERIOR);
    ck_assert_int_eq(heapd_protect(other.heap,
                                   (char *)heapd_get_properties(other.heap)->base + offset,
                                   HEAPD_PERM_READ),
                     HEAPD_E_NOT_OWNER);
    ck_assert_int_eq(heapd_protect(reader.heap,
                                   heapd_resolve(reader.heap, heapd_share(heap, block)),
                                   HEAPD_PERM_READ),
                     HEAPD_E_READ_ONLY);
}

TEST(holds_and_lookups_of_a_protected_block_cannot_write_it_however_small)
{
    struct peer other = peer_open(HEAP, 0);
    heapd_ref ref;
    char *block = protected_new(heap, 1, &ref);
    void *held = NULL;
    void *found = NULL;

    *block = 'x'; /* it has no whole page */
    ck_assert_uint_eq(heapd_publish(heap, "name", block), ref);
    OK(heapd_hold(other.heap, ref, &held, NULL));
    OK(heapd_lookup(other.heap, "name", &ref, &found, NULL));
    ck_assert(held == found && *(char *)held == 'x' && !can_write(held));
    ck_assert_ptr_eq(heapd_heap_at(held), other.heap);
    ck_assert_uint_eq(heapd_block_size(other.heap, held), 1);

    OK(heapd_unpublish(heap, "name"));
    ck_assert_int_eq(heapd_ref_write(other.heap, ref, 0, "y", 1), HEAPD_E_READ_ONLY);
}

TEST(the_callers_whole_pages_fault_and_its_neighbours_do_not)
{
    char *before = must_malloc(heap, PAGES);
    heapd_ref ref;
    char *block = protected_new(heap, PAGES, &ref);
    char *after = must_malloc(heap, PAGES);

    ck_assert(!can_write(block + PAGES / 2));
    ck_assert(can_write(before + PAGES - 1) && can_write(after));
    OK(heapd_protect(heap, block, READ_WRITE));
    ck_assert(can_write(block + PAGES / 2));

    OK(heapd_protect(heap, block, HEAPD_PERM_READ));
    OK(heapd_protect(heap, block, HEAPD_PERM_READ));
    OK(heapd_free(heap, block));
    ck_assert(can_write(block + PAGES / 2));
}

TEST(a_hold_can_write_once_another_client_has_lifted_the_protection)
{
    struct peer other = peer_open(HEAP, 0);
    heapd_ref ref;
    void *held = NULL;

    protected_new(heap, PAGES, &ref);
    OK(heapd_protect(other.heap, heapd_resolve(other.heap, ref), READ_WRITE));
    OK(heapd_hold(heap, ref, &held, NULL));
    ck_assert(can_write((char *)held + PAGES / 2));
}

enum reuse {
    BY_LEASE,
    BY_REQUEST,
    BY_HOLD,
    BY_RESOLVE,
    REUSES
};

static char *block_obtain(enum reuse reuse, heapd_heap *others, size_t size)
{
    heapd_block block;
    void *held = NULL;

    if (reuse == BY_LEASE || reuse == BY_REQUEST)
        return reuse == BY_LEASE ? must_malloc(heap, size)
                                 : heapd_aligned_alloc(heap, KIB(128), size);
    OK(heapd_ref_alloc(others, size, 0, false, &block));
    if (reuse == BY_HOLD)
        OK(heapd_hold(heap, block.ref, &held, NULL));
    return held ? held : heapd_resolve(heap, block.ref);
}

TEST_LOOP(pages_that_another_client_freed_are_writable_when_they_come_back, REUSES)
{
    struct peer other = peer_open(HEAP, 0);
    heapd_ref ref;
    char *old = protected_new(heap, MIB(20), &ref);
    char *block = NULL;

    OK(heapd_ref_free(other.heap, ref));
    do {
        block = block_obtain(_i, other.heap, PAGES);
        ck_assert(can_write(block + PAGES / 2));
    } while (block < old + PAGES);
    ck_assert(block < old + MIB(20));
}

TEST(a_common_heap_does_not_reuse_pages_that_a_process_still_has_protected)
{
    heapd_heap *common = must_open(client, "common", HEAPD_COMMON);
    struct peer other = peer_open("common", 0);
    char *base = heapd_get_properties(common)->base;
    char *others_base = heapd_get_properties(other.heap)->base;
    heapd_ref ref;

    /* Five of these are more than the quota, so the freed ones must be let go in time. */
    for (int round = 0; round < 10; round++) {
        ck_assert(!can_write(protected_new(common, MIB(round < 5 ? 17 : 40), &ref) + PAGES));
        OK(heapd_ref_free(other.heap, ref));

        char *reused = must_malloc(other.heap, MIB(17));
        ck_assert(can_write(base + (reused - others_base) + PAGES));
        OK(heapd_free(other.heap, reused));
    }
}

static void *protect_by_turns(void *ref)
{
    struct peer other = peer_open(HEAP, 0);
    void *block = heapd_resolve(other.heap, *(heapd_ref *)ref);

    for (int i = 0; i < 400; i++)
        OK(heapd_protect(other.heap, block, i % 2 ? READ_WRITE : HEAPD_PERM_READ));
    return NULL;
}

TEST(a_large_write_is_whole_or_refused_while_the_protection_changes)
{
    static char data[MIB(3)];
    char *block = heapd_calloc(heap, 1, sizeof(data));
    heapd_ref ref = heapd_share(heap, block);
    pthread_t thread;
    char written = 0;

    REQUIRE(pthread_create(&thread, NULL, protect_by_turns, &ref) == 0);
    for (char value = 1; value < 40; value++) {
        if (heapd_ref_write(heap, ref, 0, memset(data, value, sizeof(data)), sizeof(data)) == 0)
            written = value;
        ck_assert(block[0] == written && block[sizeof(data) - 1] == written);
    }
    pthread_join(thread, NULL);
}

TEST(a_common_heap_refuses_to_reallocate_a_protected_or_published_block_also_once_loaded)
{
    heapd_heap *common = must_open(client, "common", HEAPD_COMMON);
    heapd_heap *heaps[] = {common, peer_open("common", 0).heap, NULL};
    heapd_ref published = heapd_publish(common, "name", must_malloc(common, 8));
    char *path = text_format("%s/saved", server->folder);
    heapd_ref ref;

    protected_new(common, 8, &ref);
    OK(heapd_save_heap(common, path));
    OK(heapd_load_heap(client, "loaded", path, NULL, &heaps[2]));
    free(path);
    for (size_t i = 0; i < COUNT_OF(heaps); i++) {
        assert_refused(heapd_realloc(heaps[i], heapd_resolve(heaps[i], ref), 100),
                       HEAPD_E_READ_ONLY);
        assert_refused(heapd_realloc(heaps[i], heapd_resolve(heaps[i], published), 100),
                       HEAPD_E_PUBLISHED);
    }
}
