/* Starts, captures and ends child processes. Output goes to memfds, so no pipe can fill up. */
#include "tests/support/process.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.h"

pid_t process_fork(void)
{
    pid_t parent = getpid();

    fflush(NULL);
    pid_t pid = fork();

    REQUIRE(pid >= 0);
    /* A child in a new pid namespace sees its parent as 0. */
    if (pid == 0)
        REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && (getppid() == parent || getppid() == 0));
    return pid;
}

pid_t process_spawn(const char *const *argv, int in, int out, int err)
{
    const int standard[] = {in, out, err};
    pid_t pid = process_fork();

    if (pid > 0)
        return pid;
    for (int fd = 0; fd < 3; fd++)
        REQUIRE(standard[fd] < 0 || dup2(standard[fd], fd) == fd);
    closefrom(3);
    execvp(argv[0], (char *const *)argv);
    test_fail("cannot run %s: %m", argv[0]);
}

int process_wait(pid_t pid)
{
    int status;

    REQUIRE(pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool process_has_ended(pid_t pid)
{
    siginfo_t info = {0};

    REQUIRE(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0);
    return info.si_pid != 0;
}

int process_kill(pid_t pid)
{
    REQUIRE(pid > 0 && kill(pid, SIGKILL) == 0);
    return process_wait(pid);
}

size_t process_memory(pid_t pid, const char *field)
{
    char *path = text_format("/proc/%d/status", pid);
    char *status = file_read(path, NULL);
    const char *line = strstr(status, field);

    REQUIRE(line);
    size_t kib = strtoul(line + strlen(field) + 1, NULL, 10);
    free(status);
    free(path);
    return kib * 1024;
}

size_t process_descriptors(pid_t pid)
{
    char *pattern = text_format("/proc/%d/fd/*", pid);
    glob_t found;

    REQUIRE(glob(pattern, GLOB_NOSORT, NULL, &found) == 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    free(pattern);
    return count;
}

void process_raise_descriptor_limit(void)
{
    struct rlimit files;

    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &files) == 0);
}

void *process_shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}

void process_become(uid_t uid, gid_t extra_group)
{
    REQUIRE(setgroups(extra_group ? 1 : 0, &extra_group) == 0 && setgid(uid) == 0 &&
            setuid(uid) == 0);
    /* A change of user clears both: the death with the parent, and our access to /proc/self. */
    REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

static int capture_create(const char *text)
{
    int fd = memfd_create("capture", MFD_CLOEXEC);

    REQUIRE(fd >= 0 && pwrite(fd, text, strlen(text), 0) == (ssize_t)strlen(text));
    /* Or processes that share the descriptor could write over each other. */
    REQUIRE(fcntl(fd, F_SETFL, O_APPEND) == 0);
    return fd;
}

static void capture_read(int fd, char **text, size_t *size)
{
    char *path = text_format("/proc/self/fd/%d", fd);

    free(*text);
    *text = file_read(path, size);
    free(path);
}

struct program program_start(const char *const *argv, const char *input)
{
    struct program program = {.out_fd = capture_create(""), .err_fd = capture_create("")};
    int in = capture_create(input ? input : "");

    program.pid = process_spawn(argv, in, program.out_fd, program.err_fd);
    close(in);
    return program;
}

const char *program_output(struct program *program)
{
    capture_read(program->out_fd, &program->out, &program->out_size);
    capture_read(program->err_fd, &program->err, NULL);
    return program->out;
}

void program_finish(struct program *program)
{
    program->status = process_wait(program->pid);
    program->pid = 0;
    program_output(program);
}

struct program program_run(const char *const *argv, const char *input)
{
    struct program program = program_start(argv, input);

    program_finish(&program);
    return program;
}

void program_free(struct program *program)
{
    if (program->pid)
        process_kill(program->pid);
    close(program->out_fd);
    close(program->err_fd);
    free(program->out);
    free(program->err);
    *program = (struct program){.out_fd = -1, .err_fd = -1};
}
