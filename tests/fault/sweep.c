/* Runs a script again and again, with a fault at the first call that can have one, then at the
 * second, and so on until none is left. A step that fails must leave things as they were before it,
 * and one that succeeds must leave them as it does when there is no fault. */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/fault/fixture.h"
#include "tests/fault/inject.h"
#include "tests/fault/script.h"
#include "tests/support/suite.h"

enum {
    MAX_STEPS = 64,
    /* Far fewer would mean that the wrappers have fallen out of the build. */
    FEWEST_CALLS = 50,
    /* Under sanitizers a start is slow, so a sweep that needs one each time skips most calls. */
    RESTART_STRIDE = FAULT_SANITIZED ? 7 : 1,
};

static struct fault *fault;
static uint64_t pictures[MAX_STEPS + 1]; /* before each step */
static _Atomic bool script_has_ended;

static uint64_t mix(uint64_t a, uint64_t b, uint64_t c)
{
    struct rng rng = {a};

    rng.state = rng_next(&rng) + b;
    rng.state = rng_next(&rng) + c;
    return rng_next(&rng);
}

static uint64_t heap_picture(const heapd_heap_info *info)
{
    uint64_t picture = mix(info->clients, info->flags, info->usage.held > 0);
    heapd_name_info *names;
    heapd_heap *heap;
    size_t count;

    if (heapd_open(observer, info->name, HEAPD_READ_ONLY, NULL, &heap) != 0)
        return 0;
    struct layout layout = layout_of(heap);
    for (uint64_t i = 0; i < layout.summary.block_count; i++) {
        const heapd_snapshot_block *block = &layout.blocks[i];

        if (block->state == HEAPD_BLOCK_LIVE || block->state == HEAPD_BLOCK_GUEST)
            picture += mix(block->requested, block->flags, block->holders);
    }
    OK(heapd_list_names(heap, &names, &count));
    free(names);
    free(layout.blocks);
    heapd_close(heap);
    return picture + count;
}

/* A digest of the clients, heaps, blocks, holds, names and spaces. It leaves out where blocks lie
 * and what is parked, since the library may do without a lease. */
static uint64_t picture_take(void)
{
    heapd_listing *listing;
    heapd_space_info *spaces;
    size_t count;

    OK(heapd_list(observer, &listing));
    uint64_t picture = mix(listing->client_count, listing->heap_count, listing->attachment_count);
    for (size_t i = 0; i < listing->heap_count; i++)
        picture += heap_picture(&listing->heaps[i]);
    free(listing);
    OK(heapd_list_spaces(observer, &spaces, &count));
    for (size_t i = 0; i < count; i++)
        picture += mix(spaces[i].used, spaces[i].generation, spaces[i].requests);
    free(spaces);
    return picture;
}

/* A client that failed to connect, or has disconnected, may take a moment to end. */
static void picture_expect(size_t index, const char *after)
{
    char *what = text_format("the state after %s, with a fault in %s", after, fault->call);

    for (uint64_t start = clock_now_ns(); picture_take() != pictures[index];)
        wait_pause(start, __FILE__, __LINE__, what);
    free(what);
}

static void setup(void)
{
    /* Polling would make the number of calls depend on time. */
    REQUIRE(setenv("HEAPD_POLL_US", "0", 1) == 0 && script_length <= MAX_STEPS);
    fault = fault_new();
    service_open(
        (struct test_daemon_options){.binary = FAULTY_DAEMON, .config = "[daemon]\npoll = 0\n"});
    pictures[0] = picture_take();
    for (size_t i = 0; i + 1 < script_length; i++) {
        OK(script_steps[i].run());
        pictures[i + 1] = picture_take();
    }
    OK(script_steps[script_length - 1].run());
    pictures[script_length] = pictures[0];
    service_expect_empty();
}

TEST_FIXTURE(setup, service_close)

/* The last is for a daemon that cannot tell whether its earlier replies have been read. */
static bool error_may_come_of_fault(int error)
{
    return error == HEAPD_E_SYSTEM || error == HEAPD_E_NO_DAEMON || error == HEAPD_E_BUSY;
}

