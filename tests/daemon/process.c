/* Starting and stopping the daemon. */
#include "tests/client/fixture.h"
#include "tests/support/suite.h"

#include <unistd.h>

static const char program[] = TEST_BIN_DIR "/heapd";

TEST_FIXTURE(fixture_setup, fixture_teardown)

static void assert_start_refused(const char *const *argv, int status, const char *reason)
{
    struct program second = program_run(argv, NULL);

    ck_assert_int_eq(second.status, status);
    ck_assert_msg(strstr(second.err, reason), "%s", second.err);
    program_free(&second);
}

TEST(a_start_beside_a_live_daemon_is_refused)
{
    assert_start_refused(STRINGS(program, "--socket", server->socket), 1, "already listening");
    peer_open(HEAP, 0);
}

TEST(a_start_never_removes_a_file_that_is_not_a_socket)
{
    assert_start_refused(STRINGS(program, "--socket", server->log_path), 1, "not a socket");
    ck_assert_int_eq(access(server->log_path, F_OK), 0);
}

TEST(a_socket_path_that_is_too_long_is_refused_not_cut)
{
    char *path = text_format("%s/%0200d", server->folder, 0);

    assert_start_refused(STRINGS(program, "--socket", path), 1, "must have 1 to 107 bytes");
    free(path);
}

TEST(a_bad_option_is_bad_usage)
{
    assert_start_refused(STRINGS(program, "--socket", server->socket, "--client-quota", "lots"), 2,
                         "--client-quota needs a size");
}

TEST(sigterm_removes_the_socket_and_a_start_after_kill_replaces_it)
{
    heap = NULL;
    test_daemon_terminate(server);
    ck_assert_int_ne(access(server->socket, F_OK), 0);
    test_daemon_restart(server);
    test_daemon_kill(server);
    ck_assert_int_eq(access(server->socket, F_OK), 0);

    server->options.args = STRINGS("--client-quota", "1m", "--user-quota", "3MiB");
    test_daemon_restart(server);

    heapd_status status = status_of(peer_open(HEAP, HEAPD_CREATE).client);
    ck_assert_uint_eq(status.quota, MIB(1));
    ck_assert_uint_eq(status.user_cap, MIB(3));
}
