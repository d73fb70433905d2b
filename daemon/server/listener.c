/* Binding the socket, and accepting connections even when descriptors run out. */
#include "daemon/server/listener.h"

#include "daemon/server/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_TURN = 16
};

static uv_poll_t poll_handle;
static int listener = -1;
/* Given up for a moment when there are no others, so that a client can be told why not. */
static int spare = -1;
static const char *bound_path;
static struct stat bound_file;

static int listener_accept(void)
{
    return accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static void listener_turn_away(void)
{
    refuse_errno("take a connection");
    close(spare);

    int socket = listener_accept();
    if (socket >= 0)
        connection_turn_away(socket, NULL, 0);
    spare = fcntl(listener, F_DUPFD_CLOEXEC, 0);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)poll;
    (void)status;
    (void)events;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = listener_accept();

        if (socket < 0) {
            if (errno == EMFILE || errno == ENFILE)
                listener_turn_away();
            return;
        }
        connection_accept(socket);
    }
}

static bool path_clear(const struct sockaddr_un *address)
{
    const char *path = address->sun_path;
    struct stat status;

    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return refuse(HEAPD__ERROR__EXISTS, "%s exists, and is not a socket", path);

    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool dead = connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
                errno == ECONNREFUSED;
    close(probe);
    if (!dead)
        return refuse(HEAPD__ERROR__BUSY, "another daemon is already listening on %s", path);
    unlink(path);
    return true;
}

static bool path_listen(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!path[0] || strlen(path) >= sizeof(address.sun_path))
        return refuse(HEAPD__ERROR__INVALID,
                      "a socket's path must have 1 to %zu bytes, and %s has %zu",
                      sizeof(address.sun_path) - 1, path, strlen(path));
    memcpy(address.sun_path, path, strlen(path));
    if (!path_clear(&address))
        return false;

    /* Anyone may connect: each heap's mode says what they may open. */
    mode_t mask = umask(S_IXUSR | S_IXGRP | S_IXOTH);
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool bound = listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0;
    umask(mask);
    if (!bound || listen(listener, SOMAXCONN) < 0 || lstat(path, &bound_file) < 0)
        return refuse(HEAPD__ERROR__SYSTEM, "cannot listen on %s: %s", path, strerror(errno));
    bound_path = path;
    return true;
}

int listener_bind(const char *path)
{
    return path_listen(path) ? listener : -1;
}

bool listener_open(const char *path)
{
    bound_path = NULL; /* a supervisor's socket is the supervisor's to remove */
    listener = store_claim_listener();
    if (listener < 0 && !path_listen(path))
        return false;
    spare = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    if (spare < 0 || uv_poll_init(uv_default_loop(), &poll_handle, listener) < 0)
        return refuse_errno("watch its socket");
    uv_poll_start(&poll_handle, UV_READABLE, on_connection);
    log_line(LOG_INFO, "version " HEAPD_VERSION " is listening on %s",
             bound_path ? bound_path : "the service manager's socket");
    return true;
}

void listener_close(void)
{
    struct stat file;

    /* Someone may have removed it, and another daemon bound the path since. */
    if (bound_path && lstat(bound_path, &file) == 0 && file.st_ino == bound_file.st_ino)
        unlink(bound_path);
}
