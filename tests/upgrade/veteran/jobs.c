/* Tools' jobs that the upgrade finds half done: a pause in force, a step that has frames to go, and
 * an access list that waits for a frame point. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/guest.h"
#include "tests/upgrade/veteran/veteran.h"

enum {
    STEPPED_FRAMES = 5,
    FRAMES_BEFORE_UPGRADE = 2,
    WORD = 0xacce55
};

/* An owner whose thread runs only as many frames as it is allowed to. */
static struct game {
    heapd_client *emulator, *debugger;
    heapd_space *space, *tool;
    pthread_t owner_thread, tool_thread;
    _Atomic uint64_t allowed;
    _Atomic bool ends;
} paused, stepped, patched;

static uint64_t paused_at, stepped_from;

static uint64_t frame_of(const struct game *game)
{
    return info_of(game->tool).frame;
}

static void *game_play(void *subject)
{
    struct game *game = subject;

    for (uint64_t frames = 0; !game->ends; sleep_us(200)) {
        if (frames < game->allowed) {
            OK(heapd_frame(game->space));
            frames++;
        }
    }
    return NULL;
}

static void game_start(struct game *game, const char *name, uint64_t allowed)
{
    game->emulator = client_new();
    game->debugger = client_new();
    game->space = space_create(game->emulator, name, HEAPD_PROFILE_HLE, 0);
    OK(heapd_space_attach(game->debugger, name, 0, &game->tool));
    game->allowed = allowed;
    REQUIRE(pthread_create(&game->owner_thread, NULL, game_play, game) == 0);
}

static void game_end(struct game *game)
{
    game->ends = true;
    OK(heapd_resume(game->tool, false));
    REQUIRE(pthread_join(game->owner_thread, NULL) == 0);
    heapd_disconnect(game->debugger);
    heapd_disconnect(game->emulator);
}

static void *frames_step(void *tool)
{
    OK(heapd_step(tool, STEPPED_FRAMES, FOR_EVER));
    return NULL;
}

static void *word_write_once(void *tool)
{
    const heapd_access accesses[] = {
        {HEAPD_ACCESS_EXPECT, DATA, sizeof(uint32_t), &(uint32_t){0}},
        {HEAPD_ACCESS_WRITE, DATA, sizeof(uint32_t), &(uint32_t){WORD}},
    };

    OK(heapd_batch(tool, accesses, COUNT_OF(accesses), FOR_EVER, NULL));
    return NULL;
}

static uint64_t requests_of(uint32_t id)
{
    const heapd_listing *listing = listing_of(patched.emulator);

    for (size_t i = 0; i < listing->client_count; i++)
        if (listing->clients[i].id == id)
            return listing->clients[i].requests;
    test_fail("client %u is not listed", id);
}

void jobs_fill(void)
{
    game_start(&paused, "paused", UINT64_MAX);
    OK(heapd_pause(paused.tool, FOR_EVER));
    paused_at = frame_of(&paused);

    game_start(&stepped, "stepped", UINT64_MAX);
    OK(heapd_pause(stepped.tool, FOR_EVER));
    stepped_from = frame_of(&stepped);
    stepped.allowed = stepped_from + FRAMES_BEFORE_UPGRADE;
    REQUIRE(pthread_create(&stepped.tool_thread, NULL, frames_step, stepped.tool) == 0);
    WAIT_UNTIL(frame_of(&stepped) == stepped.allowed);

    game_start(&patched, "patched", 0);
    uint32_t debugger = status_of(patched.debugger).client_id;
    uint64_t before = requests_of(debugger);
    REQUIRE(pthread_create(&patched.tool_thread, NULL, word_write_once, patched.tool) == 0);
    WAIT_UNTIL(requests_of(debugger) > before);
}

void jobs_check(void)
{
    REQUIRE(info_of(paused.tool).paused && frame_of(&paused) == paused_at);
    OK(heapd_resume(paused.tool, false));
    OK(heapd_wait_frame(paused.tool, FOR_EVER, NULL));
    game_end(&paused);

    stepped.allowed = UINT64_MAX;
    REQUIRE(pthread_join(stepped.tool_thread, NULL) == 0);
    REQUIRE(frame_of(&stepped) == stepped_from + STEPPED_FRAMES);
    game_end(&stepped);

    REQUIRE(load(patched.tool, DATA) == 0);
    patched.allowed = UINT64_MAX;
    REQUIRE(pthread_join(patched.tool_thread, NULL) == 0);
    REQUIRE(load(patched.tool, DATA) == WORD);
    game_end(&patched);
}
