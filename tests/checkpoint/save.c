/* Saving and restoring, by the owner and by tools. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tests/checkpoint/game.h"
#include "tests/support/process.h"

TEST_FIXTURE(game_start, game_stop)

static uint64_t resident_bytes(void)
{
    heapd_listing *listing = NULL;

    OK(heapd_list(game.client, &listing));
    ck_assert_uint_eq(listing->heap_count, 1);

    uint64_t resident = listing->heaps[0].resident;

    free(listing);
    return resident;
}

TEST(a_restore_brings_back_the_map_the_memory_and_the_blob)
{
    OK(heapd_store32(game.space, HEAP + 5 * PAGE, 5));
    OK(heapd_patch(game.space, TEXT, "code", 4));
    strcpy(game.blob, "then");

    uint64_t then = space_digest(game.space);
    heapd_checkpoint *checkpoint = save(NULL);

    strcpy(game.blob, "later");
    OK(heapd_store32(game.space, HEAP, 1));
    OK(heapd_patch(game.space, TEXT, "nops", 4));
    ck_assert_uint_eq(control(game.space, HEAPD_OP_FREE, HEAP + 4 * PAGE, 3, 0), 0);
    ck_assert_uint_eq(control(game.space, HEAPD_OP_ALLOC, 0x09000000, 1, 3), 0);
    OK(heapd_store32(game.space, 0x09000000, 9));
    ck_assert_uint_eq(checkpoint_digest(checkpoint), then);

    OK(heapd_checkpoint_restore(game.space, checkpoint, -1));
    ck_assert_uint_eq(space_digest(game.space), then);
    ck_assert_str_eq(game.blob, "then");
    /* What the restore unmapped does not come back with its old bytes. */
    ck_assert_uint_eq(control(game.space, HEAPD_OP_ALLOC, 0x09000000, 1, 3), 0);
    ck_assert_uint_eq(word_at(game.space, 0x09000000), 0);
    heapd_checkpoint_free(checkpoint);
}

TEST(only_changed_pages_are_stored_whoever_wrote_them)
{
    heapd_client *client = client_new();
    heapd_space *tool = NULL;
    uint8_t **table = NULL;

    for (uint32_t page = 0; page < HEAP_PAGES; page++)
        OK(heapd_store32(game.space, HEAP + page * PAGE, 1));
    heapd_checkpoint *first = save(NULL);

    OK(heapd_space_attach(client, "game", 0, &tool));
    OK(heapd_pointer_table(game.space, &table));
    OK(heapd_store8(game.space, HEAP + PAGE - 1, 2));
    OK(heapd_store8(tool, HEAP + 10 * PAGE + 77, 2));
    table[HEAP / PAGE + 20][2048] = 2;
    OK(heapd_store32(game.space, HEAP + 30 * PAGE, 1)); /* written, but not changed */
    OK(heapd_store32(game.space, HEAP + 40 * PAGE, 0)); /* zero pages take no room */

    heapd_checkpoint *second = save(first);

    ck_assert_uint_ge(info_of(first).stored, HEAP_PAGES * PAGE);
    ck_assert_uint_eq(info_of(second).stored, 3 * PAGE);
    heapd_checkpoint_free(first);
    ck_assert_uint_eq(checkpoint_digest(second), space_digest(game.space));
    heapd_checkpoint_free(second);
    heapd_disconnect(client);
}

TEST(untouched_pages_stay_holes_through_saves_and_restores)
{
    ck_assert_uint_eq(control(game.space, HEAPD_OP_ALLOC, 0x09000000, 8192, 3), 0);
    for (uint32_t page = 0; page < 8192; page += 1000)
        OK(heapd_store32(game.space, 0x09000000 + page * PAGE, 1));

    uint64_t before = resident_bytes();
    heapd_checkpoint *first = save(NULL);
    heapd_checkpoint *second = save(first);

    OK(heapd_checkpoint_restore(game.space, second, -1));
    ck_assert_uint_le(resident_bytes(), before + 16 * PAGE);
    ck_assert_uint_gt(info_of(first).bytes, 8192 * PAGE);
    ck_assert_uint_lt(info_of(first).stored, 16 * PAGE);
    heapd_checkpoint_free(second);
    heapd_checkpoint_free(first);
}

