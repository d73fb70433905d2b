/* The video pipeline: a producer and three consumers, killed and stopped at random moments. A
 * consumer that sees a torn frame exits by itself, which is never how a player ends here. */
#include "tests/programs/fixture.h"

#include <signal.h>

enum {
    PRODUCER = 0,
    RECORDER = 1,
    ENCODER = 2,
    VIEWER = 3,
    PLAYERS = 4,
    BLOWS = 60,
    /* A full queue, and one being drawn. */
    MOST_FRAMES = 5,
    /* Each producer numbers its frames from the next multiple of this. */
    FRAMES_PER_LIFE = 1000,
    MAX_FRAMES = (BLOWS + 2) * FRAMES_PER_LIFE,
};

static const char *const names[PLAYERS] = {[RECORDER] = "recorder", [ENCODER] = "encoder"};

static struct program players[PLAYERS];
static bool printed[PLAYERS][MAX_FRAMES];
static heapd_heap *heap;

/* With --fast nobody is idle, so that the blows land in the middle of the work. */
static void start(size_t player)
{
    static unsigned lives;
    char *first = text_format("%u", player == PRODUCER ? lives++ * FRAMES_PER_LIFE : 0);

    players[player] = player == PRODUCER
                          ? program_start(STRINGS(TEST_BIN_DIR "/producer", "--fast", first), NULL)
                          : program_start(STRINGS(TEST_BIN_DIR "/consumer", names[player]), NULL);
    free(first);
}

/* Notes the frames that the player has printed, which must be in order. */
static void kill_player(size_t player)
{
    struct program *program = &players[player];
    long latest = -1;

    kill(program->pid, SIGKILL);
    program_finish(program);
    ck_assert_msg(program->status == 128 + SIGKILL, "player %zu: %s", player, program->err);
    for (const char *line = program->out; (line = strstr(line, "frame ")); line++) {
        long number = strtol(line + strlen("frame "), NULL, 10);

        ck_assert(number > latest && number < MAX_FRAMES);
        printed[player][latest = number] = true;
    }
    program_free(program);
}

static heapd_queue_info video_info(void)
{
    heapd_queue_info *queues;
    size_t count;

    OK(heapd_list_queues(client, &queues, &count));

    heapd_queue_info info = count ? queues[0] : (heapd_queue_info){0};
    free(queues);
    return info;
}

/* Also requires that every block has someone who will free it. */
static uint64_t frames_alive(void)
{
    struct layout layout = layout_of(heap);

    for (size_t i = 0; i < layout.summary.block_count; i++)
        ck_assert(!(layout.blocks[i].flags & HEAPD_BLOCK_ORPHAN));
    free(layout.blocks);
    return layout.summary.live_blocks;
}

TEST_FIXTURE(fixture_setup, fixture_teardown)

TEST(named_consumers_miss_no_frame_and_nothing_leaks_whoever_is_killed)
{
    struct rng rng = rng_seed(0);

    heap = must_open(client, "frames", 0);
    for (size_t player = RECORDER; player < PLAYERS; player++)
        start(player);
    WAIT_UNTIL(video_info().subscriber_count == PLAYERS - 1);
    start(PRODUCER);
    for (int blow = 0; blow < BLOWS; blow++) {
        size_t player = rng_below(&rng, PLAYERS);

        kill(players[player].pid, SIGSTOP);
        sleep_us(rng_below(&rng, 10000));
        if (rng_below(&rng, 2)) {
            kill_player(player);
            start(player);
        }
        kill(players[player].pid, SIGCONT);

        uint64_t sent = video_info().sent;
        WAIT_UNTIL(video_info().sent > sent && frames_alive() <= MOST_FRAMES);
    }
    WAIT_UNTIL(program_output(&players[VIEWER])[0]);
    kill_player(PRODUCER);
    WAIT_UNTIL(frames_alive() == 0);
    for (size_t player = RECORDER; player < PLAYERS; player++)
        kill_player(player);
    for (size_t number = 0; number < MAX_FRAMES; number++)
        if (printed[PRODUCER][number])
            ck_assert(printed[RECORDER][number] && printed[ENCODER][number]);
}
