/* The bridge round the toy core, in a frontend that does just what each test wants. */
#include "tests/libretro/player.h"
#include "tests/libretro/toy.h"
#include "tests/support/fixture.h"
#include "tests/support/suite.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define GAME GAMES_DIR "/tiny.gba"
#define OTHER_GAME GAMES_DIR "/tiny.nes"

static struct player player;
static struct toy *toy;
static heapd_client *client;
static heapd_space *space;

static void bridge_open(void)
{
    player = player_open(stage.core_path = BRIDGE_PATH);

    void *library = dlopen(TOY_PATH, RTLD_LAZY | RTLD_NOLOAD);
    toy = dlsym(library, "toy");
    dlclose(library);
}

static void setup(void)
{
    server_start((struct test_daemon_options){.store_size = TEST_STORE_SIZE});
    setenv("HEAPD_CORE", TOY_PATH, true);
    unsetenv("HEAPD_SPACE");
    bridge_open();
}

static void teardown(void)
{
    player_close(&player);
    heapd_disconnect(client);
    server_stop();
}

TEST_FIXTURE(setup, teardown)

/* ---- Playing ---- */

static uint32_t word_at(uint32_t address)
{
    uint32_t word = 0;

    return heapd_read(space, address, &word, sizeof(word)) ? UINT32_MAX : word;
}

static heapd_space_info info(void)
{
    heapd_space_info result;

    OK(heapd_space_get_info(space, &result));
    return result;
}

static void frame_plain(void)
{
    player.core.run();
}

/* Plays until a frame point has shown the count at this address. */
static void play_until_shown(uint32_t address)
{
    WAIT_UNTIL((frame_plain(), word_at(address) == toy->ram[0]));
}

static void tool_attach(void)
{
    heapd_disconnect(client);
    client = client_new();
    WAIT_UNTIL(heapd_space_attach(client, "game", 0, &space) == 0);
    WAIT_UNTIL((frame_plain(), info().frame > 0));
}

static void game_start(const char *path)
{
    ck_assert(player_load(&player, path));
    tool_attach();
}

static uint32_t fast_state[TOY_RAM_SIZE / sizeof(uint32_t)];

static void fast_save(void)
{
    stage.wants_fast_state = true;
    REQUIRE(player.core.serialize(fast_state, player.core.serialize_size()));
    stage.wants_fast_state = false;
}

static void fast_load(const struct player *into)
{
    stage.wants_fast_state = true;
    REQUIRE(into->core.unserialize(fast_state, sizeof(fast_state)));
    stage.wants_fast_state = false;
}

static pthread_t playing;
static atomic_bool plays;
static void (*frame_of_choice)(void);

static void *play(void *unused)
{
    for (; plays; sleep_us(100))
        frame_of_choice();
    return unused;
}

/* Plays on another thread, for a tool's calls that wait for a frame point. */
static void play_start(void (*frame)(void))
{
    heapd_space_info before = info();

    frame_of_choice = frame;
    plays = true;
    REQUIRE(pthread_create(&playing, NULL, play, NULL) == 0);
    WAIT_UNTIL(before.paused || info().frame > before.frame);
}

static void play_stop(void)
{
    plays = false;
    REQUIRE(pthread_join(playing, NULL) == 0);
}

static heapd_checkpoint *pause_and_save(void)
{
    heapd_checkpoint *checkpoint;

    play_start(frame_plain);
    OK(heapd_pause(space, -1));
    OK(heapd_checkpoint_save(space, NULL, -1, &checkpoint));
    return checkpoint;
}

/* ---- Memory ---- */

TEST(the_space_names_the_console_the_core_and_the_game)
{
    struct retro_system_info system;

    game_start(GAME);
    player.core.get_system_info(&system);
    ck_assert_str_eq(system.library_name, "Toy");
    ck_assert_uint_eq(player.core.get_region(), RETRO_REGION_PAL);
    ck_assert_str_eq(info().identity->system, "gba");
    ck_assert_str_eq(info().identity->emulator, "Toy");
    ck_assert_str_eq(info().identity->cpu, "arm");
    ck_assert_ptr_nonnull(strstr(info().identity->content, "xxh64:"));
    ck_assert_str_eq(stage.message, "heapd: tools find this game in the space game");
    player.core.unload_game();
    WAIT_UNTIL(heapd_space_events(space) & HEAPD_EVENT_END);
}