TEST(pages_that_were_freed_since_the_base_stay_holes)
{
    for (uint32_t page = 0; page < HEAP_PAGES; page++)
        OK(heapd_store32(game.space, HEAP + page * PAGE, 1));
    heapd_checkpoint *base = save(NULL);

    ck_assert_uint_eq(control(game.space, HEAPD_OP_FREE, HEAP, HEAP_PAGES, 0), 0);
    ck_assert_uint_eq(control(game.space, HEAPD_OP_ALLOC, HEAP, HEAP_PAGES, 3), 0);

    uint64_t before = resident_bytes();
    heapd_checkpoint *emptied = save(base);

    ck_assert_uint_lt(before, HEAP_PAGES * PAGE);
    ck_assert_uint_le(resident_bytes(), before + 16 * PAGE);
    ck_assert_uint_eq(checkpoint_digest(emptied), space_digest(game.space));
    heapd_checkpoint_free(emptied);
    heapd_checkpoint_free(base);
}

TEST(aliases_are_stored_once_and_restored_as_aliases)
{
    heapd_checkpoint *base = save(NULL);
    heapd_answer answer;

    OK(heapd_control_memory(game.space, HEAPD_OP_MAP, 0x0a000000, HEAP, PAGE, 3, &answer));
    OK(heapd_store32(game.space, 0x0a000000, 7));

    heapd_checkpoint *aliased = save(base);

    ck_assert_uint_eq(info_of(aliased).stored, PAGE);
    OK(heapd_checkpoint_restore(game.space, base, -1));
    OK(heapd_checkpoint_restore(game.space, aliased, -1));
    ck_assert_uint_eq(word_at(game.space, HEAP), 7);
    OK(heapd_store32(game.space, 0x0a000000, 8));
    ck_assert_uint_eq(word_at(game.space, HEAP), 8);
    heapd_checkpoint_free(base);
    heapd_checkpoint_free(aliased);
}

TEST(a_peek_is_all_or_nothing)
{
    heapd_checkpoint *checkpoint = save(NULL);
    char out[] = "as it was";

    ck_assert_int_eq(heapd_checkpoint_peek(checkpoint, TEXT + PAGE - 4, out, 8), HEAPD_E_FAULT);
    ck_assert_uint_eq(heapd_fault_address(), TEXT + PAGE);
    ck_assert_int_eq(heapd_checkpoint_peek(checkpoint, HEAP, out, SIZE_MAX), HEAPD_E_FAULT);
    ck_assert_str_eq(out, "as it was");
    heapd_checkpoint_free(checkpoint);
}

TEST(a_checkpoint_fits_any_space_of_its_profile_and_no_other)
{
    heapd_client *client = client_new();
    heapd_space *twin = space_new(client, "twin", HEAPD_PROFILE_OLD3DS, HEAPD_SPACE_OWNERLESS);
    heapd_space *other = space_new(client, "other", HEAPD_PROFILE_HLE, 0);
    uint64_t other_before = space_digest(other);

    OK(heapd_store32(game.space, HEAP, 1));

    heapd_checkpoint *checkpoint = save(NULL);

    OK(heapd_checkpoint_restore(twin, checkpoint, -1));
    ck_assert_uint_eq(space_digest(twin), space_digest(game.space));
    ck_assert_int_lt(heapd_checkpoint_restore(other, checkpoint, -1), 0);
    ck_assert_uint_eq(space_digest(other), other_before);
    heapd_checkpoint_free(checkpoint);
    heapd_disconnect(client);
}

TEST(a_tool_that_gets_no_frame_point_changes_nothing)
{
    heapd_client *client = client_new();
    heapd_checkpoint *checkpoint = save(NULL);
    heapd_checkpoint *none = NULL;
    heapd_space *tool = NULL;

    OK(heapd_store32(game.space, HEAP, 1));
    OK(heapd_space_attach(client, "game", 0, &tool));
    ck_assert_int_eq(heapd_checkpoint_save(tool, NULL, 5, &none), HEAPD_E_TIMEOUT);
    ck_assert_int_eq(heapd_checkpoint_restore(tool, checkpoint, 5), HEAPD_E_TIMEOUT);
    OK(heapd_frame(game.space));
    ck_assert_ptr_null(none);
    ck_assert_uint_eq(word_at(game.space, HEAP), 1);
    heapd_checkpoint_free(checkpoint);
    heapd_disconnect(client);
}

