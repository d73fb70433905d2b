/* Runs a private daemon: as our own child, or under test_manager when it is to keep its state. */
#include "tests/support/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/manager.h"
#include "tests/support/process.h"
#include "tests/support/support.h"

static pid_t logged_spawn(const struct test_daemon *daemon, const char *const *argv, int in)
{
    int log = open(daemon->log_path, O_WRONLY | O_APPEND | O_CLOEXEC);

    REQUIRE(log >= 0);

    pid_t pid = process_spawn(argv, in, log, log);

    close(log);
    return pid;
}

static void manager_start(struct test_daemon *daemon)
{
    char *size = text_format("%u", daemon->options.store_size);
    int pair[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0);
    daemon->manager_pid =
        logged_spawn(daemon, STRINGS(TEST_BIN_DIR "/test_manager", daemon->socket, size), pair[1]);
    daemon->manager_fd = pair[0];
    close(pair[1]);
    free(size);
}

static int manager_ask(struct test_daemon *daemon, enum manager_command command,
                       const char *const *argv)
{
    char packet[MANAGER_MAX_PACKET] = {(char)command};
    size_t length = 1;
    int answer;

    for (; argv && *argv; argv++) {
        REQUIRE(length + strlen(*argv) + 1 < sizeof packet);
        length = (size_t)(stpcpy(packet + length, *argv) - packet) + 1;
    }
    if (send(daemon->manager_fd, packet, length, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(read(daemon->manager_fd, &answer, sizeof answer)) != sizeof answer)
        test_fail("test_manager has gone:\n%s", text_tail(test_daemon_log(daemon)));
    return answer;
}

static void arguments_append(const char **argv, const char *const *more)
{
    size_t count = 0;

    while (argv[count])
        count++;
    for (; more && *more; more++) {
        REQUIRE(count < MANAGER_MAX_ARGS);
        argv[count++] = *more;
    }
}

void test_daemon_launch(struct test_daemon *daemon)
{
    const struct test_daemon_options *options = &daemon->options;
    const char *binary = options->binary ? options->binary : TEST_BIN_DIR "/heapd";
    const char *argv[MANAGER_MAX_ARGS + 1] = {options->env ? "env" : NULL};

    REQUIRE(daemon->pid == 0);
    arguments_append(argv, options->env);
    arguments_append(argv, options->wrapper);
    arguments_append(argv,
                     STRINGS(binary, "--socket", daemon->socket, "--config", daemon->config_path));
    arguments_append(argv, options->args);

    if (options->store_size && !daemon->manager_pid)
        manager_start(daemon);
    daemon->pid = daemon->manager_pid ? manager_ask(daemon, MANAGER_LAUNCH, argv)
                                      : logged_spawn(daemon, argv, -1);
}

int test_daemon_connect(const struct test_daemon *daemon)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    REQUIRE(fd >= 0 && strlen(daemon->socket) < sizeof address.sun_path);
    memcpy(address.sun_path, daemon->socket, strlen(daemon->socket));
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

bool test_daemon_wait_ready(struct test_daemon *daemon)
{
    int fd = -1;

    if (daemon->manager_pid)
        return manager_ask(daemon, MANAGER_WAIT_READY, NULL);
    WAIT_UNTIL(process_has_ended(daemon->pid) || (fd = test_daemon_connect(daemon)) >= 0);
    return fd >= 0 && close(fd) == 0;
}

int test_daemon_wait_exit(struct test_daemon *daemon)
{
    int status = daemon->manager_pid ? manager_ask(daemon, MANAGER_WAIT_EXIT, NULL)
                                     : process_wait(daemon->pid);

    daemon->pid = 0;
    return status;
}

static void daemon_end(struct test_daemon *daemon, int signal, int expected)
{
    /* One that has ended already is found out by its status. */
    REQUIRE(daemon->pid > 0 && (kill(daemon->pid, signal) == 0 || errno == ESRCH));

    int status = test_daemon_wait_exit(daemon);

    if (status != expected)
        test_fail("the daemon ended with status %d, not %d:\n%s", status, expected,
                  text_tail(test_daemon_log(daemon)));
}

void test_daemon_kill(struct test_daemon *daemon)
{
    daemon_end(daemon, SIGKILL, 128 + SIGKILL);
}

void test_daemon_terminate(struct test_daemon *daemon)
{
    daemon_end(daemon, SIGTERM, EXIT_SUCCESS);
}

void test_daemon_stop(struct test_daemon *daemon)
{
    if (daemon->pid)
        test_daemon_terminate(daemon);
    if (daemon->manager_pid) {
        process_kill(daemon->manager_pid);
        close(daemon->manager_fd);
        unlink(daemon->socket);
        daemon->manager_pid = 0;
    }
}

void test_daemon_restart(struct test_daemon *daemon)
{
    if (daemon->pid)
        test_daemon_terminate(daemon);
    test_daemon_launch(daemon);
    if (!test_daemon_wait_ready(daemon)) {
        int status = test_daemon_wait_exit(daemon);

        test_fail("the daemon ended with status %d before it served:\n%s", status,
                  text_tail(test_daemon_log(daemon)));
    }
}

void test_daemon_reload(struct test_daemon *daemon, const char *config)
{
    char *draft = text_format("%s.new", daemon->config_path);

    /* A daemon that is still busy with an earlier SIGHUP must not see half a file. */
    file_write(draft, config, strlen(config));
    REQUIRE(rename(draft, daemon->config_path) == 0);
    free(draft);
    if (daemon->pid)
        REQUIRE(kill(daemon->pid, SIGHUP) == 0);
}

const char *test_daemon_log(struct test_daemon *daemon)
{
    free(daemon->log);
    daemon->log = file_read(daemon->log_path, NULL);
    return daemon->log;
}

size_t test_daemon_stored(struct test_daemon *daemon)
{
    return daemon->manager_pid ? (size_t)manager_ask(daemon, MANAGER_COUNT, NULL) : 0;
}

struct test_daemon *test_daemon_start(const struct test_daemon_options *options)
{
    struct test_daemon *daemon = calloc(1, sizeof *daemon);

    REQUIRE(daemon);
    if (options)
        daemon->options = *options;
    daemon->folder = folder_create();
    daemon->socket = text_format("%s/heapd.sock", daemon->folder);
    daemon->config_path = text_format("%s/heapd.conf", daemon->folder);
    daemon->log_path = text_format("%s/heapd.log", daemon->folder);
    file_write(daemon->log_path, "", 0);
    test_daemon_reload(daemon, daemon->options.config ? daemon->options.config : "");
    test_daemon_restart(daemon);
    return daemon;
}

void test_daemon_free(struct test_daemon *daemon)
{
    test_daemon_stop(daemon);
    folder_remove(daemon->folder);
    free(daemon->socket);
    free(daemon->config_path);
    free(daemon->log_path);
    free(daemon->log);
    free(daemon);
}
