/* Names, owners, access and charges. */
#include "tests/space/fixture.h"

#include <unistd.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

TEST(a_tool_sees_the_owners_memory_and_counters)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_HLE, 0);
    heapd_space *seen = space_attach("game", 0);
    heapd_region region;

    OK(heapd_store32(space, alloc(space, 0, PAGE), 0x11223344));
    ck_assert_uint_eq(load(seen, DATA + PAGE), 0x11223344);
    OK(heapd_store16(seen, DATA + PAGE + 1, 0xabcd));
    ck_assert_uint_eq(load(space, DATA + PAGE), 0x11abcd44);
    OK(heapd_query_memory(space, 0x40000000, &region));
    OK(heapd_query_memory(seen, DATA, &region));
    ck_assert_uint_eq(region.size, 0x2000);
    ck_assert(control(space, 2, DATA, 0, PAGE, 3).unsupported);

    heapd_space_info info = info_of(seen);
    ck_assert_uint_eq(info.owner_pid, (uint32_t)getpid());
    ck_assert_uint_eq(info.used, 40 << 10);
    ck_assert_uint_eq(info.requests, 3);
    ck_assert_uint_eq(info.failures, 2);
    ck_assert_uint_eq(info.generation, 1);
    ck_assert_uint_eq(info.last_result, 0xe0e01bee);
    ck_assert_uint_eq(charged(emulator), 40 << 10);
}

TEST(only_the_owner_changes_the_map_and_a_reader_changes_nothing)
{
    space_create(emulator, "game", HEAPD_PROFILE_HLE, 0);
    heapd_space *reader = space_attach("game", HEAPD_READ_ONLY);
    heapd_mapping *mappings;
    heapd_answer answer;
    size_t count;

    assert_refused(heapd_store8(reader, DATA, 1), HEAPD_E_READ_ONLY, "reading only");
    assert_refused(heapd_pause(reader, 0), HEAPD_E_READ_ONLY, "reading only");
    OK(heapd_space_maps(reader, &mappings, &count));
    ck_assert_uint_eq(count, 6);
    ck_assert_str_eq(mappings[1].label, "data");
    ck_assert(host_can(mappings[1].host, false) && !host_can(mappings[1].host, true));
    free(mappings);
    assert_refused(heapd_control_memory(space_attach("game", 0), 3, 0, 0, PAGE, 3, &answer),
                   HEAPD_E_NOT_OWNER, "pid");
    assert_refused(heapd_space_destroy(tool, "game"), HEAPD_E_BUSY, "pid");
}

TEST(a_name_in_use_is_refused_with_its_owners_pid_unless_a_unique_one_will_do)
{
    char *pid = text_format("pid %d", getpid());
    heapd_space_info *spaces;
    heapd_space *second;
    size_t count;

    space_create(emulator, "game", HEAPD_PROFILE_HLE, 0);
    assert_refused(heapd_space_create(tool, "game", NULL, &second), HEAPD_E_EXISTS, pid);
    second = space_create(tool, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_UNIQUE);
    OK(heapd_list_spaces(tool, &spaces, &count));
    ck_assert_uint_eq(count, 2);
    ck_assert_str_eq(spaces[1].name, "game-2");
    ck_assert_uint_eq(spaces[1].heap, info_of(second).heap);
    free(spaces);
    free(pid);
}

static void own_a_space(heapd_client *client)
{
    space_create(client, "game", HEAPD_PROFILE_HLE, 0);
}

TEST(a_space_ends_with_its_owner_and_its_handles_say_so)
{
    pid_t owner = child_start(own_a_space);
    heapd_space *seen = space_attach("game", 0);
    heapd_watch *watch;
    uint32_t value;

    load(seen, DATA);
    OK(heapd_watch_space(seen, &watch));
    process_kill(owner);
    WAIT_UNTIL(heapd_watch_wait(watch, FOR_EVER) == HEAPD_E_ENDED);
    ck_assert_uint_eq(heapd_space_events(seen),
                      HEAPD_EVENT_MAP | HEAPD_EVENT_OWNER | HEAPD_EVENT_END);
    assert_refused(heapd_load32(seen, DATA, &value), HEAPD_E_ENDED, "has ended");
    assert_refused(heapd_store32(seen, DATA, 1), HEAPD_E_ENDED, "has ended");
    heapd_space_close(seen);
    WAIT_UNTIL(heap_count() == 0);
}

