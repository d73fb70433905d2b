/* test_manager SOCKET STORE_SIZE: a service manager that starts daemons when a test says so, on
 * standard input. It is a process of its own, so that the clients that a test forks inherit none of
 * the stored descriptors. */
#include "tests/support/manager.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/server/keeper.h"
#include "daemon/server/listener.h"
#include "tests/support/process.h"
#include "tests/support/support.h"

static struct keeper keeper;
static pid_t service_pid;
static int service_pidfd = -1; /* while it runs */
static int service_status;

/* Clients would wait for ever for a daemon that has crashed. Our end tells them that it is gone. */
static void service_ended(void)
{
    service_status = process_wait(service_pid);
    close(service_pidfd);
    service_pidfd = -1;
    if (service_status == 128 + SIGABRT || service_status == 128 + SIGSEGV)
        test_fail("the daemon crashed with status %d", service_status);
}

/* Waits for a notification, the service's end or `fd`, which may be -1. True if `fd` is readable.
 */
static bool events_await(int fd)
{
    struct pollfd events[] = {
        {fd, POLLIN, 0}, {service_pidfd, POLLIN, 0}, {keeper.notifications, POLLIN, 0}};

    poll(events, COUNT_OF(events), -1);
    keeper_receive(&keeper);
    if (events[1].revents)
        service_ended();
    return events[0].revents;
}

static pid_t service_launch(char *arguments, const char *end)
{
    char *argv[MANAGER_MAX_ARGS + 1] = {0};

    for (size_t i = 0; arguments < end && i < MANAGER_MAX_ARGS; i++) {
        argv[i] = arguments;
        arguments += strlen(arguments) + 1;
    }
    service_pid = keeper_fork(&keeper);
    REQUIRE(argv[0] && service_pid >= 0);
    if (service_pid > 0) {
        service_pidfd = pidfd_open(service_pid, 0);
        REQUIRE(service_pidfd >= 0);
        return service_pid;
    }

    REQUIRE(freopen("/dev/null", "r", stdin));
    execvp(argv[0], argv);
    test_fail("cannot run %s: %m", argv[0]);
}

static int command_obey(char *packet, size_t length)
{
    switch (packet[0]) {
    case MANAGER_LAUNCH:
        return service_launch(packet + 1, packet + length);
    case MANAGER_WAIT_READY:
        while (service_pidfd >= 0 && !keeper.is_ready)
            events_await(-1);
        return keeper.is_ready;
    case MANAGER_WAIT_EXIT:
        while (service_pidfd >= 0)
            events_await(-1);
        return service_status;
    default:
        return (int)keeper.count;
    }
}

int main(int argc, char **argv)
{
    static char packet[MANAGER_MAX_PACKET];

    REQUIRE(argc == 3);
    process_raise_descriptor_limit();

    int listener = listener_bind(argv[1]);
    if (listener < 0 || !keeper_init(&keeper, listener, argv[1], strtoul(argv[2], NULL, 10)))
        test_fail("%s", refusal.message);
    for (;;) {
        while (!events_await(STDIN_FILENO))
            continue;

        ssize_t length = read(STDIN_FILENO, packet, sizeof packet - 1);

        if (length <= 0)
            return EXIT_SUCCESS;

        int answer = command_obey(packet, (size_t)length);

        REQUIRE(write(STDIN_FILENO, &answer, sizeof answer) == sizeof answer);
    }
}
