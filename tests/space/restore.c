/* Restores that are cut short: by a tool that stalls or dies, by an owner that dies, by a refusal.
 */
#include "client/space/halt.h"
#include "client/space/job.h"
#include "tests/space/fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

enum {
    LARGE = 24 << 20
};

static heapd_checkpoint *saved;

static void save(heapd_space *space)
{
    heapd_checkpoint_free(saved);
    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &saved));
}

static int restore(heapd_space *space)
{
    return heapd_checkpoint_restore(space, saved, FOR_EVER);
}

static uint64_t resident(void)
{
    return listing_of(tool)->heaps[0].resident;
}

static void fill(heapd_space *space, int byte)
{
    heapd_mapping *mappings;
    size_t count;

    OK(heapd_space_maps(space, &mappings, &count));
    memset(mappings[1].host, byte, mappings[1].size);
    free(mappings);
}

static heapd_space *large_create(heapd_client *client, uint32_t flags)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_HLE, flags);
    heapd_space *space;

    options.data.size = LARGE;
    OK(heapd_space_create(client, "game", &options, &space));
    return space;
}

TEST(a_tool_restores_map_memory_and_blob_at_the_owners_frame_point)
{
    game_start(0);
    heapd_space *seen = space_attach("game", 0);
    OK(heapd_pause(seen, FOR_EVER));
    save(seen);

    uint32_t frames = game.frames;
    OK(heapd_step(seen, 5, FOR_EVER));
    alloc(game.space, DATA + PAGE, PAGE);
    heapd_space_events(seen);
    OK(restore(seen));
    ck_assert_uint_eq(heapd_space_events(seen), HEAPD_EVENT_MAP | HEAPD_EVENT_RESTORE);
    ck_assert_uint_eq(game.frames, frames);
    ck_assert_uint_eq(load(seen, DATA), frames);
    ck_assert(game.written_address == DATA && game.written_bytes == PAGE);
    ck_assert_uint_eq(charged(emulator), 24 << 10);
}

/* Stages zeros, which are no state, and returns the daemon's verdict. */
static int nonsense_restore(heapd_space *space, uint32_t ticket, uint32_t page_count)
{
    Heapd__ReserveArea reserve = {.space = space->id, .ticket = ticket, .page_count = page_count};
    Heapd__Restore message = {.space = space->id,
                              .ticket = ticket,
                              .sequence = guest_read_begin(space->view.record),
                              .state_size = PAGE,
                              .page_count = page_count};
    Heapd__Area answer;
    int error = client_fetch(tool, REQUEST(RESERVE_AREA), &reserve, REPLY(AREA), &answer);

    if (error)
        return error;
    memset(space_staging(space->page, space->heap->base, answer.area, 0, page_count).pages, 1,
           guest_bytes(page_count));
    error = client_ask(tool, REQUEST(RESTORE), &message);
    return error ? error : job_await(space, ticket);
}

