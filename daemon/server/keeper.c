#include "daemon/server/keeper.h"

#include "daemon/base/log.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define ADDRESS_SUFFIX ".notify"

enum {
    MAX_MESSAGE = 4096,
    MAX_DESCRIPTORS_IN_MESSAGE = 253, /* the kernel's limit */
    STORED_NAME_SIZE = 16,
};

struct stored_descriptor {
    int descriptor;
    char name[STORED_NAME_SIZE];
};

bool keeper_init(struct keeper *keeper, int listener, const char *socket_path, size_t capacity)
{
    struct sockaddr_un *address = &keeper->address;

    *keeper = (struct keeper){.listener = listener, .capacity = capacity};
    address->sun_family = AF_UNIX;
    if (snprintf(address->sun_path, sizeof(address->sun_path), "%s" ADDRESS_SUFFIX, socket_path) >=
        (int)sizeof(address->sun_path))
        return refuse(HEAPD__ERROR__INVALID,
                      "a supervised socket's path must have at most %zu bytes, and %s has %zu",
                      sizeof(address->sun_path) - sizeof(ADDRESS_SUFFIX), socket_path,
                      strlen(socket_path));

    /* The listener is ours, so a socket with this name can only be a dead keeper's. */
    struct stat old;
    if (lstat(address->sun_path, &old) == 0 && S_ISSOCK(old.st_mode))
        unlink(address->sun_path);

    /* The store has one more place, for the listener as it is passed on. Whoever may send to the
     * socket can empty the store, so only our own user may. */
    keeper->store = calloc(capacity + 1, sizeof(*keeper->store));
    keeper->notifications = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return (keeper->store && fchmod(keeper->notifications, S_IRUSR | S_IWUSR) == 0 &&
            bind(keeper->notifications, (struct sockaddr *)address, sizeof(*address)) == 0) ||
           refuse(HEAPD__ERROR__SYSTEM, "cannot listen on %s: %m", address->sun_path);
}

void keeper_deinit(struct keeper *keeper)
{
    while (keeper->count > 0)
        close(keeper->store[--keeper->count].descriptor);
    free(keeper->store);
    close(keeper->notifications);
    unlink(keeper->address.sun_path);
}

static void keeper_store(struct keeper *keeper, int descriptor, const char *name)
{
    struct stored_descriptor *stored = &keeper->store[keeper->count++];

    stored->descriptor = descriptor;
    snprintf(stored->name, sizeof(stored->name), "%s", name);
}

static void keeper_forget(struct keeper *keeper, const char *name)
{
    for (size_t i = keeper->count; i-- > 0;) {
        if (strcmp(keeper->store[i].name, name) == 0) {
            close(keeper->store[i].descriptor);
            keeper->store[i] = keeper->store[--keeper->count];
        }
    }
}

static void notification_apply(struct keeper *keeper, char *text, const int *descriptors,
                               size_t count)
{
    const char *name = "";
    bool stores = false;
    bool forgets = false;

    for (const char *line; (line = strsep(&text, "\n"));) {
        keeper->is_ready |= strcmp(line, "READY=1") == 0;
        stores |= strcmp(line, "FDSTORE=1") == 0;
        forgets |= strcmp(line, "FDSTOREREMOVE=1") == 0;
        if (strncmp(line, "FDNAME=", strlen("FDNAME=")) == 0)
            name = line + strlen("FDNAME=");
    }
    if (forgets)
        keeper_forget(keeper, name);
    /* Closing its descriptor is all that BARRIER=1 asks for. */
    for (size_t i = 0; i < count; i++) {
        if (stores && keeper->count < keeper->capacity)
            keeper_store(keeper, descriptors[i], name);
        else
            close(descriptors[i]);
    }
}

/* False if there was none. */
static bool notification_receive(struct keeper *keeper)
{
    char text[MAX_MESSAGE + 1];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_DESCRIPTORS_IN_MESSAGE * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){text, MAX_MESSAGE},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = recvmsg(keeper->notifications, &message, MSG_CMSG_CLOEXEC);

    if (length < 0)
        return false;
    if (message.msg_flags & MSG_CTRUNC)
        log_line(LOG_ERR, "the supervisor could not take a descriptor, which a restart will lose");
    text[length] = '\0';

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    notification_apply(keeper, text, rights ? (const int *)CMSG_DATA(rights) : NULL,
                       rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0);
    return true;
}

void keeper_receive(struct keeper *keeper)
{
    while (notification_receive(keeper))
        continue;
}

static int descriptors_compare(const void *a, const void *b)
{
    return ((const struct stored_descriptor *)a)->descriptor -
           ((const struct stored_descriptor *)b)->descriptor;
}

/* Moves the descriptors to 3, 4 and so on, and closes all others. Taken in ascending order, each
 * moves down or stays, so none lands on one that has yet to move. */
static bool descriptors_line_up(struct keeper *keeper)
{
    int place = SD_LISTEN_FDS_START;

    qsort(keeper->store, keeper->count, sizeof(*keeper->store), descriptors_compare);
    for (size_t i = 0; i < keeper->count; i++, place++)
        if (dup2(keeper->store[i].descriptor, place) < 0 || fcntl(place, F_SETFD, 0) < 0)
            return false;
    closefrom(place);
    return true;
}

static bool setenv_number(const char *name, size_t number)
{
    char text[32];

    snprintf(text, sizeof(text), "%zu", number);
    return setenv(name, text, true) == 0;
}

static bool environment_set(const struct keeper *keeper)
{
    char *names = malloc(keeper->count * STORED_NAME_SIZE);
    char *end = names;

    if (!names)
        return false;
    for (size_t i = 0; i < keeper->count; i++) {
        end = stpcpy(end, keeper->store[i].name);
        *end++ = i + 1 < keeper->count ? ':' : '\0';
    }

    bool is_set = setenv("LISTEN_FDNAMES", names, true) == 0 &&
                  setenv_number("LISTEN_FDS", keeper->count) &&
                  setenv_number("LISTEN_PID", (size_t)getpid()) &&
                  setenv_number("FDSTORE", keeper->capacity) &&
                  setenv("NOTIFY_SOCKET", keeper->address.sun_path, true) == 0;
    free(names);
    return is_set;
}

pid_t keeper_fork(struct keeper *keeper)
{
    pid_t parent = getpid();

    /* The last daemon may have stored something just before it died. */
    keeper_receive(keeper);
    keeper->is_ready = false;

    pid_t pid = fork();
    if (pid != 0)
        return pid;

    keeper_store(keeper, keeper->listener, "listen");
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
        !descriptors_line_up(keeper) || !environment_set(keeper)) {
        log_line(LOG_CRIT, "cannot pass the kept descriptors on: %m");
        _exit(EXIT_FAILURE);
    }
    free(keeper->store);
    return 0;
}
