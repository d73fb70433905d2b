/* The library as a guest in someone else's process: its descriptors, forks, signals and errno. */
#include "tests/client/fixture.h"
#include "tests/support/guest.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

static void in_child(void (*work)(void))
{
    pid_t child = process_fork();

    if (child == 0) {
        work();
        _exit(0);
    }
    ck_assert_int_eq(process_wait(child), 0);
}

static void *log_for_ever(void *written)
{
    for (int stream = 0; write(stream, "log line", 8) < 0; stream = (stream + 1) % 3)
        continue;
    *(atomic_int *)written = 1;
    return NULL;
}

static void open_heaps_beside_a_logger(void)
{
    static atomic_int written;
    pthread_t logger;

    for (int stream = 0; stream < 3; stream++)
        close(stream);
    REQUIRE(pthread_create(&logger, NULL, log_for_ever, &written) == 0);
    for (int i = 0; i < 30; i++) {
        struct peer peer = peer_open(HEAP, 0);

        must_malloc(peer.heap, 64);
        peer_end(peer);
    }
    REQUIRE(written == 0);
}

TEST(a_log_line_to_a_closed_stream_never_reaches_a_heap)
{
    in_child(open_heaps_beside_a_logger);
}

static void reuse_every_number_and_disconnect(void)
{
    closefrom(3);

    /* The same heap, and files that look like an epoll descriptor, take the old numbers. */
    struct peer own = peer_open(HEAP, 0);
    for (int i = 0; i < 20; i++)
        REQUIRE(eventfd(0, 0) >= 0);

    size_t count = process_descriptors(getpid());
    heapd_disconnect(client);
    REQUIRE(process_descriptors(getpid()) == count);
    OK(heapd_sync(own.client));
}

static void disconnect_and_count(void)
{
    size_t count = process_descriptors(getpid());

    heapd_disconnect(client);
    /* Two sockets, the heap, and the watch's two. */
    REQUIRE(process_descriptors(getpid()) == count - 5);
}

TEST(a_forked_child_closes_what_it_inherited_and_nothing_else)
{
    heapd_watch *watch;

    OK(heapd_watch_names(heap, NULL, &watch));
    in_child(reuse_every_number_and_disconnect);
    in_child(disconnect_and_count);
    REQUIRE(heapd_publish(heap, "name", must_malloc(heap, 8)));
    OK(heapd_watch_wait(watch, FOR_EVER));
}

static uint8_t **table, *arena;

static void write_through_the_views(void)
{
    REQUIRE(!table[DATA / PAGE]);
    signal(SIGSEGV, SIG_DFL);
    arena[DATA] = 9;
}

TEST(a_forked_child_cannot_write_its_parents_guest_through_a_view)
{
    heapd_space *space = space_create(client, "game", HEAPD_PROFILE_HLE, 0);

    OK(heapd_pointer_table(space, &table));
    OK(heapd_arena(space, &arena));

    pid_t child = process_fork();
    if (child == 0) {
        write_through_the_views();
        _exit(0);
    }
    ck_assert_int_eq(process_wait(child), 128 + SIGSEGV);
    ck_assert_uint_eq(table[DATA / PAGE][0], 0);
}

/* AddressSanitizer misses the unwinding of a cancelled thread, and trips over its own marks. */
#ifndef __SANITIZE_ADDRESS__
static void *wait_for_ever(void *watch)
{
    heapd_watch_wait(watch, FOR_EVER);
    return NULL;
}

TEST(a_thread_that_is_cancelled_in_a_watch_leaves_it_usable)
{
    heapd_watch *watch;
    pthread_t thread;
    void *outcome;

    OK(heapd_watch_names(heap, NULL, &watch));
    REQUIRE(pthread_create(&thread, NULL, wait_for_ever, watch) == 0);
    pthread_cancel(thread);
    pthread_join(thread, &outcome);
    ck_assert_ptr_eq(outcome, PTHREAD_CANCELED);
    EXPECT(heapd_watch_wait(watch, 0), HEAPD_E_TIMEOUT);
}
#endif

static void on_signal(int number)
{
    (void)number;
}