/* Returns whether the step failed at first. */
static bool step_run(size_t index, enum fault_kind kind)
{
    const struct script_step *step = &script_steps[index];
    bool is_armed = !fault_has_struck(fault);

    fault->kind = kind;
    int error = step->run();
    fault->kind = FAULT_NONE;

    if (error) {
        if (!is_armed || !fault_has_struck(fault) || kind == FAULT_DAEMON_DIES ||
            !error_may_come_of_fault(error))
            test_fail("%s gave %s, with a fault in %s: %s", step->name, heapd_error_name(error),
                      fault->call, heapd_last_message());
        picture_expect(index, step->name);
        OK(step->run());
    }
    if (is_armed && fault_has_struck(fault))
        picture_expect(index + 1, step->name);
    return error;
}

static void *daemon_revive(void *unused)
{
    WAIT_UNTIL(script_has_ended || fault_has_struck(fault));
    if (fault_has_struck(fault)) {
        REQUIRE(test_daemon_wait_exit(server) == 128 + SIGKILL);
        test_daemon_restart(server);
    }
    return unused;
}

/* Returns how many steps failed. */
static unsigned script_run(enum fault_kind kind)
{
    unsigned failures = 0;
    pthread_t reviver = 0;

    script_has_ended = false;
    REQUIRE(kind != FAULT_DAEMON_DIES || pthread_create(&reviver, NULL, daemon_revive, NULL) == 0);
    for (size_t i = 0; i < script_length; i++)
        failures += step_run(i, kind);
    OK(heapd_sync(observer)); /* after which no call that was counted is still under way */
    script_has_ended = true;
    REQUIRE(kind != FAULT_DAEMON_DIES || pthread_join(reviver, NULL) == 0);
    return failures;
}

static void sweep(enum fault_kind kind, const char *what)
{
    size_t ours = process_descriptors(getpid());
    size_t theirs = process_descriptors(server->pid);
    size_t resumed = kind == FAULT_DAEMON_DIES;
    unsigned failures = 0;
    int64_t calls = 0;

    do {
        fault->countdown = calls += kind == FAULT_DAEMON_DIES ? RESTART_STRIDE : 1;
        failures += script_run(kind);
        service_expect_empty();
        /* A client that has resumed has a second socket, which the daemon watches with a pidfd. */
        ck_assert_uint_le(process_descriptors(getpid()), ours + resumed);
        WAIT_UNTIL(process_descriptors(server->pid) <= theirs + 2 * resumed);
    } while (fault_has_struck(fault));
    printf("%s, up to call %" PRId64 ": %u steps failed\n", what, calls - 1, failures);
    ck_assert_int_gt(calls, FEWEST_CALLS);
}

TEST(a_failure_of_any_call_in_the_daemon_changes_nothing)
{
    sweep(FAULT_DAEMON_FAILS, "the daemon failed");
}
END_TEST

TEST(a_failure_of_any_call_in_the_library_changes_nothing)
{
    sweep(FAULT_LIBRARY_FAILS, "the library failed");
}
END_TEST

TEST(a_kill_at_any_call_in_the_daemon_goes_unnoticed)
{
    sweep(FAULT_DAEMON_DIES, "the daemon died");
}
END_TEST

/* Returns whether the daemon served. */
static bool daemon_start_with_fault(enum fault_kind kind)
{
    fault->kind = kind;
    test_daemon_launch(server);
    bool served = test_daemon_wait_ready(server);
    fault->kind = FAULT_NONE;
    return served;
}

TEST_LOOP(a_failure_or_a_kill_at_any_call_of_recovery_loses_nothing, 2)
{
    enum fault_kind kind = _i ? FAULT_DAEMON_DIES : FAULT_DAEMON_FAILS;
    size_t middle = script_length * 2 / 3;
    int64_t calls = 0;

    for (size_t i = 0; i < middle; i++)
        OK(script_steps[i].run());
    do {
        test_daemon_kill(server);
        fault->countdown = calls += RESTART_STRIDE;
        if (!daemon_start_with_fault(kind)) {
            ck_assert_int_eq(test_daemon_wait_exit(server), _i ? 128 + SIGKILL : EXIT_FAILURE);
            test_daemon_restart(server);
        }
        picture_expect(middle, "recovery");
    } while (fault_has_struck(fault));
    for (size_t i = middle; i < script_length; i++)
        OK(script_steps[i].run());
    service_expect_empty();
    printf("recovery had a fault, up to call %" PRId64 "\n", calls - 1);
    ck_assert_int_gt(calls, FEWEST_CALLS);
}
END_TEST
