/* One block, or one bank, in two spaces of a heap. */
#include "tests/space/fixture.h"

static heapd_heap *heap;

static void setup(void)
{
    fixture_setup();
    OK(heapd_open(tool, "console", HEAPD_CREATE, NULL, &heap));
}

TEST_FIXTURE(setup, fixture_teardown)

static heapd_space *neighbour_create(heapd_client *client, const char *name, uint32_t profile)
{
    heapd_space_options options = options_for(profile, 0);
    heapd_space *space = NULL;

    options.heap = "console";
    OK(heapd_space_create(client, name, &options, &space));
    return space;
}

/* Leaves the block's handle at DATA. */
static heapd_space *lender_create(heapd_client *client)
{
    heapd_space *space = neighbour_create(client, "lender", HEAPD_PROFILE_OLD3DS);
    heapd_answer block;

    OK(heapd_store32(space, alloc(space, DATA + PAGE, PAGE), 42));
    OK(heapd_memblock_create(space, DATA + PAGE, PAGE, 3, 1, false, &block));
    OK(heapd_store32(space, DATA, succeed(block)));
    return space;
}

static uint32_t borrow(heapd_space *space, uint32_t handle)
{
    heapd_answer block;
    heapd_answer answer;

    OK(heapd_memblock_open(space, "lender", handle, &block));
    OK(heapd_memblock_map(space, succeed(block), 0x10000000, 3, &answer));
    ck_assert_uint_eq(answer.result, 0xe0e01bee);
    OK(heapd_memblock_map(space, block.value, 0x10000000, HEAPD_PERM_DONT_CARE, &answer));
    succeed(answer);
    return block.value;
}

static void lend(heapd_client *client)
{
    lender_create(client);
}

static size_t extent_count(void)
{
    heapd_snapshot_block blocks[16];
    heapd_snapshot_summary summary;
    size_t count = 0;

    OK(heapd_snapshot(heap, &summary, blocks, COUNT_OF(blocks)));
    for (size_t i = 0; i < summary.block_count; i++)
        count += blocks[i].state == HEAPD_BLOCK_GUEST;
    return count;
}

static void write_count(void *context, uint32_t address, uint64_t size)
{
    *(uint64_t *)context += address + size;
}

TEST(a_block_of_another_process_is_shared_and_outlives_its_space)
{
    pid_t lender = child_start(lend);
    heapd_space *seen = space_attach("lender", 0);
    heapd_space *space = neighbour_create(emulator, "borrower", HEAPD_PROFILE_HLE);
    uint32_t handle = borrow(space, load(seen, DATA));
    uint64_t written = 0;
    heapd_answer answer;

    ck_assert_uint_eq(load(space, 0x10000000), 42);
    ck_assert_uint_eq(charged(emulator), 36 << 10);
    OK(heapd_set_hooks(space, &(heapd_hooks){.struct_size = sizeof(heapd_hooks),
                                             .context = &written,
                                             .written = write_count}));
    OK(heapd_store32(seen, DATA + PAGE, 43));
    OK(heapd_frame(space));
    ck_assert_uint_eq(written, 0x10000004);

    process_kill(lender);
    WAIT_UNTIL(heapd_space_events(seen) & HEAPD_EVENT_END);
    test_daemon_restart(server);
    ck_assert_uint_eq(load(space, 0x10000000), 43);
    ck_assert_uint_eq(extent_count(), 2);
    OK(heapd_memblock_unmap(space, handle, 0x10000000, &answer));
    OK(heapd_memblock_close(space, handle, &answer));
    WAIT_UNTIL(extent_count() == 1);
}

TEST(a_source_is_unlocked_when_the_last_borrower_goes)
{
    heapd_space *lender = lender_create(emulator);
    heapd_space *borrower = neighbour_create(tool, "borrower", HEAPD_PROFILE_OLD3DS);
    heapd_answer answer;

    borrow(borrower, load(lender, DATA));
    OK(heapd_memblock_close(lender, load(lender, DATA), &answer));
    ck_assert_uint_eq(control(lender, HEAPD_OP_FREE, DATA + PAGE, 0, PAGE, 0).result, 0xe0a01bf5);
    heapd_space_close(borrower);
    WAIT_UNTIL(control(lender, HEAPD_OP_FREE, DATA + PAGE, 0, PAGE, 0).result == 0);
}

TEST(a_bank_is_shared_within_its_heap_only)
{
    heapd_space *first = neighbour_create(emulator, "arm9", HEAPD_PROFILE_CUSTOM);
    heapd_space *second = neighbour_create(tool, "arm7", HEAPD_PROFILE_CUSTOM);
    heapd_space *stranger = space_create(tool, "stranger", HEAPD_PROFILE_CUSTOM, 0);
    heapd_bank own;
    heapd_bank opened;

    OK(heapd_bank_create(first, "ram", PAGE, &own));
    assert_refused(heapd_bank_open(stranger, "arm9", "ram", &opened), HEAPD_E_INVALID, "in heap");
    assert_refused(heapd_bank_open(second, "arm9", "rom", &opened), HEAPD_E_NOT_FOUND,
                   "no such bank");
    OK(heapd_bank_open(second, "arm9", "ram", &opened));
    OK(heapd_remap(second, &(heapd_edit){HEAPD_EDIT_MAP, 0, PAGE, 3, opened.handle, 0, NULL}, 1));
    OK(heapd_store8(second, 7, 9));
    ck_assert_int_eq(((char *)own.host)[7], 9);
    OK(heapd_bank_close(first, own.handle));
    ck_assert_uint_eq(charged(emulator), PAGE);
    heapd_space_close(second);
    WAIT_UNTIL(charged(emulator) == 0);
}
