/* Tools and a running emulator: batches, pauses, and writes that it hears of. */
#include "tests/space/fixture.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

TEST(a_batch_never_sees_the_two_values_unequal)
{
    uint32_t values[2];
    heapd_access reads[] = {{HEAPD_ACCESS_READ, DATA, 4, &values[0]},
                            {HEAPD_ACCESS_READ, DATA + 8, 4, &values[1]}};

    game_start(0);
    heapd_space *seen = space_attach("game", HEAPD_READ_ONLY);
    for (int i = 0; i < 300; i++) {
        uint64_t frame;

        OK(heapd_batch(seen, reads, 2, FOR_EVER, &frame));
        REQUIRE(values[0] == values[1] && values[0] == frame);
    }
}

TEST_LOOP(a_batch_is_all_or_nothing_with_an_owner_without_one_and_for_the_owner, 3)
{
    if (_i == 0)
        game_start(0);

    heapd_space *space = _i == 0 ? space_attach("game", 0)
                                 : space_create(tool, "game", HEAPD_PROFILE_HLE,
                                                _i == 1 ? HEAPD_SPACE_OWNERLESS : 0);
    uint32_t value = 0x100;
    heapd_access accesses[] = {{HEAPD_ACCESS_WRITE, DATA + 32, 4, &value},
                               {HEAPD_ACCESS_EXPECT, DATA + 64, 4, &value}};

    assert_refused(heapd_batch(space, accesses, 2, FOR_EVER, NULL), HEAPD_E_MISMATCH, "0x08000041");
    accesses[1] = (heapd_access){HEAPD_ACCESS_WRITE, TEXT, 4, &value};
    assert_refused(heapd_batch(space, accesses, 2, FOR_EVER, NULL), HEAPD_E_FAULT, "0x00100000");
    ck_assert_uint_eq(load(space, DATA + 32), 0);
    accesses[1].kind = HEAPD_ACCESS_PATCH;
    OK(heapd_batch(space, accesses, 2, FOR_EVER, NULL));
    ck_assert_uint_eq(load(space, DATA + 32) + load(space, TEXT), 0x200);
    ck_assert_uint_eq(info_of(space).exec_generation, 1);
}

TEST(a_batch_that_times_out_never_runs)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_HLE, 0);
    heapd_access write = {HEAPD_ACCESS_WRITE, DATA, 1, "x"};

    assert_refused(heapd_batch(space_attach("game", 0), &write, 1, 1, NULL), HEAPD_E_TIMEOUT,
                   "frame point");
    OK(heapd_frame(space));
    ck_assert_uint_eq(load(space, DATA), 0);
}

struct writes {
    heapd_segment seen[8];
    size_t count;
};

static void write_add(void *context, uint32_t address, uint64_t size)
{
    struct writes *writes = context;

    REQUIRE(writes->count < COUNT_OF(writes->seen));
    writes->seen[writes->count++] = (heapd_segment){address, (uint32_t)size};
}

TEST(the_owner_hears_of_each_alias_of_a_write_and_of_everything_after_too_many)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_OLD3DS, 0);
    heapd_space *seen = space_attach("game", 0);
    struct writes writes = {0};
    const heapd_segment expected[] = {{DATA + 4, 4}, {0x09000004, 4}, {TEXT + 8, 2}};

    succeed(control(space, HEAPD_OP_MAP, 0x09000000, DATA, PAGE, 3));
    OK(heapd_set_hooks(space, &(heapd_hooks){.struct_size = sizeof(heapd_hooks),
                                             .context = &writes,
                                             .written = write_add}));
    OK(heapd_store32(seen, DATA + 4, 1));
    ck_assert_int_eq(heapd_write(seen, TEXT + 8, "ab", 2), HEAPD_E_FAULT);
    ck_assert_uint_eq(info_of(seen).exec_generation, 0);
    OK(heapd_patch(seen, TEXT + 8, "ab", 2));
    ck_assert_uint_eq(info_of(seen).exec_generation, 1);
    OK(heapd_frame(space));
    ck_assert_uint_eq(writes.count, 3);
    ck_assert_mem_eq(writes.seen, expected, sizeof(expected));

    writes.count = 0;
    for (int i = 0; i < 1100; i++)
        OK(heapd_store8(seen, DATA, 1));
    OK(heapd_frame(space));
    ck_assert_uint_eq(writes.count, 7);
    ck_assert_uint_eq(writes.seen[0].size, PAGE);
}