TEST_LOOP(memory_is_followed_when_it_moves_and_grows, NO_MEMORY)
{
    toy->exposes = _i;
    game_start(GAME);
    play_until_shown(TOY_RAM);

    player.core.reset();
    OK(heapd_store32(space, TOY_RAM + 4, 7));
    frame_plain();
    ck_assert_uint_eq(word_at(TOY_RAM), 1);
    ck_assert_uint_eq(toy->ram[1], 7);
    WAIT_UNTIL((frame_plain(), info().resets == 1));

    OK(heapd_store32(space, TOY_SAVE, 9));
    toy->ram_size = 4 * TOY_RAM_SIZE;
    player.core.reset();
    toy->ram[TOY_RAM_SIZE - 1] = 8;
    WAIT_UNTIL((frame_plain(), word_at(TOY_RAM + 4 * TOY_RAM_SIZE - 4) == 8));
    ck_assert_uint_eq(word_at(TOY_SAVE), 9);
}

TEST(a_big_core_gets_the_quota_that_it_needs)
{
    toy->ram_size = MIB(40);
    game_start(GAME);
    play_until_shown(TOY_RAM);
}

TEST(a_game_over_the_quota_plays_and_says_why)
{
    test_daemon_reload(server, "[quotas]\nuser-quota = 4M\n");
    test_daemon_restart(server);
    toy->ram_size = MIB(8);
    ck_assert(player_load(&player, GAME));
    WAIT_UNTIL((frame_plain(), strstr(stage.message, "plays without tools")));
    ck_assert_ptr_nonnull(strstr(stage.message, "4 MiB"));
}

TEST(writes_reach_a_paused_frontends_states_and_save_files)
{
    uint32_t state[COUNT_OF(fast_state)];

    game_start(GAME);
    OK(heapd_store32(space, TOY_RAM + 4, 5));
    ck_assert(player.core.serialize(state, player.core.serialize_size()));
    ck_assert_uint_eq(state[1], 5);
    OK(heapd_store8(space, TOY_SAVE, 6));
    ck_assert_uint_eq(*(uint8_t *)player.core.get_memory_data(RETRO_MEMORY_SAVE_RAM), 6);

    OK(heapd_store32(space, TOY_RAM + 4, 99));
    ck_assert(player.core.unserialize(state, sizeof(state)));
    ck_assert_uint_eq(word_at(TOY_RAM + 4), 5);
    WAIT_UNTIL((frame_plain(), info().loads == 1));
    ck_assert_uint_eq(toy->ram[1], 5);
}

/* ---- Holding, and run-ahead ---- */

TEST_LOOP(a_held_game_repeats_its_picture_in_silence, 2)
{
    stage.cannot_repeat_pictures = _i;
    game_start(GAME);
    play_start(frame_plain);
    OK(heapd_pause(space, -1));
    play_stop();

    uint32_t count = toy->ram[0];
    stage.pictures = stage.repeats = stage.polls = stage.samples = 0;
    for (int i = 0; i < 5; i++)
        frame_plain();
    ck_assert_uint_eq(toy->ram[0], count);
    ck_assert_uint_eq(stage.pixel, count);
    ck_assert_uint_eq(stage.cannot_repeat_pictures ? stage.pictures : stage.repeats, 5);
    ck_assert_uint_eq(stage.polls, 5);
    ck_assert_uint_eq(stage.samples, 5 * 800);
}

static void frame_with_run_ahead(void)
{
    frame_plain();
    fast_save();
    frame_plain();
    frame_plain();
    fast_load(&player);
}

TEST(tools_neither_see_nor_write_the_frames_that_run_ahead)
{
    game_start(GAME);
    for (uint32_t i = 1; i <= 20; i++) {
        frame_plain();
        fast_save();
        OK(heapd_store32(space, TOY_RAM + 4 * i, i));
        frame_plain();
        ck_assert_uint_eq(word_at(TOY_RAM), fast_state[0]);
        fast_load(&player);
    }
    frame_plain();
    for (uint32_t i = 1; i <= 20; i++)
        ck_assert_uint_eq(toy->ram[i], i);
    ck_assert_uint_eq(info().loads, 0);

    play_start(frame_with_run_ahead);
    OK(heapd_pause(space, -1));
    uint32_t count = word_at(TOY_RAM);
    OK(heapd_step(space, 3, -1));
    play_stop();
    ck_assert_uint_eq(toy->ram[0], count + 3);
}

TEST_LOOP(frames_are_real_if_the_frontend_never_returns_to_its_fast_state, 2)
{
    game_start(GAME);
    fast_save();
    for (int i = 0; i < 20; i++) {
        if (_i)
            fast_save();
        frame_plain();
    }
    ck_assert_uint_eq(word_at(TOY_RAM), toy->ram[0]);
}

