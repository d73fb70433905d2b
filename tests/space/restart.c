/* Spaces when the daemon is killed, or gone for good. */
#include "tests/space/fixture.h"

#include <pthread.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

TEST(without_a_daemon_the_emulator_carries_on)
{
    heapd_region region;

    game_start(0);
    heapd_space *seen = space_attach("game", 0);
    OK(heapd_pause(seen, FOR_EVER));
    test_daemon_stop(server);
    game_wait_for_progress();
    game_stop();
    OK(heapd_frame(game.space));
    OK(heapd_store32(game.space, 0x0ffff000, 3));
    ck_assert_uint_eq(load(seen, 0x0ffff000), 3);
    OK(heapd_query_memory(game.space, TEXT, &region));
    ck_assert_uint_eq(region.state, HEAPD_STATE_CODE);
    ck_assert_int_eq(
        heapd_control_memory(game.space, 3, DATA + PAGE, 0, PAGE, 3, &(heapd_answer){0}),
        HEAPD_E_GONE);
}

TEST(a_pause_and_a_watch_outlast_a_restart)
{
    heapd_watch *watch;

    game_start(0);
    heapd_space *seen = space_attach("game", 0);
    OK(heapd_watch_space(seen, &watch));
    OK(heapd_pause(seen, FOR_EVER));

    uint32_t frames = game.frames;
    server_crash();
    OK(heapd_step(seen, 1, FOR_EVER));
    ck_assert_uint_eq(game.frames, frames + 1);
    WAIT_UNTIL(heapd_watch_wait(watch, 0) == HEAPD_E_TIMEOUT);
    OK(heapd_resume(seen, false));
    OK(heapd_watch_wait(watch, FOR_EVER));
}

static atomic_bool killing = true;

/* Each call would fail, or be miscounted, if it took effect twice or not at all. */
static void *drive_checked(void *unused)
{
    heapd_space *seen = space_attach("game", 0);
    uint32_t count = 0;

    for (; killing; count++) {
        uint32_t next = count + 1;
        heapd_access increment[] = {{HEAPD_ACCESS_EXPECT, DATA + 32, 4, &count},
                                    {HEAPD_ACCESS_WRITE, DATA + 32, 4, &next}};
        heapd_space *scratch =
            count % 16 ? NULL : space_create(tool, "scratch", HEAPD_PROFILE_HLE, 0);

        REQUIRE(load(game.space, alloc(game.space, DATA + PAGE, PAGE)) == 0);
        OK(heapd_store32(game.space, DATA + PAGE, next));
        OK(heapd_batch(seen, increment, 2, FOR_EVER, NULL));
        REQUIRE(load(seen, DATA + PAGE) == next);
        succeed(control(game.space, HEAPD_OP_FREE, DATA + PAGE, 0, PAGE, 0));
        heapd_space_close(scratch);
    }
    REQUIRE(info_of(seen).requests == (uint64_t)count * 2 &&
            info_of(seen).generation == (uint64_t)count * 2);
    REQUIRE(count > 0 && load(seen, DATA + 32) == count);
    return unused;
}

TEST(calls_take_effect_once_however_often_the_daemon_is_killed)
{
    struct rng rng = rng_seed(0);
    pthread_t driver;

    game_start(0);
    REQUIRE(pthread_create(&driver, NULL, drive_checked, NULL) == 0);
    for (int i = 0; i < 60; i++) {
        uint64_t written = game.written_bytes;

        if (rng_below(&rng, 4))
            WAIT_UNTIL(game.written_bytes > written);
        sleep_us(rng_below(&rng, 2000));
        test_daemon_kill(server);
        test_daemon_launch(server);
    }
    REQUIRE(test_daemon_wait_ready(server));
    killing = false;
    pthread_join(driver, NULL);
    ck_assert_uint_eq(charged(emulator), 24 << 10);
    WAIT_UNTIL(heap_count() == 1);
}
