/* Saving heaps to files, and loading them. */
#include "tests/client/fixture.h"
#include "tests/client/forgery.h"
#include "tests/support/suite.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define VERSION_1 TEST_SOURCE_DIR "/tests/client/version1.heap"

static char *folder, *path;

static void setup(void)
{
    folder = folder_create();
    path = text_format("%s/saved.heap", folder);
    fixture_setup();
}

static void teardown(void)
{
    fixture_teardown();
    free(path);
    folder_remove(folder);
}

TEST_FIXTURE(setup, teardown)

static heapd_heap *must_load(const char *name, const char *from)
{
    heapd_heap *loaded = NULL;

    OK(heapd_load_heap(client, name, from, NULL, &loaded));
    return loaded;
}

static void expect_refusal(int error)
{
    heapd_heap *loaded = NULL;

    EXPECT(heapd_load_heap(client, "loaded", path, NULL, &loaded), error);
    WAIT_UNTIL(listing_of(client)->heap_count == 1 && status_of(client).charged == 0);
}

static heapd_block block_named(heapd_heap *in, const char *name)
{
    heapd_block block;
    void *held = NULL;

    OK(heapd_lookup(in, name, &block.ref, &held, NULL));
    OK(heapd_query(in, held, &block));
    OK(heapd_release(in, block.ref));
    return block;
}

static const unsigned kinds[] = {0, HEAPD_COMMON, HEAPD_DEBUG};

TEST_LOOP(a_new_daemon_gets_the_same_offsets_refs_names_and_protection, COUNT_OF(kinds))
{
    enum {
        BLOCKS = 3000
    };
    static heapd_block blocks[BLOCKS];
    struct rng rng = rng_seed((uint64_t)_i);
    heapd_heap *first = must_open(client, "first", kinds[_i]);

    for (size_t i = 0; i < BLOCKS; i++) {
        size_t size = rng_between(&rng, PATTERN_MIN, i % 100 ? 500 : 300000);
        void *gap = must_malloc(first, size);
        void *block = pattern_new(first, size, i);

        OK(heapd_free(first, i % 3 ? gap : NULL));
        if (i % 7 == 0)
            OK(heapd_protect(first, block, HEAPD_PERM_READ));
        REQUIRE(i % 1000 ? heapd_share(first, block)
                         : heapd_publish(first, &"abc"[i / 1000], block));
        OK(heapd_query(first, block, &blocks[i]));
    }
    heapd_snapshot_summary before = summary_of(first);
    OK(heapd_save_heap(first, path));
    fixture_configure(NULL);

    heapd_heap *loaded = must_load("second", path);
    ck_assert_uint_eq(heapd_get_properties(loaded)->flags, kinds[_i]);
    ck_assert_uint_eq(summary_of(loaded).live_blocks, before.live_blocks);
    ck_assert_uint_eq(status_of(client).charged, before.live_bytes);
    for (size_t i = 0; i < BLOCKS; i++) {
        heapd_block found;

        OK(heapd_query(loaded, heapd_resolve(loaded, blocks[i].ref), &found));
        REQUIRE(found.ref == blocks[i].ref && found.size == blocks[i].size &&
                found.permissions == blocks[i].permissions && !strcmp(found.name, blocks[i].name));
        pattern_expect(found.start, blocks[i].requested, i);
    }
    OK(heapd_free(loaded, must_malloc(loaded, 100)));
    OK(heapd_validate(loaded));
}

TEST(a_file_of_version_1_loads)
{
    heapd_heap *loaded = must_load("old", VERSION_1);
    heapd_block greeting = block_named(loaded, "greeting");
    heapd_block sparse = block_named(loaded, "sparse");

    ck_assert_uint_eq(heapd_get_properties(loaded)->flags, HEAPD_COMMON);
    ck_assert_uint_eq(summary_of(loaded).live_blocks, 3);
    ck_assert_str_eq(greeting.start, "hello");
    ck_assert_uint_eq(greeting.permissions, HEAPD_PERM_READ);
    ck_assert_uint_eq(sparse.requested, MIB(1));
    ck_assert_str_eq(heapd_resolve(loaded, *(heapd_ref *)((char *)sparse.start + KIB(512))),
                     "linked");
}

TEST(a_sparse_block_stays_sparse_and_freed_bytes_stay_out)
{
    char *secret = must_malloc(heap, 100);
    size_t secret_offset = (size_t)(secret - (char *)heapd_get_properties(heap)->base);
    char *block = heapd_calloc(heap, 1, MIB(40));

    memset(secret, 's', 100);
    OK(heapd_free(heap, secret));
    block[MIB(20)] = 1;
    REQUIRE(heapd_publish(heap, "sparse", block));
    OK(heapd_save_heap(heap, path));
    ck_assert_uint_lt(summary_of(heap).resident, KIB(100));
    OK(heapd_unpublish(heap, "sparse"));

    heapd_heap *loaded = must_load("loaded", path);
    ck_assert_uint_lt(summary_of(loaded).resident, KIB(100));
    ck_assert_int_eq(((char *)block_named(loaded, "sparse").start)[MIB(20)], 1);
    ck_assert_int_eq(((char *)heapd_get_properties(loaded)->base)[secret_offset], 0);
}

TEST(a_loaded_heap_lasts_and_takes_no_name_that_is_in_use)
{
    heapd_heap *loaded = NULL;

    OK(heapd_save_heap(heap, path));
    EXPECT(heapd_load_heap(client, HEAP, path, NULL, &loaded), HEAPD_E_EXISTS);
    heapd_close(must_load("empty", path));
    OK(heapd_open(client, "empty", 0, NULL, &loaded));
    ck_assert_uint_ne(heapd_get_properties(loaded)->instance, heapd_get_properties(heap)->instance);
}

