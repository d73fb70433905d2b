/* The pointer tables, under the JIT that they are laid out for. */
#include "tests/dynarmic/cpu.h"
#include "tests/support/guest.h"
#include "tests/support/suite.h"

enum {
    CONSTANTS = DATA + PAGE,
    LOADS = 100
};

static heapd_client *client;
static heapd_space *space;
static uint8_t **table;
static uint8_t **readable;

/* The program loads from r0 as many times as r1 says, and stores the sum at r4. */
static void setup(void)
{
    static const uint32_t code[] = {
        0xe5902000, /* ldr r2, [r0] */
        0xe0833002, /* add r3, r3, r2 */
        0xe2511001, /* subs r1, r1, #1 */
        0x1afffffb, /* bne to the first */
        0xe5843000, /* str r3, [r4] */
        0xef000000, /* svc 0 */
    };

    server_start((struct test_daemon_options){0});
    client = client_new();
    space = space_create(client, "game", HEAPD_PROFILE_OLD3DS, 0);
    OK(heapd_pointer_table(space, &table));
    OK(heapd_readable_table(space, &readable));
    OK(heapd_patch(space, TEXT, code, sizeof(code)));
    OK(heapd_store32(space, alloc(space, CONSTANTS, PAGE), 3));
    succeed(control(space, HEAPD_OP_PROTECT, CONSTANTS, 0, PAGE, HEAPD_PERM_READ));
}

static void teardown(void)
{
    heapd_disconnect(client);
    server_stop();
}

TEST_FIXTURE(setup, teardown)

static struct slow_accesses sum(uint8_t **pages, uint32_t from, uint32_t to)
{
    uint32_t registers[16] = {from, LOADS, [4] = to, [15] = TEXT};

    return cpu_execute(space, pages, registers);
}

TEST(loads_from_a_read_only_page_are_direct_only_with_the_readable_table)
{
    ck_assert_uint_eq(sum(table, CONSTANTS, DATA).loads, LOADS);
    ck_assert_uint_eq(sum(readable, CONSTANTS, DATA + 4).loads, 0);
    ck_assert(load(space, DATA) == 3 * LOADS && load(space, DATA + 4) == 3 * LOADS);
}

TEST(only_the_first_table_stops_a_store_to_a_read_only_page)
{
    ck_assert_uint_eq(sum(table, CONSTANTS, CONSTANTS).faults, 1);
    ck_assert_uint_eq(load(space, CONSTANTS), 3);
    ck_assert_uint_eq(sum(readable, CONSTANTS, CONSTANTS).faults, 0);
    ck_assert_uint_eq(load(space, CONSTANTS), (uint32_t)(3 * LOADS));
}

TEST(the_readable_table_follows_marks_and_the_map)
{
    OK(heapd_mark(space, CONSTANTS, 1, HEAPD_MARK_WATCHED, true));
    ck_assert_uint_eq(sum(readable, CONSTANTS, DATA).loads, LOADS);
    OK(heapd_mark(space, CONSTANTS, 1, HEAPD_MARK_WATCHED, false));
    ck_assert_uint_eq(sum(readable, CONSTANTS, DATA).loads, 0);
    ck_assert_uint_eq(sum(readable, CONSTANTS + PAGE - 2, DATA).faults, LOADS);
    succeed(control(space, HEAPD_OP_FREE, CONSTANTS, 0, PAGE, 0));
    ck_assert_uint_eq(sum(readable, CONSTANTS, DATA).faults, LOADS);
}
