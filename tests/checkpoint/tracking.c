/* A save that trusts the tracker must equal one that compares every page. Where the kernel cannot
 * track, both compare. */
#include "client/space/space.h"
#include "tests/checkpoint/game.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    ALIAS = 0x09000000,
    SHARED = 0x10000000,
    ROUNDS = 150
};

enum way {
    BY_ACCESSOR,
    BY_TABLE,
    BY_ARENA,
    BY_ALIAS,
    BY_SYSTEM_CALL,
    BY_TOOL,
    BY_NEIGHBOUR,
    WAYS
};

static heapd_client *other;
static heapd_space *tool, *neighbour;
static uint8_t **table;
static uint8_t *arena;
static bool is_tracked;

/* The last page of the heap has an alias, and a block of another client's space is mapped. */
static void setup(void)
{
    heapd_space_options options = {sizeof options, HEAPD_PROFILE_OLD3DS, .heap = "game"};
    heapd_answer answer;

    game_start();
    other = client_new();
    OK(heapd_space_attach(other, "game", 0, &tool));
    OK(heapd_space_create(other, "neighbour", &options, &neighbour));
    OK(heapd_control_memory(game.space, HEAPD_OP_MAP, ALIAS, HEAP + (HEAP_PAGES - 1) * PAGE, PAGE,
                            3, &answer));
    OK(heapd_memblock_create(game.space, 0, PAGE, 3, 3, false, &answer));

    uint32_t block = answer.value;
    OK(heapd_memblock_map(game.space, block, SHARED, 3, &answer));
    OK(heapd_memblock_open(neighbour, "game", block, &answer));
    OK(heapd_memblock_map(neighbour, answer.value, SHARED, 3, &answer));
    OK(heapd_pointer_table(game.space, &table));
    OK(heapd_arena(game.space, &arena));
    is_tracked = heapd_track_writes(game.space) == 0;
    REQUIRE(is_tracked || heapd_last_error() == HEAPD_E_UNSUPPORTED);
}

static void teardown(void)
{
    heapd_disconnect(other);
    game_stop();
}

TEST_FIXTURE(setup, teardown)

static void write_by_system_call(uint8_t *place, uint8_t value)
{
    int ends[2];

    REQUIRE(pipe(ends) == 0 && write(ends[1], &value, 1) == 1 && read(ends[0], place, 1) == 1);
    close(ends[0]);
    close(ends[1]);
}

static void write_at_random(struct rng *rng)
{
    /* A few pages are written so often that the tracker leaves them unprotected. */
    uint32_t address =
        HEAP + (uint32_t)rng_below(rng, (uint64_t)(rng_below(rng, 2) ? 3 : HEAP_PAGES) * PAGE);
    uint8_t value = (uint8_t)rng_next(rng);

    switch (rng_below(rng, WAYS)) {
    case BY_ACCESSOR:
        OK(heapd_store8(game.space, address, value));
        break;
    case BY_TABLE:
        table[address / PAGE][address % PAGE] = value;
        break;
    case BY_ARENA:
        arena[address] = value;
        break;
    case BY_ALIAS:
        arena[ALIAS + address % PAGE] = value;
        break;
    case BY_SYSTEM_CALL:
        write_by_system_call(value % 2 ? &arena[address] : table[address / PAGE], value);
        break;
    case BY_TOOL:
        OK(heapd_store8(tool, address, value));
        break;
    default:
        OK(heapd_store8(neighbour, SHARED + address % PAGE, value));
    }
}

static void disturb_at_random(struct rng *rng, const heapd_checkpoint *earlier)
{
    uint32_t page = HEAP + (uint32_t)rng_below(rng, HEAP_PAGES - 1) * PAGE;

    switch (rng_below(rng, 30)) {
    case 0:
        REQUIRE(control(game.space, HEAPD_OP_FREE, page, 1, 0) == 0);
        REQUIRE(control(game.space, HEAPD_OP_ALLOC, page, 1, 3) == 0);
        break;
    case 1:
        arena[page]++;
        OK(heapd_mark(game.space, page, PAGE, HEAPD_MARK_GPU, true));
        OK(heapd_mark(game.space, page, PAGE, HEAPD_MARK_GPU, false));
        break;
    case 2:
        OK(heapd_checkpoint_restore(game.space, earlier, -1));
        break;
    default:
        break;
    }
}

TEST(no_write_is_missed_whoever_makes_it_and_whichever_the_base)
{
    struct rng rng = rng_seed(0);
    heapd_checkpoint *bases[] = {save(NULL), save(NULL)};

    for (int round = 0; round < ROUNDS; round++) {
        heapd_checkpoint **base = &bases[rng_below(&rng, 4) == 0];

        for (uint64_t writes = rng_below(&rng, 6); writes > 0; writes--)
            write_at_random(&rng);
        disturb_at_random(&rng, bases[1]);

        heapd_checkpoint *next = save(*base);
        REQUIRE(checkpoint_digest(next) == space_digest(game.space));
        heapd_checkpoint_free(*base);
        *base = next;
    }
    heapd_checkpoint_free(bases[0]);
    heapd_checkpoint_free(bases[1]);
}

static atomic_bool writer_runs;

static void *writer_work(void *unused)
{
    for (uint32_t i = 0; writer_runs; i += 7)
        write_by_system_call(&arena[HEAP + i % HEAP_PAGES * PAGE], (uint8_t)(i / HEAP_PAGES));
    return unused;
}

TEST(a_write_that_races_with_a_save_shows_in_the_next)
{
    heapd_checkpoint *last = save(NULL);

    for (int round = 0; round < ROUNDS; round++) {
        pthread_t writer;

        writer_runs = true;
        REQUIRE(pthread_create(&writer, NULL, writer_work, NULL) == 0);
        sleep_us(100);

        heapd_checkpoint *racing = save(last);
        writer_runs = false;
        pthread_join(writer, NULL);
        heapd_checkpoint_free(last);
        last = save(racing);
        heapd_checkpoint_free(racing);
        REQUIRE(checkpoint_digest(last) == space_digest(game.space));
    }
    heapd_checkpoint_free(last);
}

TEST(more_writes_by_tools_than_the_daemon_lists_are_not_missed)
{
    heapd_checkpoint *base = save(NULL);

    OK(heapd_store8(tool, HEAP + 9 * PAGE, 1));
    for (int i = 0; i < SPACE_WRITE_HISTORY; i++)
        OK(heapd_store8(tool, HEAP, 1));

    heapd_checkpoint *next = save(base);
    ck_assert_uint_eq(checkpoint_digest(next), space_digest(game.space));
    heapd_checkpoint_free(base);
    heapd_checkpoint_free(next);
}

/* Only a write that goes round every view can show that a page is skipped. */
TEST(a_tracked_save_does_not_compare_a_page_that_nobody_wrote)
{
    off_t offset = (off_t)game.space->view.fd_offset + HEAP;

    OK(heapd_store8(game.space, HEAP, 1));

    heapd_checkpoint *base = save(NULL);
    REQUIRE(pwrite(game.space->view.fd, "\x02", 1, offset) == 1);

    heapd_checkpoint *next = save(base);
    ck_assert_uint_eq(info_of(next).stored, is_tracked ? 0 : PAGE);
    heapd_checkpoint_free(base);
    heapd_checkpoint_free(next);
}
