/* What spaces reserve of a heap, and which of their pages become resident. */
#include "tests/space/fixture.h"

#include <stdlib.h>
#include <sys/mman.h>

TEST_FIXTURE(fixture_setup, fixture_teardown)

enum {
    PROCESSES = 24,
    RAM_SIZE = 8 << 20
};

static heapd_bank ram;

/* Process 0 makes the RAM, and the others open it. Each maps it at an address of its own. */
static heapd_space *process_create(int number, uint32_t flags)
{
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, flags);
    char *name = text_format("process%d", number);
    heapd_space *space;
    heapd_bank bank;

    options.heap = "console";
    must_open(emulator, "console", 0);
    OK(heapd_space_create(emulator, name, &options, &space));
    OK(number ? heapd_bank_open(space, "process0", "ram", &bank)
              : heapd_bank_create(space, "ram", RAM_SIZE, &bank));
    OK(heapd_remap(
        space,
        &(heapd_edit){HEAPD_EDIT_MAP, (uint32_t)number * PAGE, RAM_SIZE, 3, bank.handle, 0, NULL},
        1));
    ram = number ? ram : bank;
    free(name);
    return space;
}

static uint64_t resident(void)
{
    return listing_of(tool)->heaps[0].resident;
}

TEST(many_spaces_over_one_bank_fit_a_default_heap_and_are_saved_whole)
{
    heapd_space *alone = space_create(tool, "alone", HEAPD_PROFILE_CUSTOM, HEAPD_SPACE_OWNERLESS);
    heapd_space *last = NULL;
    heapd_checkpoint *checkpoint;
    heapd_bank own;

    for (int number = 0; number <= PROCESSES; number++)
        last = process_create(number, 0);
    OK(heapd_bank_create(last, "own", PAGE, &own));
    *(uint32_t *)own.host = 4;
    *(uint32_t *)ram.host = 5;
    OK(heapd_checkpoint_save(last, NULL, FOR_EVER, &checkpoint));
    *(uint32_t *)own.host = *(uint32_t *)ram.host = 6;
    test_daemon_restart(server);
    OK(heapd_checkpoint_restore(last, checkpoint, FOR_EVER));
    ck_assert(*(uint32_t *)own.host == 4 && *(uint32_t *)ram.host == 5);

    /* Where there is no such bank to share, it becomes the space's own. */
    OK(heapd_checkpoint_restore(alone, checkpoint, FOR_EVER));
    ck_assert_uint_eq(load(alone, PROCESSES * PAGE), 5);
    ck_assert_uint_eq(info_of(alone).used, RAM_SIZE + PAGE);
    heapd_checkpoint_free(checkpoint);
}

TEST(a_space_that_joined_a_heap_gives_all_its_extents_back)
{
    heapd_bank own;

    process_create(0, 0);
    for (int round = 0; round < 10; round++) {
        heapd_space *space = process_create(1, 0);

        OK(heapd_bank_create(space, "own", RAM_SIZE, &own));
        ck_assert_int_eq(*(char *)own.host, 0);
        memset(own.host, 1, PAGE);
        heapd_space_close(space);
    }
    WAIT_UNTIL(resident() <= PAGE);
}

TEST(no_call_of_a_tool_makes_an_untouched_page_resident)
{
    static unsigned char out[RAM_SIZE];
    heapd_checkpoint *checkpoint;
    uint64_t skipped;
    uint64_t length;

    process_create(0, HEAPD_SPACE_OWNERLESS);
    memset((char *)ram.host + (size_t)3 * PAGE, 7, (size_t)2 * PAGE);

    heapd_space *seen = space_attach("process0", 0);
    uint64_t before = resident();
    OK(heapd_read(seen, 0, out, RAM_SIZE));
    ck_assert(out[3 * PAGE - 1] == 0 && out[(size_t)3 * PAGE] == 7 && out[(size_t)5 * PAGE] == 0);
    OK(heapd_bank_read(seen, ram.handle, 0, out, RAM_SIZE));
    for (uint32_t page = 0; page < 100; page++) {
        REQUIRE(load(seen, page * PAGE) == (page == 3 || page == 4 ? 0x07070707 : 0));
        OK(heapd_batch(seen, &(heapd_access){HEAPD_ACCESS_READ, page * PAGE, 4, out}, 1, FOR_EVER,
                       NULL));
    }
    OK(heapd_checkpoint_save(seen, NULL, FOR_EVER, &checkpoint));
    ck_assert_uint_eq(resident(), before);
    heapd_checkpoint_free(checkpoint);

    OK(heapd_find_touched(process_create(1, 0), ram.host, RAM_SIZE, &skipped, &length));
    ck_assert(skipped == (uint64_t)3 * PAGE && length == (uint64_t)2 * PAGE);
    OK(heapd_store32(seen, 50 * PAGE, 1));
    ck_assert_uint_eq(load(seen, 50 * PAGE), 1);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they need mappings too */
TEST(an_arena_that_cannot_follow_the_map_faults_until_a_frame_point_mends_it)
{
    heapd_space *space = space_create(emulator, "game", HEAPD_PROFILE_OLD3DS, 0);
    size_t size = (size_t)PAGE << 22;
    uint8_t *arena;

    OK(heapd_arena(space, &arena));
    alloc(space, DATA + PAGE, 3 * PAGE);

    /* Every other page becomes a mapping of its own, until the process may have no more. */
    char *filler = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t at = 0; mprotect(filler + at, PAGE, PROT_READ) == 0;)
        at += (size_t)2 * PAGE;
    succeed(control(space, HEAPD_OP_FREE, DATA + 2 * PAGE, 0, PAGE, 0));

    bool shows_freed_page = host_can(arena + DATA + (size_t)2 * PAGE, false);
    REQUIRE(munmap(filler, size) == 0);
    ck_assert(!shows_freed_page && !host_can(arena + DATA, false));
    OK(heapd_frame(space));
    ck_assert(host_can(arena + DATA, true) && !host_can(arena + DATA + (size_t)2 * PAGE, false));
}
#endif