TEST(a_second_instance_has_no_space_and_follows_the_first)
{
    char *copy = text_format("%s/heapd_libretro.so", server->folder);
    size_t size;
    char *bytes = file_read(BRIDGE_PATH, &size);

    game_start(GAME);
    file_write(copy, bytes, size);
    struct player second = player_open(copy);
    ck_assert(player_load(&second, GAME));
    ck_assert_uint_eq(listing_of(client)->heap_count, 1);

    OK(heapd_store32(space, TOY_RAM, 5000));
    frame_plain();
    second.core.run();
    ck_assert_uint_eq(toy->ram[0], 5001);
    ck_assert_uint_eq(stage.pixel, 5002);

    play_start(frame_plain);
    OK(heapd_pause(space, -1));
    play_stop();
    frame_plain();
    stage.repeats = 0;
    second.core.run();
    ck_assert_uint_eq(stage.repeats, 1);
    player_close(&second);
    free(bytes);
    free(copy);
}

/* ---- Checkpoints ---- */

TEST_LOOP(a_restore_brings_back_the_state_and_the_save_ram, 2)
{
    toy->states_move_ram = _i;
    game_start(GAME);
    OK(heapd_store32(space, TOY_SAVE, 1));

    heapd_checkpoint *checkpoint = pause_and_save();
    uint32_t count = word_at(TOY_RAM);
    OK(heapd_store32(space, TOY_SAVE, 2));
    OK(heapd_step(space, 5, -1));
    OK(heapd_checkpoint_restore(space, checkpoint, -1));
    ck_assert_uint_eq(word_at(TOY_RAM), count);
    OK(heapd_step(space, 1, -1));
    play_stop();
    ck_assert_uint_eq(toy->ram[0], count + 1);
    ck_assert_uint_eq(toy->save[0], 1);
    heapd_checkpoint_free(checkpoint);
}

static void expect_refusal(heapd_checkpoint *checkpoint, const char *reason)
{
    OK(heapd_store32(space, TOY_SAVE, 2));
    OK(heapd_step(space, 1, -1));

    uint32_t count = word_at(TOY_RAM);
    EXPECT(heapd_checkpoint_restore(space, checkpoint, -1), HEAPD_E_MISMATCH);
    ck_assert_msg(strstr(heapd_last_message(), reason), "%s", heapd_last_message());
    play_stop();
    ck_assert_uint_eq(toy->ram[0], count);
    ck_assert_uint_eq(toy->save[0], 2);
    heapd_checkpoint_free(checkpoint);
}

TEST(a_state_that_the_core_refuses_changes_nothing)
{
    game_start(GAME);

    heapd_checkpoint *checkpoint = pause_and_save();
    toy->refused_frames = word_at(TOY_RAM);
    expect_refusal(checkpoint, "the core refuses");
}

TEST(another_games_checkpoint_changes_nothing)
{
    game_start(OTHER_GAME);

    heapd_checkpoint *checkpoint = pause_and_save();
    play_stop();
    player.core.unload_game();
    WAIT_UNTIL(heapd_space_events(space) & HEAPD_EVENT_END);
    game_start(GAME);
    play_start(frame_plain);
    expect_refusal(checkpoint, "nes");
}

static size_t damaged_save(void *context, void *blob, size_t capacity)
{
    heapd_checkpoint_info saved;

    heapd_checkpoint_get_info(context, &saved);
    if (capacity >= saved.blob_size)
        ((char *)memcpy(blob, saved.blob, saved.blob_size))[100] ^= 1;
    return saved.blob_size;
}

TEST(a_damaged_state_never_reaches_the_core)
{
    heapd_checkpoint *damaged;
    heapd_space *imitation;
    heapd_bank bank;

    game_start(GAME);

    heapd_checkpoint *sound = pause_and_save();
    heapd_space_options options = {sizeof(options), .profile = HEAPD_PROFILE_CUSTOM,
                                   .identity = info().identity};
    heapd_hooks hooks = {sizeof(hooks), .context = sound, .save = damaged_save};
    OK(heapd_space_create(client, "imitation", &options, &imitation));
    OK(heapd_bank_mirror(imitation, "ewram", NULL, TOY_RAM_SIZE, 0, &bank));
    OK(heapd_bank_mirror(imitation, "save", NULL, TOY_SAVE_SIZE, 0, &bank));
    OK(heapd_set_hooks(imitation, &hooks));
    OK(heapd_checkpoint_save(imitation, NULL, -1, &damaged));
    heapd_checkpoint_free(sound);
    expect_refusal(damaged, "no intact state");
}