static void own_a_kept_space(heapd_client *client)
{
    heapd_space *space = space_create(client, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_KEEP);

    OK(heapd_store32(space, alloc(space, 0, PAGE), 77));
}

TEST(a_kept_space_can_be_read_and_adopted_after_its_owner_dies)
{
    pid_t owner = child_start(own_a_kept_space);
    heapd_space *seen = space_attach("game", HEAPD_READ_ONLY);
    heapd_space *space;

    assert_refused(heapd_space_adopt(emulator, "game", &space), HEAPD_E_BUSY, "pid");
    process_kill(owner);
    WAIT_UNTIL(info_of(seen).owner == 0);
    ck_assert_uint_eq(load(seen, DATA + PAGE), 77);
    OK(heapd_space_adopt(emulator, "game", &space));
    ck_assert_uint_eq(charged(emulator), 40 << 10);
    ck_assert_uint_eq(alloc(space, 0, PAGE), DATA + 2 * PAGE);

    load(space, DATA);
    OK(heapd_space_destroy(emulator, "game"));
    ck_assert_int_eq(heapd_load32(space, DATA, &(uint32_t){0}), HEAPD_E_ENDED);
    ck_assert_int_eq(heapd_frame(space), HEAPD_E_ENDED);
    ck_assert_uint_eq(charged(emulator), 0);
}

TEST(any_writer_drives_an_ownerless_space_which_lasts_until_it_or_its_heap_is_destroyed)
{
    heapd_region region;

    heapd_space_close(space_create(emulator, "a", HEAPD_PROFILE_NEW3DS, HEAPD_SPACE_OWNERLESS));
    heapd_space_close(space_create(emulator, "b", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS));

    heapd_space *space = space_attach("a", 0);
    alloc(space, DATA + PAGE, 100 << 20);
    OK(heapd_query_memory(space, DATA, &region));
    OK(heapd_set_ticks(space, 1));
    ck_assert_uint_eq(load(space, 0x1ff81000), 1);
    ck_assert_uint_eq(info_of(space).requests, 2);
    ck_assert_uint_eq(charged(tool) + charged(emulator), 0);
    heapd_space_close(space);
    OK(heapd_space_destroy(tool, "a"));
    OK(heapd_destroy(tool, "b"));
    ck_assert_int_eq(heapd_space_attach(tool, "b", 0, &space), HEAPD_E_NOT_FOUND);
    WAIT_UNTIL(heap_count() == 0);
}

TEST_LOOP(a_guest_can_allocate_exactly_what_it_is_told_it_has_left, 2)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_OLD3DS, 0);
    heapd_heap *heap;
    uint64_t limit;
    uint64_t used;

    OK(heapd_open(emulator, "game", 0, NULL, &heap));
    ck_assert(_i == 0 || (heapd_malloc(heap, 3 << 20) && heapd_malloc(heap, 100)));
    OK(heapd_get_commit(space, &limit, &used));
    ck_assert(_i == 0 ? limit == 64 << 20 : limit < 61 << 20 && limit > 60 << 20);
    alloc(space, DATA + PAGE, (uint32_t)(limit - used));
    ck_assert_uint_eq(control(space, 0x10003, 0, 0, PAGE, 3).result, 0xc860180a);
    OK(heapd_validate(heap));
}

TEST(a_budget_above_the_quota_and_a_bad_layout_are_refused_and_leave_nothing)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_NEW3DS, 0);
    heapd_space *space;

    assert_refused(heapd_space_create(emulator, "game", &options, &space), HEAPD_E_QUOTA,
                   "higher quota");
    options.rodata = options.text;
    assert_refused(heapd_space_create(emulator, "game", &options, &space), HEAPD_E_INVALID,
                   "overlaps text");
    WAIT_UNTIL(heap_count() == 0);
}

TEST(a_tls_slot_is_zeroed_each_time_it_is_handed_out)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_HLE, 0);
    heapd_answer answer;

    OK(heapd_thread_start(space, 0x10000000, &answer));
    OK(heapd_store32(space, succeed(answer) + 508, 1));
    OK(heapd_thread_exit(space, answer.value, &answer));
    OK(heapd_thread_start(space, 0x10000000, &answer));
    ck_assert_uint_eq(load(space, succeed(answer) + 508), 0);
}
