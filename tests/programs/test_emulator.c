/* ARM programs under the example emulator. Every expected value here was worked out from the
 * guest's rules, not copied from a run. */
#include "tests/programs/fixture.h"

#include <stdlib.h>
#include <string.h>

#define ARM TEST_BIN_DIR "/../arm/"
#define EMULATOR(...) STRINGS((TEST_BIN_DIR "/emulator"), "--fast", "--trace", __VA_ARGS__)

static const char reference_answers[] = "ControlMemory 0 8001000\n"
                                        "QueryMemory 0 8000000 4000 3 5 0\n"
                                        "ControlMemory 0 8002000\n"
                                        "QueryMemory 0 8002000 1000 1 5 0\n"
                                        "ControlMemory 0 8002000\n"
                                        "ControlMemory 0 8002000\n"
                                        "QueryMemory 0 8002000 1000 0 0 0\n"
                                        "ControlMemory 0 8002000\n"
                                        "ControlMemory 0 14000000\n"
                                        "QueryMemory 0 14000000 2000 3 7 0\n"
                                        "ControlMemory 0 8001000\n"
                                        "ControlMemory 0 8002000\n"
                                        "ControlMemory 0 8003000\n"
                                        "ControlMemory 0 14000000\n"
                                        "ExitProcess ";

static struct program program;

static void teardown(void)
{
    program_free(&program);
    fixture_teardown();
}

TEST_FIXTURE(fixture_setup, teardown)

static void run(const char *const *argv, int status)
{
    program = program_run(argv, NULL);
    ck_assert_msg(program.status == status, "status %d: %s", program.status, program.err);
}

static void assert_has(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%s", part, text_tail(text));
}

static heapd_space *attach(const char *name, heapd_space_info *info)
{
    heapd_space *space;

    OK(heapd_space_attach(client, name, HEAPD_READ_ONLY, &space));
    OK(heapd_space_get_info(space, info));
    return space;
}

static unsigned long register_at_exit(int index)
{
    char *at = strstr(program.out, "ExitProcess") + strlen("ExitProcess");

    while (index--)
        strtoul(at, &at, 16);
    return strtoul(at, NULL, 16);
}

static const char *const reference_files[] = {
    ARM "reference.elf",
    ARM "reference.ncch",
    ARM "reference-packed.ncch",
};

TEST_LOOP(the_reference_program_gets_its_14_answers, COUNT_OF(reference_files))
{
    uint32_t expected[HEAPD_PAGE_SIZE / 4] = {0x11223344, 0x11223344}; /* then BSS and no padding */
    uint32_t data[COUNT_OF(expected)];
    heapd_space_info info;

    run(EMULATOR("--keep", reference_files[_i]), 0);
    ck_assert_msg(strncmp(program.out, reference_answers, strlen(reference_answers)) == 0, "%s",
                  program.out);

    heapd_space *space = attach("guest", &info);
    ck_assert_uint_eq(info.used, 36 << 10);
    ck_assert_uint_eq(info.requests, 14);
    ck_assert_uint_eq(info.failures, 0);
    OK(heapd_read(space, 0x08000000, data, sizeof data));
    ck_assert_mem_eq(data, expected, sizeof data);
}

static void assert_same_memory(heapd_space *left, heapd_space *right)
{
    heapd_mapping *ours;
    heapd_mapping *theirs;
    size_t count;
    size_t their_count;

    OK(heapd_space_maps(left, &ours, &count));
    OK(heapd_space_maps(right, &theirs, &their_count));
    ck_assert_uint_gt(count, 0);
    ck_assert_uint_eq(count, their_count);
    for (size_t i = 0; i < count; i++) {
        ck_assert(ours[i].address == theirs[i].address && ours[i].size == theirs[i].size);
        ck_assert(ours[i].permissions == theirs[i].permissions && ours[i].state == theirs[i].state);
        ck_assert_mem_eq(ours[i].host, theirs[i].host, ours[i].size);
    }
    free(ours);
    free(theirs);
}

static const char *const slices[] = {"1", "7", "23"};

/* The trace ends with every register, and the time page has the number of instructions. */
TEST_LOOP(slices_of_any_length_reach_the_same_end_state, COUNT_OF(slices))
{
    heapd_space_info whole_info;
    heapd_space_info sliced_info;

    run(EMULATOR("--keep", "--space", "whole", reference_files[0]), 0);
    struct program whole = program;
    run(EMULATOR("--keep", "--space", "sliced", "--slice", slices[_i], reference_files[0]), 0);

    ck_assert_str_eq(program.out, whole.out);
    assert_same_memory(attach("whole", &whole_info), attach("sliced", &sliced_info));
    ck_assert_uint_eq(sliced_info.generation, whole_info.generation);
    ck_assert_uint_eq(sliced_info.exec_generation, whole_info.exec_generation);
    program_free(&whole);
}

TEST_LOOP(a_store_to_a_protected_or_freed_page_faults_at_its_pc, 4)
{
    const char *file = _i % 2 ? ARM "store_to_protected.elf" : ARM "store_to_freed.elf";

    run(EMULATOR("--slice", _i / 2 ? "7" : "1000", file), 1);
    assert_has(program.err, "fault at pc 0x00100100: cannot write 0x08001008");
}