TEST_LOOP(a_load_past_a_quota_or_a_limit_leaves_nothing, 2)
{
    for (int i = 0; i < 3000; i++)
        must_malloc(heap, 1000);
    REQUIRE(heapd_publish(heap, "a", must_malloc(heap, 1)) &&
            heapd_publish(heap, "b", must_malloc(heap, 1)));
    OK(heapd_save_heap(heap, path));
    fixture_configure(_i ? "[limits]\nnames = 1\n" : "[quotas]\nclient-quota = 2M\n");
    expect_refusal(_i ? HEAPD_E_LIMIT : HEAPD_E_QUOTA);
}

TEST(a_file_that_is_cut_short_or_changed_anywhere_is_refused)
{
    size_t size = 0;
    char *bytes = file_read(VERSION_1, &size);

    expect_refusal(HEAPD_E_NOT_FOUND);
    for (size_t i = 0; i < size; i++) {
        file_write(path, bytes, i);
        expect_refusal(HEAPD_E_FORMAT);
        bytes[i] ^= 4;
        file_write(path, bytes, size);
        expect_refusal(i / 4 == 2 ? HEAPD_E_VERSION : HEAPD_E_FORMAT);
        bytes[i] ^= 4;
    }
    free(bytes);
}

TEST(a_file_that_lies_is_refused)
{
    struct forgery lies[15];
    struct forgery *lie = lies;

    for (size_t i = 0; i < COUNT_OF(lies); i++)
        lies[i] = honest;
    lie++->header.reserved = UINT64_MAX;
    lie++->header.flags = HEAPD_READ_ONLY;
    lie++->header.block_count = UINT64_MAX;
    lie++->header.name_count = 1;
    lie++->header.name_count = 3;
    lie++->blocks[0].size = 80;
    lie++->blocks[0].size = 48;
    lie++->blocks[1].size = UINT64_MAX - 15;
    lie++->blocks[1].size = 72;
    lie++->blocks[1].requested = 49;
    lie++->blocks[1].flags = HEAPD_BLOCK_FREED;
    lie++->names[1].ref = FIRST_REF;
    lie++->names[1].ref = SECOND_REF + 4;
    lie++->names[1].text[0] = 'a';
    lie++->names[1].text[0] = '\033';
    ck_assert_ptr_eq(lie, lies + COUNT_OF(lies));
    while (lie-- > lies) {
        OK(forgery_write(path, lie, sizeof(*lie)));
        expect_refusal(HEAPD_E_FORMAT);
    }
    OK(forgery_write(path, &honest, sizeof(honest)));
    must_load("loaded", path);
}

TEST(a_loader_that_is_killed_leaves_the_whole_heap_or_none)
{
    enum {
        BLOCKS = 20000
    };
    heapd_heap *loaded = NULL;

    for (int i = 0; i < BLOCKS; i++)
        must_malloc(heap, 100);
    OK(heapd_save_heap(heap, path));
    fixture_configure(NULL);

    pid_t loader = process_fork();
    if (loader == 0) {
        OK(heapd_load_heap(client_new(), "loaded", path, NULL, &loaded));
        pause();
    }
    WAIT_UNTIL(listing_of(client)->users[0].usage.charged > 0);
    process_kill(loader);
    WAIT_UNTIL(listing_of(client)->users[0].clients == 1);
    if (heapd_open(client, "loaded", 0, NULL, &loaded) == 0)
        ck_assert_uint_eq(summary_of(loaded).live_blocks, BLOCKS);
    else
        WAIT_UNTIL(listing_of(client)->users[0].usage.charged == 0);
}

static void *publish_until(void *stop)
{
    for (int value = 1; !*(_Atomic bool *)stop; value++)
        REQUIRE(heapd_publish(heap, "frame", memset(must_malloc(heap, MIB(1)), value, MIB(1))));
    return NULL;
}

TEST(a_published_block_is_saved_whole_while_it_is_being_replaced)
{
    struct peer saver = peer_open(HEAP, HEAPD_READ_ONLY);
    _Atomic bool stop = false;
    pthread_t thread;

    REQUIRE(heapd_publish(heap, "frame", heapd_calloc(heap, 1, MIB(1))));
    REQUIRE(pthread_create(&thread, NULL, publish_until, &stop) == 0);
    for (int round = 0; round < 10; round++) {
        OK(heapd_save_heap(saver.heap, path));

        heapd_heap *loaded = must_load("loaded", path);
        const char *frame = block_named(loaded, "frame").start;
        ck_assert_mem_eq(frame, frame + 1, MIB(1) - 1);
        heapd_close(loaded);
        OK(heapd_destroy(client, "loaded"));
    }
    stop = true;
    pthread_join(thread, NULL);
}

TEST(a_heap_with_a_guest_is_refused_and_the_old_file_stays)
{
    heapd_space_options options = {.struct_size = sizeof(options), .heap = HEAP};
    heapd_space *space = NULL;

    file_write(path, "old", 3);
    OK(heapd_space_create(client, "guest", &options, &space));
    EXPECT(heapd_save_heap(heap, path), HEAPD_E_UNSUPPORTED);

    char *bytes = file_read(path, NULL);
    ck_assert_str_eq(bytes, "old");
    free(bytes);
}
