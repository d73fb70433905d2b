/* `heapd --supervise` as a container's first process. */
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/fixture.h"
#include "tests/support/suite.h"

/* In the container: outlives a kill, and leaves an orphan for pid 1 to reap. */
static void tenant_work(void)
{
    heapd_client *client;
    int ends[2];
    pid_t orphan;

    WAIT_UNTIL(heapd_connect(NULL, NULL, &client) == 0);

    heapd_heap *heap = must_open(client, "kept", 0);
    void *block = pattern_new(heap, MIB(20), 1);
    pid_t first = (pid_t)status_of(client).daemon_pid;

    REQUIRE(first > 1 && kill(first, SIGKILL) == 0);
    WAIT_UNTIL((pid_t)status_of(client).daemon_pid != first);
    pattern_expect(block, MIB(20), 1);
    OK(heapd_free(heap, block));

    REQUIRE(pipe(ends) == 0);
    pid_t parent = process_fork();
    if (parent == 0) {
        orphan = fork();
        _exit(orphan > 0 && write(ends[1], &orphan, sizeof(orphan)) < 0);
    }
    REQUIRE(process_wait(parent) == 0 && read(ends[0], &orphan, sizeof(orphan)) > 0);
    WAIT_UNTIL(kill(orphan, 0) < 0);
}

/* The first child is pid 1, and the second its neighbour. */
static void container_use(void)
{
    pid_t supervisor = process_spawn(STRINGS(TEST_BIN_DIR "/heapd", "--supervise"), -1, -1, -1);
    pid_t tenant = process_fork();

    if (tenant == 0) {
        tenant_work();
        _exit(EXIT_SUCCESS);
    }
    REQUIRE(process_wait(tenant) == EXIT_SUCCESS);
    REQUIRE(kill(supervisor, SIGTERM) == 0 && process_wait(supervisor) == EXIT_SUCCESS);
}

/* Whether a process could make a pid namespace for its children, and then do the work, if any. */
static bool with_namespace(void (*work)(void))
{
    pid_t pid = process_fork();

    if (pid > 0)
        return process_wait(pid) == EXIT_SUCCESS;
    if (unshare(CLONE_NEWPID) < 0)
        _exit(EXIT_FAILURE);
    if (work)
        work();
    _exit(EXIT_SUCCESS);
}

TEST_IF(the_supervisor_works_as_pid_1, with_namespace(NULL), "the right to make a pid namespace")
{
    char *folder = folder_create();
    char *socket = text_format("%s/heapd.sock", folder);

    REQUIRE(setenv("HEAPD_SOCKET", socket, true) == 0);
    ck_assert(with_namespace(container_use));
    free(socket);
    folder_remove(folder);
}