TEST_LOOP(a_refused_restore_changes_nothing_and_its_pages_go_back, 2)
{
    struct held_job job;

    if (_i == 0)
        game_start(0);

    heapd_space *space = _i == 0
                             ? space_attach("game", 0)
                             : space_create(tool, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
    uint64_t before = status_of(tool).user_charged;

    OK(heapd_store32(space, DATA + 32, 1));
    OK(job_begin(space, HEAPD__JOB_KIND__JOB_RESTORE, FOR_EVER, &job));
    assert_refused(nonsense_restore(space, job.ticket, LARGE / PAGE), HEAPD_E_FORMAT, "damaged");
    ck_assert_uint_gt(status_of(tool).user_charged, before + LARGE);
    OK(job_end(space, job.ticket, FOR_EVER));
    WAIT_UNTIL(resident() < 1 << 20 && status_of(tool).user_charged < before + (1 << 20));
    ck_assert(load(space, DATA + 32) == 1 && info_of(space).restores == 0);
}

TEST(nobody_can_stage_more_than_the_users_cap)
{
    heapd_space *space = space_create(tool, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
    struct held_job job;

    OK(job_begin(space, HEAPD__JOB_KIND__JOB_RESTORE, FOR_EVER, &job));
    assert_refused(nonsense_restore(space, job.ticket, UINT32_MAX), HEAPD_E_QUOTA, "cap");
}

static unsigned char *stalled_pages;

static uint32_t stall_in_staging(heapd_space *space)
{
    struct held_job job;
    Heapd__Area answer;

    OK(job_begin(space, HEAPD__JOB_KIND__JOB_RESTORE, FOR_EVER, &job));
    OK(client_fetch(
        tool, REQUEST(RESERVE_AREA),
        &(Heapd__ReserveArea){.space = space->id, .ticket = job.ticket, .page_count = 1},
        REPLY(AREA), &answer));
    stalled_pages = space_staging(space->page, space->heap->base, answer.area, 0, 1).pages;
    return job.ticket;
}

static const char *stalled_tool_wakes(void *context, const void *blob, size_t size)
{
    (void)context;
    (void)blob;
    (void)size;
    memset(stalled_pages, 0xee, PAGE);
    return NULL;
}

/* The three stalls share their five seconds. */
TEST(a_tool_that_stalls_loses_its_halt_and_keeps_nobody_out)
{
    struct space_capture capture;
    heapd_space *adopted;

    game_start(0);
    game.hooks.check_restore = stalled_tool_wakes;
    OK(heapd_set_hooks(game.space, &game.hooks));

    heapd_space *seen = space_attach("game", 0);
    heapd_space *saving = space_create(tool, "saving", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
    heapd_space *restoring =
        space_create(tool, "restoring", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);
    OK(heapd_store32(seen, DATA + 32, 7));
    save(seen);
    OK(heapd_store32(seen, DATA + 32, 8));
    OK(space_halt(saving, HALT_TO_SAVE, FOR_EVER, &capture));
    stall_in_staging(restoring);

    uint32_t ticket = stall_in_staging(seen);
    assert_refused(heapd_space_adopt(emulator, "restoring", &adopted), HEAPD_E_BUSY, "saving");
    game_wait_for_progress();
    assert_refused(nonsense_restore(seen, ticket, 1), HEAPD_E_TIMEOUT, "ran on");
    OK(restore(seen));
    ck_assert_uint_eq(load(seen, DATA + 32), 7);
    OK(heapd_space_adopt(emulator, "restoring", &adopted));
    save(space_attach("saving", 0));
    assert_refused(space_proceed(saving), HEAPD_E_TIMEOUT, "ran on");
}

static void die_in_hook(void *context, uint32_t address, uint64_t size)
{
    (void)address;
    (void)size;
    fill(context, 2); /* as if no page had been copied yet */
    raise(SIGSTOP);
}

static void restore_in_own_process(void)
{
    heapd_space *space = large_create(client_new(), HEAPD_SPACE_KEEP);

    fill(space, 1);
    save(space);
    fill(space, 2);
    OK(heapd_set_hooks(space, &(heapd_hooks){sizeof(heapd_hooks), space, .written = die_in_hook}));
    space->exchange->seen_ms = 1; /* An owner that has long been idle can restore too. */
    test_fail("the restore gave %d, and never called the hook", restore(space));
}

TEST(the_daemon_finishes_the_restore_of_an_owner_that_dies_in_it)
{
    pid_t owner = process_fork();

    if (owner == 0)
        restore_in_own_process();
    REQUIRE(waitpid(owner, NULL, WUNTRACED) == owner);
    process_kill(owner);

    heapd_space *space = space_attach("game", 0);
    WAIT_UNTIL(info_of(space).restores == 1);
    for (uint32_t offset = 0; offset < LARGE; offset += PAGE)
        REQUIRE(load(space, DATA + offset) == 0x01010101);
    WAIT_UNTIL(resident() < LARGE + (1 << 20));
}

TEST(memory_that_is_freed_in_slices_reads_as_zero_when_it_is_allocated_at_once)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_OLD3DS, 0);
    uint32_t size = 2 * LARGE;
    uint8_t **table;

    OK(heapd_pointer_table(space, &table));
    alloc(space, DATA + PAGE, size);

    uint8_t *bytes = table[DATA / PAGE + 1];
    memset(bytes, 1, size);
    succeed(control(space, HEAPD_OP_FREE, DATA + PAGE, 0, size, 0));
    WAIT_UNTIL(resident() < 1 << 20);
    memset(bytes, 1, size); /* through a stale pointer */
    alloc(space, DATA + PAGE, size);
    ck_assert_uint_lt(resident(), 1 << 20);
    ck_assert_uint_eq(info_of(space).requests, 3);
}