TEST(a_core_that_exposes_nothing_says_so_and_can_be_rewound)
{
    heapd_rewind *ring;

    toy->exposes = NO_MEMORY;
    game_start(GAME);
    WAIT_UNTIL((frame_plain(), strstr(stage.message, "exposes no memory")));
    play_start(frame_plain);
    OK(heapd_pause(space, -1));
    OK(heapd_rewind_create(space, MIB(1), &ring));
    OK(heapd_rewind_push(ring, -1));

    uint32_t count = stage.pixel;
    OK(heapd_step(space, 10, -1));
    ck_assert_uint_eq(stage.pixel, count + 10);
    OK(heapd_rewind_restore(ring, 0, -1));
    play_stop();
    ck_assert_uint_eq(toy->ram[0], count);
    heapd_rewind_free(ring);
}

TEST(a_core_with_no_states_refuses_a_save)
{
    heapd_checkpoint *checkpoint;

    toy->has_no_states = true;
    game_start(GAME);
    play_start(frame_plain);
    EXPECT(heapd_checkpoint_save(space, NULL, -1, &checkpoint), HEAPD_E_SYSTEM);
    play_stop();
}

/* ---- Without the daemon, or without the core ---- */

static void expect_to_play(void)
{
    uint32_t count = toy->ram[0];

    for (int i = 0; i < 20; i++)
        frame_plain();
    ck_assert_uint_eq(toy->ram[0], count + 20);
}

TEST(a_game_plays_with_no_daemon_and_joins_one_that_comes)
{
    test_daemon_stop(server);
    ck_assert(player_load(&player, GAME));
    expect_to_play();
    ck_assert_str_eq(stage.message, "");
    test_daemon_restart(server);
    tool_attach();
    play_until_shown(TOY_RAM);
}

TEST(a_held_game_plays_on_when_the_daemon_has_gone_and_joins_the_next)
{
    game_start(GAME);
    heapd_checkpoint_free(pause_and_save());

    uint32_t count = stage.pixel;
    test_daemon_stop(server);
    WAIT_UNTIL(stage.pixel > count);
    play_stop();
    expect_to_play();
    test_daemon_restart(server);
    tool_attach();
    play_until_shown(TOY_RAM);
}

static void *frame_await(void *unused)
{
    heapd_batch(space, &(heapd_access){HEAPD_ACCESS_READ, TOY_RAM, 4, fast_state}, 1, -1, NULL);
    return unused;
}

/* A wait for the daemon would never end here, and so fail the test by its time limit. */
TEST_LOOP(a_stopped_or_restarting_daemon_does_not_stop_the_game, 2)
{
    pthread_t tool;

    game_start(GAME);

    uint64_t requests = status_of(client).requests;
    heapd_client *onlooker = client_new();
    REQUIRE(pthread_create(&tool, NULL, frame_await, NULL) == 0);
    for (requests += 3; status_of(onlooker).requests < requests; requests++)
        sleep_us(1000);
    if (_i)
        test_daemon_kill(server);
    else
        kill(server->pid, SIGSTOP);
    expect_to_play();
    toy->ram_size *= 2;
    player.core.reset();
    expect_to_play();

    if (_i)
        test_daemon_restart(server);
    else
        kill(server->pid, SIGCONT);
    WAIT_UNTIL((frame_plain(), word_at(TOY_RAM + TOY_RAM_SIZE) == 0));
    play_start(frame_plain);
    REQUIRE(pthread_join(tool, NULL) == 0);
    play_stop();
    heapd_disconnect(onlooker);
}

TEST(a_game_starts_and_ends_while_the_daemon_is_stopped)
{
    kill(server->pid, SIGSTOP);
    ck_assert(player_load(&player, GAME));
    expect_to_play();
    player_close(&player);

    /* The bridge's thread outlives the frontend's use of the bridge, and then ends cleanly. */
    size_t descriptors = process_descriptors(getpid());
    kill(server->pid, SIGCONT);
    WAIT_UNTIL(process_descriptors(getpid()) <= descriptors - 2);
    bridge_open();
}

TEST_LOOP(a_missing_or_wrong_core_is_named, 5)
{
    static const char *const cases[][2] = {{"", "set HEAPD_CORE"},
                                           {"/nowhere/a.so", "cannot find the core /nowhere/a.so"},
                                           {GAME, "cannot load the core"},
                                           {BRIDGE_PATH, "is the bridge itself"},
                                           {NOT_A_CORE_PATH, "is not a libretro core"}};

    player_close(&player);
    setenv("HEAPD_CORE", cases[_i][0], true);
    player = player_open(BRIDGE_PATH);
    ck_assert(!player_load(&player, GAME));
    ck_assert_msg(strstr(stage.message, cases[_i][1]), "%s", stage.message);
}