/* One frame of a game that keeps the same count in every page. Gives that count. */
static uint32_t game_frame(void)
{
    uint32_t count = word_at(game.space, HEAP);

    for (uint32_t page = 0; page < HEAP_PAGES; page++) {
        uint32_t word = 0;

        REQUIRE(heapd_load32(game.space, HEAP + page * PAGE, &word) == 0 && word == count);
        REQUIRE(heapd_store32(game.space, HEAP + page * PAGE, count + 1) == 0);
    }
    OK(heapd_frame(game.space));
    return count;
}

static _Noreturn void tool_restore_for_ever(void)
{
    heapd_checkpoint *checkpoint = NULL;
    heapd_space *tool = NULL;

    REQUIRE(heapd_space_attach(client_new(), "game", 0, &tool) == 0);
    REQUIRE(heapd_checkpoint_save(tool, NULL, -1, &checkpoint) == 0);
    for (;;)
        REQUIRE(heapd_checkpoint_restore(tool, checkpoint, -1) == 0);
}

static void *kill_soon(void *victim)
{
    static struct rng rng = {1};

    sleep_us(rng_below(&rng, 3000));
    REQUIRE(process_kill(atomic_exchange((_Atomic pid_t *)victim, 0)) == 128 + SIGKILL);
    return NULL;
}

TEST(a_tool_killed_while_it_restores_never_leaves_half_a_restore)
{
    for (int round = 0; round < 20; round++) {
        _Atomic pid_t victim = process_fork();
        pthread_t killer;

        if (victim == 0)
            tool_restore_for_ever();
        /* The count stops rising at the first restore. */
        for (uint32_t count = game_frame(); game_frame() == count + 1;)
            count++;
        REQUIRE(pthread_create(&killer, NULL, kill_soon, (void *)&victim) == 0);
        while (victim != 0)
            game_frame();
        pthread_join(killer, NULL);
        game_frame();
    }
}

static void game_mutate(struct rng *rng)
{
    static const uint32_t operations[] = {HEAPD_OP_ALLOC, HEAPD_OP_FREE, HEAPD_OP_PROTECT};
    uint32_t address = HEAP + (uint32_t)rng_below(rng, 3 * HEAP_PAGES) * PAGE;

    control(game.space, operations[rng_below(rng, 3)], address, (uint32_t)rng_between(rng, 1, 60),
            rng_below(rng, 2) ? 3 : 1);
    for (int i = 0; i < 200; i++) {
        /* Few places and few values, so that pages go back to zero, and to what they held. */
        uint8_t value = (uint8_t)rng_below(rng, 3);

        address = HEAP + (uint32_t)rng_below(rng, 3 * HEAP_PAGES) * PAGE;
        heapd_patch(game.space, address + (rng_below(rng, 2) ? PAGE - 1 : 0), &value, 1);
    }
}

TEST(a_random_family_of_checkpoints_keeps_what_each_saved)
{
    struct {
        heapd_checkpoint *checkpoint;
        uint64_t digest;
    } slots[8] = {0};
    struct rng rng = rng_seed(0);

    for (int step = 0; step < 200; step++) {
        size_t slot = rng_below(&rng, COUNT_OF(slots));

        game_mutate(&rng);
        if (slots[slot].checkpoint && rng_below(&rng, 3) == 0) {
            OK(heapd_checkpoint_restore(game.space, slots[slot].checkpoint, -1));
            ck_assert_uint_eq(space_digest(game.space), slots[slot].digest);
            continue;
        }
        heapd_checkpoint *saved = save(slots[rng_below(&rng, COUNT_OF(slots))].checkpoint);

        heapd_checkpoint_free(slots[slot].checkpoint);
        slots[slot].checkpoint = saved;
        slots[slot].digest = space_digest(game.space);
    }
    for (size_t slot = 0; slot < COUNT_OF(slots); slot++) {
        if (slots[slot].checkpoint)
            ck_assert_uint_eq(checkpoint_digest(slots[slot].checkpoint), slots[slot].digest);
        heapd_checkpoint_free(slots[slot].checkpoint);
    }
}