TEST(signals_neither_end_nor_lengthen_a_wait)
{
    heapd_watch *watch;

    OK(heapd_watch_names(heap, NULL, &watch));
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);

    uint64_t start = clock_now_ns();
    EXPECT(heapd_watch_wait(watch, 50), HEAPD_E_TIMEOUT);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    ck_assert_uint_ge(clock_now_ns() - start, 50000000);
}

#define assert_errno(call, expected) (errno = EDOM, (void)(call), REQUIRE(errno == (expected)))

TEST(allocation_treats_errno_as_libc_does)
{
    void *block = must_malloc(heap, 8);

    assert_errno(heapd_malloc(heap, 2 * QUOTA), ENOMEM);
    assert_errno(heapd_calloc(heap, SIZE_MAX, 2), ENOMEM);
    assert_errno(heapd_calloc(heap, 2, QUOTA), ENOMEM);
    assert_errno(heapd_realloc(heap, block, 2 * QUOTA), ENOMEM);
    assert_errno(heapd_aligned_alloc(heap, 4096, 2 * QUOTA), ENOMEM);
    assert_errno(heapd_aligned_alloc(heap, 24, 8), EINVAL);
    assert_errno(heapd_free(heap, must_malloc(heap, MIB(20))), EDOM);
    assert_errno(heapd_free(heap, &block), EDOM);
    assert_errno(heapd_realloc(heap, block, 0), EDOM);
}

static void open_in_little_address_space(void)
{
    heapd_client *own = client_new();
    rlim_t limit = process_memory(getpid(), "VmSize") + MIB(512);
    heapd_heap *opened;

    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    EXPECT(heapd_open(own, HEAP, 0, NULL, &opened), HEAPD_E_SYSTEM);
    REQUIRE(strstr(heapd_last_message(), "4 GiB") && strstr(heapd_last_message(), "ulimit -v"));
}

TEST(a_client_that_cannot_map_a_heap_is_told_its_size_and_the_remedy)
{
    in_child(open_in_little_address_space);
}

TEST(the_environment_asks_for_a_quota_unless_the_program_does)
{
    heapd_client *refused = NULL;

    setenv("HEAPD_QUOTA", "3M", 1);

    heapd_client *silent = client_new();
    heapd_client *asking = client_with_quota(MIB(5));
    ck_assert_uint_eq(status_of(silent).quota, MIB(3));
    ck_assert_uint_eq(status_of(asking).quota, MIB(5));
    heapd_disconnect(silent);
    heapd_disconnect(asking);

    setenv("HEAPD_QUOTA", "plenty", 1);
    EXPECT(heapd_connect(NULL, NULL, &refused), HEAPD_E_INVALID);
    ck_assert_ptr_nonnull(strstr(heapd_last_message(), "HEAPD_QUOTA"));
}

static void allocate_fork_and_end(int release, bool disconnects)
{
    struct peer parent = peer_open(HEAP, 0);
    void *block = pattern_new(parent.heap, MIB(20), 7);
    char byte;

    space_create(parent.client, "game", HEAPD_PROFILE_HLE, 0);
    if (fork() == 0) {
        REQUIRE(recv(release, &byte, 1, 0) == 1);
        pattern_expect(block, MIB(20), 7);
        heapd_disconnect(parent.client);
        REQUIRE(send(release, &byte, 1, 0) == 1 && recv(release, &byte, 1, 0) == 0);
    } else if (disconnects) {
        heapd_disconnect(parent.client);
    }
}

static size_t spaces_count(void)
{
    heapd_space_info *spaces = NULL;
    size_t count = 0;

    OK(heapd_list_spaces(client, &spaces, &count));
    free(spaces);
    return count;
}

TEST_LOOP(a_parents_blocks_stay_until_its_child_lets_go_but_its_spaces_do_not, 2)
{
    int ends[2];
    char byte = 0;

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

    pid_t parent = process_fork();
    if (parent == 0) {
        close(ends[0]);
        allocate_fork_and_end(ends[1], _i);
        _exit(0);
    }
    close(ends[1]);
    ck_assert_int_eq(process_wait(parent), 0);
    WAIT_UNTIL(spaces_count() == 0);
    pattern_new(heap, MIB(20), 8);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 2);
    ck_assert(send(ends[0], &byte, 1, 0) == 1 && recv(ends[0], &byte, 1, 0) == 1);
    WAIT_UNTIL(summary_of(heap).live_blocks == 1);
    close(ends[0]);
}