TEST(a_pause_holds_the_owner_and_a_step_runs_exactly_so_many_frames)
{
    uint32_t registers[HEAPD_REGISTERS];

    game_start(0);
    heapd_space *first = space_attach("game", 0);
    heapd_space *second = space_attach("game", 0);
    OK(heapd_wait_frame(first, FOR_EVER, NULL));
    OK(heapd_pause(first, FOR_EVER));

    uint32_t frames = game.frames;
    ck_assert_uint_eq(heapd_space_events(second), HEAPD_EVENT_PAUSE);
    ck_assert_int_eq(heapd_wait_frame(second, 20, NULL), HEAPD_E_TIMEOUT);
    OK(heapd_batch(second, NULL, 0, FOR_EVER, NULL));
    OK(heapd_step(second, 3, FOR_EVER));
    OK(heapd_get_registers(second, registers));
    ck_assert_uint_eq(registers[0], frames + 3);
    OK(heapd_resume(second, false));
    ck_assert(info_of(second).paused && game.frames == frames + 3);
    OK(heapd_resume(second, true));
    game_wait_for_progress();
    OK(heapd_step(first, 1, FOR_EVER));
    heapd_space_close(first);
    game_wait_for_progress();
}

static pid_t tool_fork(void (*work)(heapd_space *space))
{
    heapd_space *space = NULL;
    pid_t pid = process_fork();

    if (pid == 0) {
        heapd_client *client = client_new();

        WAIT_UNTIL(heapd_space_attach(client, "game", 0, &space) == 0);
        for (;;)
            work(space);
    }
    return pid;
}

static void pause_for_ever(heapd_space *space)
{
    OK(heapd_pause(space, FOR_EVER));
    pause();
}

TEST(a_step_that_times_out_says_how_far_it_got_and_leaves_no_pause)
{
    game_start(0);
    heapd_space *seen = space_attach("game", 0);
    WAIT_UNTIL(heapd_step(seen, UINT32_MAX, 50) == HEAPD_E_TIMEOUT &&
               strstr(heapd_last_message(), "ran only"));
    game_wait_for_progress();
}

TEST(a_pause_ends_with_its_tool)
{
    pid_t pid = tool_fork(pause_for_ever);

    game_start(0);
    heapd_space *seen = space_attach("game", 0);
    WAIT_UNTIL(info_of(seen).paused);
    process_kill(pid);
    game_wait_for_progress();
}

static void write_a_batch(heapd_space *space)
{
    OK(heapd_batch(space, &(heapd_access){HEAPD_ACCESS_WRITE, DATA + 32, 1, "x"}, 1, FOR_EVER,
                   NULL));
}

TEST(a_tool_that_is_stopped_in_a_batch_holds_nobody_up)
{
    pid_t pid = tool_fork(write_a_batch);

    game_start(0);
    for (int i = 0; i < 20; i++) {
        uint64_t written = game.written_bytes;

        WAIT_UNTIL(game.written_bytes > written);
        kill(pid, SIGSTOP);
        game_wait_for_progress();
        kill(pid, SIGCONT);
    }
    process_kill(pid);
}

TEST(an_idle_frame_point_makes_no_system_call)
{
    int errors = 0;
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t pid = process_fork();
    if (pid == 0) {
        heapd_space *space = space_create(client_new(), "game", HEAPD_PROFILE_HLE, 0);
        heapd_space *seen = NULL;

        OK(heapd_space_attach(client_new(), "game", 0, &seen));
        EXPECT(heapd_wait_frame(seen, 0, NULL), HEAPD_E_TIMEOUT);
        OK(heapd_frame(space));
        /* In strict mode, any call but read, write and exit is fatal. */
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
        for (int i = 0; i < 100; i++)
            errors += heapd_frame(space) != 0;
        errors += info_of(seen).frame != 101;
        syscall(SYS_write, ends[1], &errors, sizeof(errors));
        syscall(SYS_exit, 0);
    }
    close(ends[1]);
    ck_assert(read(ends[0], &errors, sizeof(errors)) == sizeof(errors) && errors == 0);
    process_kill(pid);
}