static const struct console {
    const char *profile, *heaps;
} consoles[] = {
    {"old3ds", "ControlMemory 0 8000000\nControlMemory 0 14000000\n"},
    {"new3ds", "ControlMemory 0 8000000\nControlMemory 0 30000000\n"},
};

static void run_on_console(const struct console *console, const char *file, heapd_space_info *info)
{
    run(EMULATOR("--keep", "--profile", console->profile, file), 0);
    attach("guest", info);
}

TEST_LOOP(a_program_starts_and_exits_as_libctru_does, COUNT_OF(consoles))
{
    heapd_space_info info;

    run_on_console(&consoles[_i], ARM "startup.elf", &info);
    assert_has(program.out, consoles[_i].heaps);
    ck_assert_uint_eq(register_at_exit(6), _i ? 0x5b00000 : 0x1f00000); /* the heap's size */
    assert_has(program.out, "CreateThread\nExitThread\n");
    assert_has(program.out, "MapMemoryBlock 0\nQueryMemory 0 10000000 1000 1 6 0\n");
    ck_assert_uint_eq(info.used, 1 << 20);
    ck_assert_uint_eq(info.failures, 0);
}

TEST(a_heap_grows_by_2000_allocs_and_shrinks_in_pieces)
{
    heapd_space_info info;

    run_on_console(&consoles[0], ARM "sbrk.elf", &info);
    assert_has(program.out, "ControlMemory 0 87cf000\nQueryMemory 0 8000000 7d0000 3 5 0\n");
    ck_assert_uint_eq(info.requests, 2000 + 1 + 2000 / 16);
    ck_assert_uint_eq(info.used, 5 * HEAPD_PAGE_SIZE);
}

TEST_LOOP(map_works_with_the_budget_used_up, COUNT_OF(consoles))
{
    heapd_space_info info;

    run_on_console(&consoles[_i], ARM "alias.elf", &info);
    assert_has(program.out, "ControlMemory c860180a 0\n"
                            "ControlMemory 0 13000000\n"
                            "QueryMemory 0 8000000 2000 3 8 0\n"
                            "QueryMemory 0 13000000 2000 3 9 0\n");
    ck_assert_uint_eq(info.failures, 1);
}

TEST(the_time_page_follows_the_guests_clock)
{
    run(EMULATOR((ARM "time.elf")), 0);
    ck_assert_uint_eq(register_at_exit(10), 0);
    ck_assert_uint_eq(register_at_exit(11), 1502);
}

TEST(a_program_may_start_in_thumb_state)
{
    run(EMULATOR("--slice", "1", (ARM "thumb.elf")), 0);
    assert_has(program.out, "QueryMemory 0 0 100000 0 0 0\nExitProcess");
}

TEST(a_call_outside_the_profile_stops_the_emulator_visibly)
{
    run(EMULATOR("--profile", "hle", (ARM "unsupported.elf")), 1);
    assert_has(program.err, "ControlMemory 0x4 at pc");
}

TEST(two_emulators_run_side_by_side_but_not_under_one_name)
{
    struct program first = program_start(STRINGS(TEST_BIN_DIR "/emulator", ARM "game.elf"), NULL);
    char *pid = text_format("%d", first.pid);

    WAIT_UNTIL(strstr(program_output(&first), "health"));
    run(EMULATOR("--space", "guest", reference_files[0]), 1);
    assert_has(program.err, pid);
    program_free(&program);
    run(EMULATOR(reference_files[0]), 0);
    assert_has(program.err, "in the space guest-2");
    program_free(&first);
    free(pid);
}

TEST(the_game_outlives_the_daemon)
{
    program = program_start(STRINGS(TEST_BIN_DIR "/emulator", ARM "game.elf"), NULL);
    WAIT_UNTIL(strstr(program_output(&program), "health"));
    test_daemon_kill(server);

    size_t before = strlen(program_output(&program));
    WAIT_UNTIL(strlen(program_output(&program)) > before + 200);
}

TEST(tools_see_and_change_the_tiny_machine_through_either_mirror)
{
    heapd_space *space;

    program = program_start(STRINGS(TEST_BIN_DIR "/tiny"), NULL);
    WAIT_UNTIL(strstr(program_output(&program), "count 1\n"));
    OK(heapd_space_attach(client, "tiny", 0, &space));

    uint32_t seen = 0;
    uint32_t million = 1000000;
    heapd_access accesses[] = {{HEAPD_ACCESS_READ, 0x20000010, 4, &seen},
                               {HEAPD_ACCESS_WRITE, 0xa0000010, 4, &million}};
    uint64_t frame;
    OK(heapd_batch(space, accesses, COUNT_OF(accesses), -1, &frame));
    ck_assert_uint_eq(seen, frame);
    WAIT_UNTIL(strstr(program_output(&program), "count 1000001\n"));
}

TEST(the_tiny_machine_runs_without_a_daemon)
{
    test_daemon_stop(server);
    run(STRINGS(TEST_BIN_DIR "/tiny", "3"), 0);
    ck_assert_str_eq(program.out, "count 1\ncount 2\ncount 3\n");
    assert_has(program.err, "using private memory");
}
