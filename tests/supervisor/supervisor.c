/* `heapd --supervise`. Here the fixture's daemon is the supervisor, and its child serves. */
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "tests/support/fixture.h"
#include "tests/support/suite.h"

static heapd_client *client;
static heapd_heap *heap;
static void *block;

static void setup(void)
{
    static const char *const args[] = {"--supervise", NULL};

    server_start((struct test_daemon_options){.args = args});
    client = client_new();
    heap = must_open(client, "kept", 0);
    block = pattern_new(heap, 100, 1);
}

static void teardown(void)
{
    heapd_disconnect(client);
    server_stop();
}

TEST_FIXTURE(setup, teardown)

static pid_t serving_pid(void)
{
    return (pid_t)status_of(client).daemon_pid;
}

static void serving_daemon_end(int signal)
{
    pid_t pid = serving_pid();

    REQUIRE(pid != server->pid && kill(pid, signal) == 0);
    WAIT_UNTIL(serving_pid() != pid);
}

TEST(nothing_is_lost_however_the_daemon_ends)
{
    static const int signals[] = {SIGKILL, SIGTERM, SIGKILL};
    heapd_ref ref = heapd_publish(heap, "name", pattern_new(heap, MIB(20), 2));

    ck_assert(status_of(client).keeps_state);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        serving_daemon_end(signals[i]);
        heapd_disconnect(client_new());
    }
    ck_assert_ptr_nonnull(strstr(test_daemon_log(server), "died of SIGKILL"));
    pattern_expect(heapd_resolve(heap, ref), MIB(20), 2);
    ck_assert_uint_eq(summary_of(heap).live_blocks, 2);
    OK(heapd_free(heap, block));
}

/* Only a lower bound on time, which a slow machine cannot break. */
TEST(a_daemon_that_keeps_dying_is_not_restarted_in_a_busy_loop)
{
    uint64_t start = clock_now_ns();

    for (int i = 0; i < 4; i++)
        serving_daemon_end(SIGKILL);
    ck_assert_uint_ge(clock_now_ns() - start, 290000000);
}

TEST(sighup_reloads_the_settings_and_a_restart_keeps_the_last_good_ones)
{
    pid_t pid = serving_pid();

    test_daemon_reload(server, "[quotas]\nclient-quota = 3M\n");
    WAIT_UNTIL(status_of(client).quota == MIB(3));
    ck_assert_int_eq(serving_pid(), pid);
    test_daemon_reload(server, "spoilt\n");
    serving_daemon_end(SIGKILL);
    ck_assert_uint_eq(status_of(client).quota, MIB(3));
}

TEST(sigterm_ends_even_a_stopped_daemon_and_leaves_no_socket)
{
    char *notifications = text_format("%s.notify", server->socket);
    pid_t pid = serving_pid();
    struct stat status;

    ck_assert(stat(notifications, &status) == 0 && (status.st_mode & 077) == 0);
    REQUIRE(kill(pid, SIGSTOP) == 0);
    test_daemon_terminate(server);
    ck_assert_int_ne(kill(pid, 0), 0);
    ck_assert(access(server->socket, F_OK) != 0 && access(notifications, F_OK) != 0);
    EXPECT(heapd_sync(client), HEAPD_E_GONE);
    free(notifications);
}

TEST(the_daemon_dies_with_its_supervisor_and_the_next_one_takes_the_socket)
{
    struct pollfd ended = {.fd = pidfd_open(serving_pid(), 0), .events = POLLIN};

    test_daemon_kill(server);
    WAIT_UNTIL(poll(&ended, 1, 0) == 1);
    EXPECT(heapd_sync(client), HEAPD_E_GONE);
    test_daemon_restart(server);
    heapd_disconnect(client_new());
}

TEST(a_second_supervisor_is_refused_and_disturbs_nothing)
{
    static const char program[] = TEST_BIN_DIR "/heapd";
    struct program second =
        program_run(STRINGS(program, "--supervise", "--socket", server->socket), NULL);

    ck_assert_int_eq(second.status, EXIT_FAILURE);
    ck_assert_ptr_nonnull(strstr(second.err, "already listening"));
    program_free(&second);
    must_open(client, "later", 0);
    serving_daemon_end(SIGKILL);
    ck_assert_uint_eq(listing_of(client)->heap_count, 2);
}

TEST(a_first_daemon_that_cannot_start_ends_the_supervisor_with_its_status)
{
    test_daemon_terminate(server);
    test_daemon_reload(server, "spoilt\n");
    test_daemon_launch(server);
    ck_assert_int_eq(test_daemon_wait_exit(server), EX_CONFIG);
    ck_assert_int_ne(access(server->socket, F_OK), 0);
}
