/* test_manager SOCKET STORE_SIZE: a stand-in for systemd's socket activation and descriptor store,
 * which takes commands on standard input. It is a process of its own, so that the clients that a
 * test forks inherit none of the stored descriptors. */
#include "tests/support/manager.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/process.h"
#include "tests/support/support.h"

enum {
    FIRST_PASSED_FD = 3,
    MAX_FDS_IN_MESSAGE = 253,
    MAX_MESSAGE = 4096
};

struct stored {
    int fd;
    int access;
    dev_t device;
    ino_t inode;
    char *name;
};

static struct stored *store;
static size_t store_count, store_size;
static int listen_fd, notify_fd;
static pid_t service_pid;
static bool service_ready;

/* As systemd does, it drops a duplicate, and what does not fit, without telling. */
static void store_add(int fd, const char *name)
{
    struct stat status;
    int access = fcntl(fd, F_GETFL) & O_ACCMODE;
    bool drop = store_count == store_size;

    REQUIRE(fstat(fd, &status) == 0);
    for (size_t i = 0; i < store_count && !drop; i++)
        drop = store[i].inode == status.st_ino && store[i].device == status.st_dev &&
               store[i].access == access;
    if (drop)
        close(fd);
    else
        store[store_count++] =
            (struct stored){fd, access, status.st_dev, status.st_ino, text_format("%s", name)};
}

static void store_remove(const char *name)
{
    for (size_t i = store_count; i-- > 0;) {
        if (strcmp(store[i].name, name) == 0) {
            close(store[i].fd);
            free(store[i].name);
            store[i] = store[--store_count];
        }
    }
}

static void notification_apply(char *text, const int *fds, size_t fd_count)
{
    const char *name = "stored";
    bool add = false;
    bool remove = false;

    for (const char *line; (line = strsep(&text, "\n"));) {
        service_ready |= strcmp(line, "READY=1") == 0;
        add |= strcmp(line, "FDSTORE=1") == 0;
        remove |= strcmp(line, "FDSTOREREMOVE=1") == 0;
        if (strncmp(line, "FDNAME=", strlen("FDNAME=")) == 0)
            name = line + strlen("FDNAME=");
    }
    if (remove)
        store_remove(name);
    /* Closing its descriptor is all that BARRIER=1 asks for. */
    for (size_t i = 0; i < fd_count; i++) {
        if (add && !remove)
            store_add(fds[i], name);
        else
            close(fds[i]);
    }
}

static bool notification_receive(void)
{
    char text[MAX_MESSAGE + 1];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_FDS_IN_MESSAGE * sizeof(int))];
    struct iovec vector = {text, MAX_MESSAGE};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(notify_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (length < 0)
        return false;
    REQUIRE(!(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)));
    text[length] = '\0';

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

    notification_apply(text, rights ? (const int *)CMSG_DATA(rights) : NULL,
                       rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0);
    return true;
}

/* Takes every notification until `fd` is readable, or `*done` is set. */
static void notifications_serve(int fd, const bool *done)
{
    struct pollfd events[] = {{fd, POLLIN, 0}, {notify_fd, POLLIN, 0}};

    while (!events[0].revents && !(done && *done)) {
        poll(events, COUNT_OF(events), -1);
        while (notification_receive())
            continue;
    }
}

static void service_wait(const bool *done)
{
    int pidfd = pidfd_open(service_pid, 0);

    REQUIRE(pidfd >= 0);
    notifications_serve(pidfd, done);
    close(pidfd);
}

static void setenv_number(const char *name, size_t number)
{
    char text[32];

    snprintf(text, sizeof text, "%zu", number);
    setenv(name, text, 1);
}

/* In the service's process: lines the descriptors up from 3 on, and names them. */
static void descriptors_pass(void)
{
    int end = FIRST_PASSED_FD + 1 + (int)store_count;
    char *names;
    size_t length;
    FILE *list = open_memstream(&names, &length);

    listen_fd = fcntl(listen_fd, F_DUPFD_CLOEXEC, end);
    for (size_t i = 0; i < store_count; i++)
        if (store[i].fd < end)
            store[i].fd = fcntl(store[i].fd, F_DUPFD_CLOEXEC, end);

    REQUIRE(list && dup2(listen_fd, FIRST_PASSED_FD) >= 0);
    fputs("listen", list);
    for (size_t i = 0; i < store_count; i++) {
        REQUIRE(dup2(store[i].fd, FIRST_PASSED_FD + 1 + (int)i) >= 0);
        fprintf(list, ":%s", store[i].name);
    }
    fclose(list);
    setenv("LISTEN_FDNAMES", names, 1);
    setenv_number("LISTEN_FDS", store_count + 1);
    setenv_number("LISTEN_PID", (size_t)getpid());
    free(names);
}

static pid_t service_launch(char *arguments, const char *end)
{
    char *argv[MANAGER_MAX_ARGS + 1] = {0};

    for (size_t i = 0; arguments < end && i < MANAGER_MAX_ARGS; i++) {
        argv[i] = arguments;
        arguments += strlen(arguments) + 1;
    }
    REQUIRE(argv[0]);
    service_ready = false;
    service_pid = process_fork();
    if (service_pid > 0)
        return service_pid;

    REQUIRE(freopen("/dev/null", "r", stdin));
    descriptors_pass();
    execvp(argv[0], argv);
    test_fail("cannot run %s: %m", argv[0]);
}

static int command_run(char *packet, size_t length)
{
    switch (packet[0]) {
    case MANAGER_LAUNCH:
        return service_launch(packet + 1, packet + length);
    case MANAGER_WAIT_READY:
        service_wait(&service_ready);
        return service_ready;
    case MANAGER_WAIT_EXIT:
        service_wait(NULL);
        return process_wait(service_pid);
    default:
        return (int)store_count;
    }
}

static int socket_bind(const char *path, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    REQUIRE(strlen(path) < sizeof address.sun_path);
    memcpy(address.sun_path, path, strlen(path));
    unlink(path);
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && chmod(path, 0666) == 0);
    return fd;
}

static void manager_init(const char *socket_path, const char *size)
{
    char *notify_path = text_format("%s.notify", socket_path);

    process_raise_descriptor_limit();

    store_size = strtoul(size, NULL, 10);
    store = calloc(store_size, sizeof *store);
    listen_fd = socket_bind(socket_path, SOCK_STREAM);
    notify_fd = socket_bind(notify_path, SOCK_DGRAM);
    REQUIRE(store && listen(listen_fd, SOMAXCONN) == 0);
    setenv("NOTIFY_SOCKET", notify_path, 1);
    setenv("FDSTORE", size, 1);
    free(notify_path);
}

int main(int argc, char **argv)
{
    static char packet[MANAGER_MAX_PACKET];

    REQUIRE(argc == 3);
    manager_init(argv[1], argv[2]);
    for (;;) {
        notifications_serve(STDIN_FILENO, NULL);

        ssize_t length = read(STDIN_FILENO, packet, sizeof packet - 1);

        if (length <= 0)
            return EXIT_SUCCESS;

        int answer = command_run(packet, (size_t)length);

        REQUIRE(write(STDIN_FILENO, &answer, sizeof answer) == sizeof answer);
    }
}
