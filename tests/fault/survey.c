/* Kills in the midst of snapshots that are large enough to be taken off the daemon's loop. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/fault/fixture.h"
#include "tests/support/process.h"
#include "tests/support/suite.h"

enum {
    ORPHANS = 30000,
    KILLS = 60
};

/* Each orphan has a record of its own. */
static void orphans_make(void)
{
    heapd_client *client = client_new();
    heapd_heap *own = must_open(client, "large", 0);

    for (int i = 0; i < ORPHANS; i++)
        OK(RESULT_OF(heapd_share(own, pattern_new(own, PATTERN_MIN, 1))));
    heapd_disconnect(client);
}

/* Returns once it has the heap open. */
static pid_t surveyor_start(void)
{
    pid_t pid = process_fork();

    if (pid > 0) {
        REQUIRE(waitpid(pid, NULL, WUNTRACED) == pid && kill(pid, SIGCONT) == 0);
        return pid;
    }

    heapd_heap *own = must_open(client_new(), "large", 0);
    raise(SIGSTOP);
    for (;;) {
        REQUIRE(live_blocks_in(own) == ORPHANS);
        OK(heapd_validate(own));
    }
}

TEST(a_survey_that_is_cut_short_leaves_nothing_behind)
{
    struct rng rng = rng_seed(0);

    service_open((struct test_daemon_options){.config = "[daemon]\ndecay = 1ms\n"});
    heapd_heap *heap = must_open(observer, "large", HEAPD_TEMPORARY);
    orphans_make();

    pid_t steady = surveyor_start();
    for (int i = 0; i < ROUNDS(KILLS); i++) {
        pid_t victim = surveyor_start();

        sleep_us(rng_below(&rng, 15000));
        if (i < ROUNDS(KILLS) / 2 && i % 2)
            server_crash();
        ck_assert_int_eq(process_kill(victim), 128 + SIGKILL);
    }
    ck_assert_uint_eq(live_blocks_in(heap), ORPHANS);
    /* The heap ends with its last client, under that client's survey. */
    heapd_close(heap);
    ck_assert_int_eq(process_kill(steady), 128 + SIGKILL);
    service_expect_empty();
    service_close();
}
END_TEST
