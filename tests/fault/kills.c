/* The daemon, or its clients, are killed at random moments under a checked load. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/fault/inject.h"
#include "tests/fault/load.h"
#include "tests/support/process.h"
#include "tests/support/suite.h"

enum {
    DAEMON_KILLS = 500,
    CLIENT_KILLS = 1000,
    DAEMON_WORKERS = 3
};

static struct load *load;
static struct rng rng;

static void load_start(const char *binary, unsigned workers)
{
    service_open((struct test_daemon_options){.binary = binary, .config = LOAD_CONFIG});
    rng = rng_seed(0);
    load = load_new();
    for (unsigned i = 0; i < workers; i++)
        load_spawn(load, i, rng_next(&rng));
}

static void load_report(void)
{
    uint64_t steps = 0;

    for (int i = 0; i < LOAD_WORKERS; i++)
        steps += load->workers[i].steps;
    printf("%" PRIu64 " steps, %" PRIu64 " audits, %" PRIu64 " refusals by the quota\n", steps,
           load->audits, load->quota_refusals);
    ck_assert_uint_gt(load->audits, 0);
    service_expect_empty();
    service_close();
}

TEST_FIXTURE(NULL, load_report)

/* Recovery is the last part of a start, so the kill comes in its second half. */
static void daemon_kill_while_starting(uint64_t start_us)
{
    test_daemon_launch(server);
    sleep_us(rng_between(&rng, start_us / 2, start_us));
    test_daemon_kill(server);
}

TEST(daemon_kills_at_random_moments_lose_nothing)
{
    load_start(NULL, DAEMON_WORKERS);
    for (uint64_t kills = 0, start_us = 0; kills < ROUNDS(DAEMON_KILLS); kills++) {
        load_expect_progress(load, (unsigned)(kills % DAEMON_WORKERS), 1);
        sleep_us(rng_below(&rng, 5000));
        test_daemon_kill(server);
        if (kills % 4 == 3)
            daemon_kill_while_starting(start_us);

        uint64_t began = clock_now_ns();
        test_daemon_restart(server);
        start_us = (clock_now_ns() - began) / 1000;
    }
    ck_assert_uint_eq(load_finish(load), 0);
}
END_TEST

/* A kill by the clock seldom comes between a request's changes and their commit. These often do. */
TEST(daemon_kills_at_random_calls_lose_nothing)
{
    struct fault *fault = fault_new();

    load_start(FAULTY_DAEMON, DAEMON_WORKERS);
    fault->countdown = 1;
    fault->kind = FAULT_DAEMON_DIES;
    for (unsigned kills = 0; kills < ROUNDS(DAEMON_KILLS); kills++) {
        WAIT_UNTIL(fault_has_struck(fault));
        ck_assert_int_eq(test_daemon_wait_exit(server), 128 + SIGKILL);
        fault->countdown = (int64_t)rng_between(&rng, 1, 1000);
        if (kills + 1 == ROUNDS(DAEMON_KILLS))
            fault->kind = FAULT_NONE;
        test_daemon_launch(server);
    }
    ck_assert_uint_eq(load_finish(load), 0);
}
END_TEST

/* Whether all that is left of the process's clients is blocks that they shared. */
static bool process_is_reclaimed(pid_t pid)
{
    heapd_listing *listing;
    bool reclaimed = true;

    OK(heapd_list(observer, &listing));
    struct layout layout = layout_of(load->heap);
    for (size_t i = 0; i < listing->client_count; i++) {
        const heapd_client_info *client = &listing->clients[i];
        uint64_t shared = 0;

        if (client->pid != (uint32_t)pid)
            continue;
        for (uint64_t b = 0; b < layout.summary.block_count; b++)
            if (layout.blocks[b].owner == client->id && layout.blocks[b].flags & HEAPD_BLOCK_SHARED)
                shared += layout.blocks[b].size;
        reclaimed &= client->ended && client->usage.charged == shared && client->usage.held == 0;
    }
    free(layout.blocks);
    free(listing);
    return reclaimed;
}

static void worker_stop(pid_t pid)
{
    int status;

    REQUIRE(kill(pid, SIGSTOP) == 0 && waitpid(pid, &status, WUNTRACED) == pid);
    REQUIRE(WIFSTOPPED(status));
    load_expect_progress(load, 0, 1);
    OK(heapd_trim(load->heap));
    OK(heapd_validate(load->heap));
    REQUIRE(kill(pid, SIGCONT) == 0);
}

/* Worker 0 is never harmed. Two others take turns, so that a victim has had time to get going. */
TEST(client_kills_and_stops_at_random_moments_harm_no_other)
{
    load_start(NULL, 3);
    for (unsigned kills = 0; kills < ROUNDS(CLIENT_KILLS); kills++) {
        unsigned victim = 1 + kills % 2;
        pid_t pid = load->workers[victim].pid;

        sleep_us(rng_below(&rng, 2000));
        if (rng_below(&rng, 2)) {
            worker_stop(pid);
            sleep_us(rng_below(&rng, 1000));
        }
        ck_assert_int_eq(process_kill(pid), 128 + SIGKILL);
        WAIT_UNTIL(process_is_reclaimed(pid));
        load_spawn(load, victim, rng_next(&rng));
    }
    /* Each of a victim's two threads may have had one shared block in its hands. */
    ck_assert_uint_le(load_finish(load), 2 * ROUNDS(CLIENT_KILLS));
}
END_TEST
