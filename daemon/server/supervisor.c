/* The supervisor takes signals through a descriptor. That also makes it work as a container's pid
 * 1, to which the kernel delivers no signal that would have its default effect. */
#include "daemon/server/supervisor.h"

#include "daemon/base/log.h"
#include "daemon/server/keeper.h"
#include "daemon/server/listener.h"
#include "util/arithmetic.h"
#include "util/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STORE_CAPACITY = 16384, /* as in the systemd units */
    OWN_DESCRIPTORS = 16,
    /* The least time from one start to the next: after a daemon that served, and one that did not.
     */
    RESTART_MS = 100,
    RETRY_MS = 1000,
    STOP_MS = 5000, /* for a daemon to stop, before it is killed */
};

static struct supervisor {
    struct keeper keeper;
    int signals;
    sigset_t daemons_mask;
    pid_t daemon; /* 0 while there is none */
    uint64_t started_ms;
    /* When to start the next daemon, or to kill one that has been told to stop. */
    uint64_t deadline_ms;
    bool has_served, owes_reload, is_stopping;
    int exit_status;
} supervisor;

static uint64_t clock_ms(void)
{
    return clock_now() / NS_PER_MS;
}

/* A stored descriptor must not take the place of a closed standard stream. */
static bool standard_streams_open(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return refuse_errno("open /dev/null");
    return true;
}

static bool signals_open(void)
{
    static const int taken[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    sigset_t mask;

    sigemptyset(&mask);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(&mask, taken[i]);
    sigprocmask(SIG_BLOCK, &mask, &supervisor.daemons_mask);
    signal(SIGCHLD, SIG_DFL); /* if our parent had it ignored, we would hear of no death */
    signal(SIGPIPE, SIG_IGN);
    supervisor.signals = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
    return supervisor.signals >= 0 || refuse_errno("watch for signals");
}

static bool supervisor_init(const char *socket_path)
{
    struct rlimit files = {0};

    if (!standard_streams_open() || !signals_open())
        return false;
    getrlimit(RLIMIT_NOFILE, &files);

    size_t capacity = min_u64(STORE_CAPACITY, room_under(files.rlim_cur, OWN_DESCRIPTORS));
    int listener = listener_bind(socket_path);
    return listener >= 0 && keeper_init(&supervisor.keeper, listener, socket_path, capacity);
}

/* Returns true in the new daemon. */
static bool daemon_start(void)
{
    pid_t pid = keeper_fork(&supervisor.keeper);

    if (pid == 0)
        return true;
    supervisor.started_ms = clock_ms();
    supervisor.owes_reload = false;
    if (pid > 0) {
        supervisor.daemon = pid;
    } else {
        log_line(LOG_ERR, "cannot start the daemon: %m");
        supervisor.deadline_ms = supervisor.started_ms + RETRY_MS;
    }
    return false;
}

static void daemon_ended(int status)
{
    keeper_receive(&supervisor.keeper);
    supervisor.daemon = 0;
    supervisor.has_served |= supervisor.keeper.is_ready;
    if (supervisor.is_stopping || (!supervisor.has_served && WIFEXITED(status))) {
        supervisor.is_stopping = true;
        supervisor.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SUCCESS;
        return;
    }
    if (WIFEXITED(status))
        log_line(LOG_WARNING, "the daemon exited with status %d; starting it again",
                 WEXITSTATUS(status));
    else
        log_line(LOG_WARNING, "the daemon died of SIG%s; starting it again",
                 sigabbrev_np(WTERMSIG(status)) ?: "RT");
    supervisor.deadline_ms =
        supervisor.started_ms + (supervisor.keeper.is_ready ? RESTART_MS : RETRY_MS);
}

/* As pid 1, the supervisor also inherits the orphans of other programs. */
static void children_reap(void)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == supervisor.daemon)
            daemon_ended(status);
}

static void daemon_signal(int signal)
{
    if (supervisor.daemon)
        kill(supervisor.daemon, signal);
}

static void signals_take(void)
{
    struct signalfd_siginfo info;

    while (read(supervisor.signals, &info, sizeof(info)) == sizeof(info)) {
        if (info.ssi_signo == SIGCHLD) {
            children_reap();
        } else if (info.ssi_signo == SIGHUP) {
            supervisor.owes_reload = true;
        } else if (!supervisor.is_stopping) {
            supervisor.is_stopping = true;
            supervisor.deadline_ms = clock_ms() + STOP_MS;
            daemon_signal(SIGTERM);
            daemon_signal(SIGCONT);
        }
    }
}

static void events_await(void)
{
    struct pollfd events[] = {{.fd = supervisor.signals, .events = POLLIN},
                              {.fd = supervisor.keeper.notifications, .events = POLLIN}};
    bool has_deadline = !supervisor.daemon || supervisor.is_stopping;

    poll(events, COUNT_OF(events),
         has_deadline ? (int)room_under(supervisor.deadline_ms, clock_ms()) : -1);
    keeper_receive(&supervisor.keeper);
    if (events[0].revents)
        signals_take();

    /* SIGHUP would kill a daemon that is still starting. */
    if (supervisor.owes_reload && supervisor.keeper.is_ready) {
        supervisor.owes_reload = false;
        daemon_signal(SIGHUP);
    }
}

void supervise(const char *socket_path)
{
    if (!supervisor_init(socket_path)) {
        log_line(LOG_CRIT, "%s", refusal.message);
        listener_close();
        exit(EXIT_FAILURE);
    }
    while (supervisor.daemon || !supervisor.is_stopping) {
        bool is_due = clock_ms() >= supervisor.deadline_ms;

        if (is_due && supervisor.is_stopping) {
            log_line(LOG_WARNING, "the daemon did not stop within %d s; killing it",
                     STOP_MS / 1000);
            daemon_signal(SIGKILL);
            supervisor.deadline_ms += STOP_MS;
        } else if (is_due && !supervisor.daemon && daemon_start()) {
            sigprocmask(SIG_SETMASK, &supervisor.daemons_mask, NULL);
            return;
        }
        events_await();
    }
    keeper_deinit(&supervisor.keeper);
    listener_close();
    exit(supervisor.exit_status);
}
