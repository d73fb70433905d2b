/* The frame producer and its two consumers, killed and stopped at random moments. A consumer that
 * sees a torn frame exits by itself, which is never how a player ends here. */
#include "tests/programs/fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    PRODUCER = 0,
    PLAYERS = 3,
    BLOWS = 150,
    FRAME_SIZE = 1920 * 1080 * 4,
    /* Two under their names, one being drawn, and one with each consumer. */
    MOST_FRAMES = 5,
    /* Those, the latest metadata, the next, and one with each consumer. */
    MOST_BLOCKS = MOST_FRAMES + 4,
};

static struct program players[PLAYERS];
static heapd_heap *heap;

/* With --fast nobody is idle, so that the blows land in the middle of the work. */
static void start(size_t player)
{
    if (player == PRODUCER)
        players[player] = program_start(STRINGS(TEST_BIN_DIR "/producer", "--fast"), NULL);
    else
        players[player] = program_start(STRINGS(TEST_BIN_DIR "/consumer"), NULL);
}

static void kill_player(size_t player)
{
    struct program *program = &players[player];

    kill(program->pid, SIGKILL);
    program_finish(program);
    ck_assert_msg(program->status == 128 + SIGKILL, "player %zu: %s", player, program->err);
    program_free(program);
}

static void wait_for_progress(size_t player, size_t frames)
{
    while (frames--) {
        size_t before = strlen(program_output(&players[player]));

        WAIT_UNTIL(strlen(program_output(&players[player])) > before);
    }
}

/* Also requires that every block has someone who will free it. */
static bool heap_is_within(uint64_t frames, uint64_t block_count)
{
    struct layout layout = layout_of(heap);
    heapd_snapshot_block *blocks = layout.blocks;

    for (size_t i = 0; i < layout.summary.block_count; i++)
        ck_assert(!(blocks[i].flags & HEAPD_BLOCK_ORPHAN));
    free(blocks);
    return layout.summary.requested_bytes / FRAME_SIZE <= frames &&
           layout.summary.live_blocks <= block_count;
}

static void setup(void)
{
    fixture_setup();
    OK(heapd_open(client, "frames", HEAPD_CREATE, NULL, &heap));
    for (size_t player = 0; player < PLAYERS; player++)
        start(player);
}

/* Once all have gone, the three names keep their blocks and nothing else is left. */
static void teardown(void)
{
    for (size_t player = 0; player < PLAYERS; player++)
        kill_player(player);
    WAIT_UNTIL(heap_is_within(2, 3));
    OK(heapd_validate(heap));
    fixture_teardown();
}

TEST_FIXTURE(setup, teardown)

TEST(kills_and_stops_tear_no_frame_and_leak_nothing)
{
    struct rng rng = rng_seed(0);

    for (int blow = 0; blow < BLOWS; blow++) {
        size_t player = rng_below(&rng, PLAYERS);
        uint64_t kind = rng_below(&rng, 4);

        sleep_us(rng_below(&rng, 20000));
        if (kind == 0) {
            kill_player(player);
            start(player);
        } else {
            kill(players[player].pid, kind == 1 ? SIGSTOP : SIGCONT);
        }
        WAIT_UNTIL(heap_is_within(MOST_FRAMES, MOST_BLOCKS));
    }
    for (size_t player = 0; player < PLAYERS; player++)
        kill(players[player].pid, SIGCONT);
    for (size_t player = 0; player < PLAYERS; player++)
        wait_for_progress(player, 2);
}

TEST(a_stopped_consumer_holds_up_nobody)
{
    wait_for_progress(1, 1);
    kill(players[1].pid, SIGSTOP);
    wait_for_progress(2, 10); /* more frames than the producer's quota has room for */
    kill(players[1].pid, SIGCONT);
    wait_for_progress(1, 2);
}
