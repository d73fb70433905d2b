/* Emulators whose own state is large, and changes little. */
#include "tests/checkpoint/game.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST (((size_t)20 << 20) + 5)

static unsigned char *state;
static _Atomic size_t state_size;
static atomic_bool runs;
static pthread_t thread;

static size_t state_save(void *context, void *blob, size_t capacity)
{
    (void)context;
    if (state_size <= capacity)
        memcpy(blob, state, state_size);
    return state_size;
}

static void state_restore(void *context, const void *blob, size_t size)
{
    (void)context;
    memcpy(state, blob, size);
    state_size = size;
}

static void setup(void)
{
    struct rng rng = rng_seed(0);

    game_start();
    state = malloc(LARGEST);
    rng_fill(&rng, state, LARGEST);
    OK(heapd_set_hooks(game.space, &(heapd_hooks){sizeof(heapd_hooks), .save = state_save,
                                                  .restore = state_restore}));
}

static void teardown(void)
{
    free(state);
    game_stop();
}

TEST_FIXTURE(setup, teardown)

static void *frames_make(void *unused)
{
    for (; runs; sleep_us(200))
        OK(heapd_frame(game.space));
    return unused;
}

TEST(a_ring_stores_only_the_pages_of_a_blob_that_changed)
{
    heapd_rewind *ring;

    state_size = (1 << 20) + 5;
    OK(heapd_rewind_create(game.space, 2 << 20, &ring));
    for (size_t frame = 0; frame < 50; frame++) {
        state[frame * PAGE] = state[state_size - 1] = (unsigned char)frame;
        OK(heapd_rewind_push(ring, -1));
    }
    ck_assert_uint_eq(heapd_rewind_count(ring), 50);
    state[(size_t)40 * PAGE] = 0;
    OK(heapd_rewind_restore(ring, 9, -1));
    ck_assert(state[(size_t)40 * PAGE] == 40 && state[state_size - 1] == 40);
    heapd_rewind_free(ring);
}

TEST_LOOP(a_blob_larger_than_the_exchange_goes_to_a_file_and_back, 2)
{
    char *path = text_format("%s/large", server->folder);
    heapd_client *client = client_new();
    heapd_checkpoint *checkpoint;
    heapd_space *space = game.space;
    uint64_t charged = status_of(client).user_charged;

    state_size = LARGEST;
    state[0] = state[LARGEST - 1] = 1;
    runs = _i;
    REQUIRE(pthread_create(&thread, NULL, frames_make, NULL) == 0);
    if (_i)
        OK(heapd_space_attach(client, "game", 0, &space));
    OK(heapd_checkpoint_save(space, NULL, -1, &checkpoint));
    OK(heapd_checkpoint_write_file(checkpoint, path));
    heapd_checkpoint_free(checkpoint);
    OK(heapd_checkpoint_read_file(path, &checkpoint));
    ck_assert(memcmp(info_of(checkpoint).blob, state, LARGEST) == 0);
    ck_assert_int_eq(status_of(client).user_charged > charged + LARGEST, _i);

    state[0] = state[LARGEST - 1] = 2;
    OK(heapd_checkpoint_restore(space, checkpoint, -1));
    ck_assert(state_size == LARGEST && state[0] == 1 && state[LARGEST - 1] == 1);
    heapd_checkpoint_free(checkpoint);

    state_size = 3;
    OK(heapd_checkpoint_save(space, NULL, -1, &checkpoint));
    ck_assert(info_of(checkpoint).blob_size == 3 &&
              memcmp(info_of(checkpoint).blob, state, 3) == 0);
    heapd_checkpoint_free(checkpoint);
    state_size = HEAPD_MAX_BLOB + 1;
    ck_assert_int_eq(heapd_checkpoint_save(space, NULL, -1, &checkpoint), HEAPD_E_LIMIT);

    runs = false;
    pthread_join(thread, NULL);
    heapd_space_close(game.space);
    WAIT_UNTIL(status_of(client).user_charged < charged);
    heapd_disconnect(client);
    free(path);
}
