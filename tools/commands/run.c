/* heapctl run: gives a command a private daemon for as long as it runs. The daemon is
 * supervised, so its heaps outlast a crash.
 *
 * The daemon has a session of its own, so that Ctrl-C reaches the command alone and the daemon is
 * still there while the command tidies up. Both are told if heapctl is killed.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/call.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL = 128,
    DAEMON_WORDS = 11
};

struct launch {
    char folder[PATH_MAX - 16], socket[PATH_MAX];
    sigset_t watched, old_mask;
    pid_t self;
    pid_t daemon; /* 0 once it has been waited for */
    int daemon_status;
    int log; /* the daemon's output */
};

static int status_of(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EXIT_SIGNAL + WTERMSIG(wait_status);
}

/* Signals are blocked and waited for, so that none can cut the tidying short. */
static void signals_watch(struct launch *launch)
{
    static const int signals[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

    sigemptyset(&launch->watched);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&launch->watched, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &launch->watched, &launch->old_mask);
}

_Noreturn static void child_exec(const struct launch *launch, const char *const *words)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &launch->old_mask, NULL);
    if (getppid() == launch->self)
        execvp(words[0], (char *const *)words);
    int cause = errno;
    dprintf(STDERR_FILENO, "heapctl: cannot run %s: %s\n", words[0], strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The heapd that was built or installed with this heapctl. */
static bool daemon_locate(struct call *call, char path[PATH_MAX])
{
    if (!realpath("/proc/self/exe", path)) {
        call_refuse_errno(call, "cannot tell where heapctl is");
        return false;
    }
    char *name = strrchr(path, '/') + 1;
    snprintf(name, (size_t)(path + PATH_MAX - name), "heapd");
    return true;
}

static void daemon_start(struct call *call, struct launch *launch)
{
    static const char *const passed_on[] = {"--config", "--client-quota", "--user-quota"};
    char program[PATH_MAX];
    const char *words[DAEMON_WORDS] = {program, "--supervise", "--socket", launch->socket};
    size_t count = 4;

    if (!daemon_locate(call, program))
        return;
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        if (arg_given(call, passed_on[i])) {
            words[count++] = passed_on[i];
            words[count++] = arg_text(call, passed_on[i]);
        }
    }
    pid_t pid = fork();
    if (pid < 0)
        call_refuse_errno(call, "cannot start the daemon");
    if (pid > 0)
        launch->daemon = pid;
    if (pid)
        return;
    setsid();
    unsetenv("NOTIFY_SOCKET"); /* if there is one, it is meant for the command */
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(launch->log, STDOUT_FILENO);
    dup2(launch->log, STDERR_FILENO);
    child_exec(launch, words);
}

static void daemon_reap(struct launch *launch, int flags)
{
    int status;

    if (launch->daemon && waitpid(launch->daemon, &status, flags) > 0) {
        launch->daemon = 0;
        launch->daemon_status = status_of(status);
    }
}

/* True once it answers. A signal that comes first ends heapctl, as it would have ended the command.
 */
static bool daemon_await(struct call *call, struct launch *launch)
{
    heapd_client *client;
    int result;

    while ((result = heapd_connect(launch->socket, NULL, &client)) != 0) {
        int number = sigtimedwait(&launch->watched, NULL, &(struct timespec){.tv_nsec = 1000000});

        daemon_reap(launch, WNOHANG);
        if (!launch->daemon)
            call_refuse(call, HEAPD_E_NO_DAEMON, "the private daemon did not start");
        else if (number > 0 && number != SIGCHLD)
            call->status = EXIT_SIGNAL + number;
        else if (result != HEAPD_E_NO_DAEMON && result != HEAPD_E_GONE)
            call_check(call, result);
        if (call->status)
            return false;
    }
    heapd_disconnect(client);
    return true;
}

