/* The rewind ring. */
#include "tests/checkpoint/game.h"

TEST_FIXTURE(game_start, game_stop)

static heapd_rewind *ring_new(uint64_t budget)
{
    heapd_rewind *ring = NULL;

    OK(heapd_rewind_create(game.space, budget, &ring));
    return ring;
}

static void pages_set(uint32_t count, uint32_t value)
{
    for (uint32_t page = 0; page < count; page++)
        REQUIRE(heapd_store32(game.space, HEAP + page * PAGE, value) == 0);
}

TEST(a_rewind_drops_what_came_after)
{
    heapd_rewind *ring = ring_new(1 << 20);

    ck_assert_int_eq(heapd_rewind_restore(ring, 0, -1), HEAPD_E_NOT_FOUND);
    for (uint32_t value = 1; value <= 5; value++) {
        pages_set(1, value);
        OK(heapd_rewind_push(ring, -1));
    }
    uint64_t bytes = heapd_rewind_bytes(ring);

    ck_assert_int_eq(heapd_rewind_restore(ring, 5, -1), HEAPD_E_NOT_FOUND);
    OK(heapd_rewind_restore(ring, 2, -1));
    ck_assert_uint_eq(word_at(game.space, HEAP), 3);
    ck_assert_uint_eq(heapd_rewind_count(ring), 3);
    ck_assert_uint_le(heapd_rewind_bytes(ring), bytes - 2 * PAGE);

    pages_set(1, 40);
    OK(heapd_rewind_push(ring, -1));
    OK(heapd_rewind_restore(ring, 1, -1));
    ck_assert_uint_eq(word_at(game.space, HEAP), 3);
    heapd_rewind_free(ring);
}

TEST(the_oldest_checkpoints_make_room_within_the_budget)
{
    uint64_t budget = (HEAP_PAGES + 1000) * PAGE;
    heapd_rewind *ring = ring_new(budget);

    pages_set(HEAP_PAGES, 1);
    for (uint32_t value = 1; value <= 100; value++) {
        pages_set(50, value);
        OK(heapd_rewind_push(ring, -1));
        ck_assert_uint_le(heapd_rewind_bytes(ring), budget);
    }
    /* One whole guest, and 50 pages and a little for each of the others. */
    size_t count = heapd_rewind_count(ring);

    ck_assert_uint_ge(count, 18);
    ck_assert_uint_le(count, 21);
    OK(heapd_rewind_restore(ring, count - 1, -1));
    ck_assert_uint_eq(word_at(game.space, HEAP + 49 * PAGE), 101 - count);
    ck_assert_uint_eq(word_at(game.space, HEAP + 50 * PAGE), 1);
    heapd_rewind_free(ring);
}

TEST(a_checkpoint_larger_than_the_budget_is_refused_and_drops_nothing)
{
    heapd_rewind *ring = ring_new(100 * PAGE);

    pages_set(10, 1);
    OK(heapd_rewind_push(ring, -1));

    uint64_t bytes = heapd_rewind_bytes(ring);

    pages_set(200, 2);
    ck_assert_int_eq(heapd_rewind_push(ring, -1), HEAPD_E_LIMIT);
    ck_assert_uint_eq(heapd_rewind_bytes(ring), bytes);
    OK(heapd_rewind_restore(ring, 0, -1));
    ck_assert_uint_eq(word_at(game.space, HEAP), 1);
    ck_assert_uint_eq(word_at(game.space, HEAP + 199 * PAGE), 0);
    heapd_rewind_free(ring);
}

static size_t restore_from_hook(void *ring, void *blob, size_t capacity)
{
    (void)blob;
    (void)capacity;
    ck_assert_int_eq(heapd_rewind_restore(ring, 0, -1), HEAPD_E_BUSY);
    game.blob[0] = 'x';
    return 0;
}

TEST(a_hook_cannot_use_the_ring_that_called_it)
{
    heapd_rewind *ring = ring_new(1 << 20);
    heapd_hooks hooks = {.struct_size = sizeof hooks, .context = ring, .save = restore_from_hook};

    OK(heapd_set_hooks(game.space, &hooks));
    OK(heapd_rewind_push(ring, -1));
    ck_assert_str_eq(game.blob, "x");
    heapd_rewind_free(ring);
}
