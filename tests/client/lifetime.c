/* When heaps and clients end. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

static bool heap_exists(const char *name)
{
    heapd_heap *opened = NULL;
    int error = heapd_open(client, name, HEAPD_READ_ONLY, NULL, &opened);

    heapd_close(opened);
    return error != HEAPD_E_NOT_FOUND;
}

TEST(a_heap_ends_when_it_has_neither_clients_nor_blocks)
{
    struct peer creator = peer_open("used", HEAPD_CREATE);
    heapd_ref ref = heapd_share(creator.heap, must_malloc(creator.heap, 100));

    peer_end(creator);

    struct peer finder = peer_open("used", 0);
    ck_assert_int_eq(heapd_free_ref(finder.heap, ref), 0);
    peer_end(finder);
    ck_assert(!heap_exists("used"));
}

TEST(a_temporary_heap_ends_with_its_last_client_and_refunds_everything)
{
    uint64_t before = status_of(client).user_charged;
    struct peer creator = peer_open("brief", HEAPD_CREATE | HEAPD_TEMPORARY);

    heapd_share(creator.heap, must_malloc(creator.heap, 100));
    heapd_publish(creator.heap, "name", must_malloc(creator.heap, 100000));
    peer_end(creator);
    ck_assert(!heap_exists("brief"));
    ck_assert_uint_eq(status_of(client).user_charged, before);
}

TEST(a_persistent_heap_lasts_until_it_is_destroyed_and_its_last_client_has_left)
{
    heapd_heap *opened = NULL;

    peer_end(peer_open("kept", HEAPD_CREATE | HEAPD_PERSISTENT));
    ck_assert_int_eq(heapd_open(client, "kept", HEAPD_CREATE | HEAPD_EXCLUSIVE, NULL, &opened),
                     HEAPD_E_EXISTS);

    struct peer user = peer_open("kept", 0);
    ck_assert_int_eq(heapd_destroy(client, "kept"), 0);
    ck_assert(!heap_exists("kept"));
    heapd_share(user.heap, must_malloc(user.heap, MIB(20)));
    ck_assert_uint_gt(status_of(client).user_charged, MIB(20));
    peer_end(user);
    ck_assert_uint_lt(status_of(client).user_charged, MIB(1));
}

TEST(the_last_close_frees_the_clients_blocks)
{
    struct peer other = peer_open(HEAP, 0);
    heapd_heap *again = NULL;

    ck_assert_int_eq(heapd_open(other.client, HEAP, 0, NULL, &again), 0);
    ck_assert_ptr_eq(again, other.heap);
    must_malloc(again, 100);
    heapd_close(again);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 1);
    heapd_close(again);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 0);
    ck_assert_uint_eq(status_of(other.client).charged, 0);
}

TEST(a_killed_clients_blocks_stay_for_as_long_as_its_child_has_the_socket)
{
    int hold_open[2];

    REQUIRE(pipe(hold_open) == 0);

    pid_t pid = process_fork();
    if (pid == 0) {
        heapd_heap *theirs = peer_open(HEAP, 0).heap;

        close(hold_open[1]);
        if (fork() == 0)
            _exit((int)read(hold_open[0], &pid, 1));
        for (size_t i = 0; i < 10000; i++)
            must_malloc(theirs, i % 100 ? 64 : 100000);
        pause();
    }
    WAIT_UNTIL(summary_of(heap).live_blocks == 10000);
    process_kill(pid);
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(summary_of(heap).live_blocks, 10000);
    close(hold_open[1]);
    WAIT_UNTIL(view_of(heap)->summary.block_count == 1);
}

TEST(a_forked_child_fails_cleanly_and_harms_nothing)
{
    char *block = must_malloc(heap, 100);

    heapd_free(heap, must_malloc(heap, 100));
    block[0] = 1;

    pid_t pid = process_fork();
    if (pid == 0) {
        REQUIRE(!heapd_malloc(heap, 100) && heapd_last_error() == HEAPD_E_FORKED);
        REQUIRE(heapd_free(heap, block) == HEAPD_E_FORKED && heapd_sync(client) == HEAPD_E_FORKED);
        REQUIRE(block[0] == 1);
        heapd_disconnect(client);
        must_malloc(peer_open(HEAP, 0).heap, 100);
        _exit(0);
    }
    ck_assert_int_eq(process_wait(pid), 0);
    WAIT_UNTIL(summary_of(heap).live_blocks == 1);
    ck_assert_int_eq(heapd_free(heap, block), 0);
}

TEST(after_a_clean_stop_not_even_a_parked_block_is_handed_out)
{
    heapd_free(heap, must_malloc(heap, 100));
    test_daemon_terminate(server);
    assert_refused(heapd_malloc(heap, 100), HEAPD_E_GONE);
    heap = NULL;
}

TEST(after_a_clean_stop_the_first_free_finds_out)
{
    void *first = must_malloc(heap, 100);
    void *second = must_malloc(heap, 100);

    heapd_free(heap, must_malloc(heap, 100));
    test_daemon_terminate(server);
    ck_assert_int_eq(heapd_free(heap, first), HEAPD_E_GONE);
    assert_refused(heapd_share(heap, second), HEAPD_E_GONE);
    heap = NULL;
}

TEST(when_the_state_is_gone_mappings_stay_and_calls_say_so)
{
    char *block = memset(must_malloc(heap, 100), 5, 100);

    test_daemon_kill(server);
    test_daemon_restart(server);
    ck_assert_int_eq(heapd_sync(client), HEAPD_E_GONE);
    assert_refused(heapd_malloc(heap, 100), HEAPD_E_GONE);
    ck_assert_int_eq(heapd_free(heap, block), HEAPD_E_GONE);
    ck_assert_int_eq(block[99], 5);
    heap = peer_open(HEAP, HEAPD_CREATE | HEAPD_EXCLUSIVE).heap;
}

TEST(an_open_that_cannot_map_leaves_no_new_heap_and_keeps_an_old_one)
{
    heapd_heap_options vast = {.struct_size = sizeof(vast), .reserve = MIB(65536)};
    const unsigned flags = HEAPD_CREATE | HEAPD_PERSISTENT;
    heapd_heap *opened = NULL;
    struct rlimit before;

    OK(heapd_open(client, "old", flags, &vast, &opened));
    heapd_close(opened);
    REQUIRE(getrlimit(RLIMIT_AS, &before) == 0);

    struct rlimit tight = {process_memory(getpid(), "VmSize") + MIB(1024), before.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
    EXPECT(heapd_open(client, "old", flags, &vast, &opened), HEAPD_E_SYSTEM);
    EXPECT(heapd_open(client, "new", flags, &vast, &opened), HEAPD_E_SYSTEM);
    REQUIRE(setrlimit(RLIMIT_AS, &before) == 0);
    OK(heapd_open(client, "old", 0, NULL, &opened));
    EXPECT(heapd_open(client, "new", 0, NULL, &opened), HEAPD_E_NOT_FOUND);
}
