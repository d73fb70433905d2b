/* The staged restore that checkpoints are built on. */
#include "client/space/halt.h"
#include "tests/space/fixture.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

/* The state, the blob and the data page. */
static struct {
    unsigned char state[SPACE_MAX_STATE], blob[4], bytes[PAGE];
    struct space_page page;
    struct space_restore restore;
} saved;

static void save(heapd_space *space)
{
    struct space_capture capture;

    OK(space_halt(space, true, FOR_EVER, &capture));
    memcpy(saved.state, capture.state, capture.state_size);
    memcpy(saved.blob, capture.blob, capture.blob_size);
    memcpy(saved.bytes, capture.backing + DATA, PAGE);
    saved.page = (struct space_page){DATA / PAGE, saved.bytes};
    saved.restore = (struct space_restore){saved.state,       capture.state_size, saved.blob,
                                           capture.blob_size, &saved.page,        1};
    OK(space_proceed(space));
}

static int restore(heapd_space *space)
{
    struct space_capture capture;

    OK(space_halt(space, false, FOR_EVER, &capture));

    int error = space_restore(space, &saved.restore);
    OK(space_proceed(space));
    return error;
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

TEST_LOOP(the_daemon_refuses_a_damaged_state_and_nothing_changes, 2)
{
    if (_i == 0)
        game_start(0);

    heapd_space *space =
        _i == 0 ? space_attach("game", 0) : space_create(tool, "game", HEAPD_PROFILE_HLE, 0);
    save(space);
    OK(heapd_store32(space, DATA + 32, 1));
    saved.state[saved.restore.state_size - 40] ^= 1; /* the last fragment's backing */
    assert_refused(restore(space), HEAPD_E_FORMAT, "damaged");
    ck_assert(load(space, DATA + 32) == 1 && info_of(space).restores == 0);
    saved.state[saved.restore.state_size - 40] ^= 1;
    OK(restore(space));
    ck_assert(load(space, DATA + 32) == 0 && info_of(space).restores == 1);
}

TEST(a_tool_that_stalls_in_a_halt_loses_it_and_changes_nothing)
{
    struct space_capture capture;

    game_start(0);
    heapd_space *seen = space_attach("game", 0);
    save(seen);
    OK(space_halt(seen, false, FOR_EVER, &capture));
    game_wait_for_progress();
    assert_refused(space_restore(seen, &saved.restore), HEAPD_E_TIMEOUT, "ran on");
    assert_refused(space_proceed(seen), HEAPD_E_TIMEOUT, "ran on");
    ck_assert_uint_eq(info_of(seen).restores, 0);
    OK(restore(seen));
}

static void restore_and_never_finish(heapd_client *client)
{
    struct space_capture capture;
    heapd_space *space;

    OK(heapd_space_attach(client, "game", 0, &space));
    OK(space_halt(space, false, FOR_EVER, &capture));
    OK(space_restore(space, &saved.restore));
    ((unsigned char *)capture.backing)[DATA] = 9; /* as if the page had not been copied yet */
}

TEST(a_restore_whose_copier_dies_is_finished_by_the_daemon)
{
    heapd_space *space = space_create(tool, "game", HEAPD_PROFILE_HLE, HEAPD_SPACE_OWNERLESS);

    OK(heapd_store32(space, DATA, 5));
    save(space);
    process_kill(child_start(restore_and_never_finish));
    WAIT_UNTIL(info_of(space).restores == 1);
    ck_assert_uint_eq(load(space, DATA), 5);
}
