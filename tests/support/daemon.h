/* A private daemon for a test or a benchmark, in a temporary folder. It never outlives the thread
 * that started it. Whatever goes wrong fails the test and prints the daemon's log. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum {
    TEST_STORE_SIZE = 16384,   /* as the shipped units have it */
    STORED_FOR_ONE_CLIENT = 2, /* with no heap: the state, and that client's socket */
};

/* The lists end with NULL (see STRINGS), and are read again at each launch. */
struct test_daemon_options {
    const char *binary;      /* this build's heapd by default */
    const char *const *args; /* after --socket and --config */
    const char *const
        *wrapper;           /* a command that runs the daemon in its own process, as prlimit does */
    const char *const *env; /* NAME=VALUE */
    const char *config;     /* the text of the configuration file */
    /* If not 0, a stand-in for systemd holds the socket, and a store of so many descriptors. */
    unsigned store_size;
};

struct test_daemon {
    struct test_daemon_options options; /* may be changed between launches */
    pid_t pid;                          /* 0 while it is not running */
    char *folder, *socket, *config_path, *log_path;
    char *log;
    pid_t manager_pid;
    int manager_fd;
};

/* Returns once the daemon serves. `options` may be NULL. */
struct test_daemon *test_daemon_start(const struct test_daemon_options *options);
/* Stops it, and removes its folder. */
void test_daemon_free(struct test_daemon *daemon);

/* `kill -9`. Fails if the daemon had already ended in another way. The store stays. */
void test_daemon_kill(struct test_daemon *daemon);
/* SIGTERM. Fails unless it exits with 0, as it does not after a sanitizer's report. The store
 * stays. */
void test_daemon_terminate(struct test_daemon *daemon);
/* Waits for a daemon that ends by itself, and gives its status as process_wait does. */
int test_daemon_wait_exit(struct test_daemon *daemon);
/* `systemctl stop`: terminates it if it runs, and drops the store and the socket. */
void test_daemon_stop(struct test_daemon *daemon);

/* Runs an ended daemon again, with whatever the store holds, and does not wait. */
void test_daemon_launch(struct test_daemon *daemon);
/* After a launch. False if the daemon ended before it served: test_daemon_wait_exit comes next. */
bool test_daemon_wait_ready(struct test_daemon *daemon);
/* `systemctl restart`: terminates it if it runs, launches it, and waits until it serves. */
void test_daemon_restart(struct test_daemon *daemon);

/* Rewrites the configuration file and, if the daemon runs, sends SIGHUP. Does not wait. */
void test_daemon_reload(struct test_daemon *daemon, const char *config);
/* All that its launches have logged. Valid until the next call. */
const char *test_daemon_log(struct test_daemon *daemon);
/* How many descriptors the store holds. */
size_t test_daemon_stored(struct test_daemon *daemon);
/* A plain stream connection to its socket, or -1. */
int test_daemon_connect(const struct test_daemon *daemon);