/* Shows the daemon's log if it has failed, or if its supervisor has had to restart it. */
static void log_show(const struct launch *launch, bool failed)
{
    static const char restart[] = "starting it again";
    off_t size = launch->log == STDERR_FILENO ? 0 : lseek(launch->log, 0, SEEK_END);
    char *log =
        size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, launch->log, 0) : MAP_FAILED;

    if (log == MAP_FAILED)
        return;
    if (failed || memmem(log, (size_t)size, restart, strlen(restart)))
        fwrite(log, 1, (size_t)size, stderr);
    munmap(log, (size_t)size);
}

static void daemon_stop(struct call *call, struct launch *launch)
{
    if (launch->daemon) {
        /* In this order: SIGCONT would cancel the stop that a leak checker needs at exit. */
        kill(launch->daemon, SIGCONT);
        kill(launch->daemon, SIGTERM);
        daemon_reap(launch, 0);
    }
    bool failed = launch->daemon_status && launch->daemon_status != EXIT_SIGNAL + SIGTERM;
    log_show(launch, failed);
    if (failed && !call->status)
        call_refuse(call, HEAPD_E_GONE, "the private daemon ended with status %d",
                    launch->daemon_status);
}

static int program_wait(const struct launch *launch, pid_t command)
{
    siginfo_t info;
    int status;

    while (waitpid(command, &status, WNOHANG) == 0) {
        if (sigwaitinfo(&launch->watched, &info) < 0 || info.si_signo == SIGCHLD)
            continue;
        /* The terminal sends Ctrl-C and Ctrl-\ to the command as well. */
        if (info.si_code != SI_KERNEL || (info.si_signo != SIGINT && info.si_signo != SIGQUIT))
            kill(command, info.si_signo);
    }
    return status_of(status);
}

static void program_launch(struct call *call, const struct launch *launch)
{
    size_t count = 0;

    while (arg_nth(call, "COMMAND", count))
        count++;
    const char **words = call_alloc(call, count + 1, sizeof(*words));
    if (!words)
        return;
    for (size_t i = 0; i < count; i++)
        words[i] = arg_nth(call, "COMMAND", i);

    pid_t pid = setenv("HEAPD_SOCKET", launch->socket, true) ? -1 : fork();
    if (pid < 0)
        call_refuse_errno(call, "cannot start the command");
    else if (pid)
        call->status = program_wait(launch, pid);
    else
        child_exec(launch, words);
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void launch_command(struct call *call)
{
    const char *parent = getenv("TMPDIR");
    struct launch launch = {.self = getpid()};

    answer_mute(call->answer);
    signals_watch(&launch);
    launch.log = arg_given(call, "--verbose") ? STDERR_FILENO : memfd_create("log", MFD_CLOEXEC);
    snprintf(launch.folder, sizeof(launch.folder), "%s/heapd-XXXXXX",
             parent && *parent == '/' ? parent : "/tmp");
    if (launch.log < 0 || !mkdtemp(launch.folder)) {
        call_refuse_errno(call, "cannot make %s", launch.folder);
        return;
    }
    snprintf(launch.socket, sizeof(launch.socket), "%s/heapd.sock", launch.folder);
    daemon_start(call, &launch);
    if (call_ok(call) && daemon_await(call, &launch))
        program_launch(call, &launch);
    daemon_stop(call, &launch);
    nftw(launch.folder, entry_remove, 4, FTW_DEPTH | FTW_PHYS);
}

static const struct command commands[] = {
    {.name = "run",
     .arguments =
         "[--config FILE] [--client-quota SIZE] [--user-quota SIZE] [--verbose] -- COMMAND...",
     .summary = "Give a command a private daemon for as long as it runs",
     .details = "The command finds the daemon through $HEAPD_SOCKET. Signals are passed on to it,\n"
                "and its exit status is heapctl's. The first three options are heapd's own. A\n"
                "daemon that crashes is restarted, with nothing lost.\n\n"
                "  --verbose  show the daemon's log, which otherwise appears only if it fails",
     .example = "run -- heapctl status",
     .perform = launch_command,
     .standalone = true},
};
COMMANDS_REGISTER(TOPIC_SCRIPTS, commands)
