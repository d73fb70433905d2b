/* Child processes for tests and benchmarks. Each is killed when the thread that started it ends.
 *
 * A status is as in the shell: the exit code, or 128 plus the signal. TEST_BIN_DIR, as in
 * TEST_BIN_DIR "/heapctl", holds this build's programs; TEST_SOURCE_DIR is the top of the tree.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* As fork(), and the child dies with its parent. */
pid_t process_fork(void);
/* Runs a program, looked up in $PATH, on three descriptors; -1 inherits ours. */
pid_t process_spawn(const char *const *argv, int in, int out, int err);
/* Waits for the child's end, and gives its status. */
int process_wait(pid_t pid);
/* Whether process_wait would return at once. */
bool process_has_ended(pid_t pid);
/* SIGKILL, then process_wait. */
int process_kill(pid_t pid);
/* Bytes that a line of /proc/PID/status gives, such as "RssAnon". */
size_t process_memory(pid_t pid, const char *field);

/* How many descriptors it has open. */
size_t process_descriptors(pid_t pid);
/* Lets this process open as many descriptors as its hard limit allows. */
void process_raise_descriptor_limit(void);
/* Zeroed memory that forked children share. Give it back with munmap. */
void *process_shared_memory(size_t size);
/* In a child of root: takes that uid and gid, and one more group unless `extra_group` is 0. */
void process_become(uid_t uid, gid_t extra_group);

/* A program whose output is captured. */
struct program {
    pid_t pid;
    int out_fd, err_fd;
    int status; /* once it has finished */
    char *out, *err;
    size_t out_size;
};

/* `input` is all of its standard input, and may be NULL. */
struct program program_start(const char *const *argv, const char *input);
/* Brings `out` and `err` up to date, and gives `out`. */
const char *program_output(struct program *program);
/* Waits for its end, and sets `status`, `out` and `err`. */
void program_finish(struct program *program);
/* Start and finish in one. */
struct program program_run(const char *const *argv, const char *input);
/* Kills it if it has not finished. */
void program_free(struct program *program);
