/* A saved guest is input from a client: every kind of damage must be noticed. */
#include "tests/guest/fixture.h"

static struct guest saved;
static struct guest loaded;

static void setup(void)
{
    fixture_start(GUEST_OLD3DS, 0);
    alloc(0x08001000, 0x8000);
    succeed(control(4, 0x09000000, 0x08002000, 0x1000, 3));
    succeed(control(4, 0x09002000, 0x08004000, 0x1000, 3));
    succeed(block_create(0x08006000, 0x1000, 3));
    succeed(CALL(guest_block_map, succeed(block_create(0, 0x2000, 3)), 0x10000000, 3));
    succeed(block_create(0, 0x1000, 3));
    guest_copy(&saved, guest_current(record));
}

TEST_FIXTURE(setup, NULL)

static struct guest_fragment *at(uint32_t page)
{
    return &saved.map.fragments[guest_map_search(&saved.map, saved.map.count, page)];
}

static const char *reload(void)
{
    return guest_load(&loaded, &saved, guest_saved_size(&saved));
}

#define assert_noticed(place, value)                                                               \
    (guest_copy(&saved, guest_current(record)), (place) = (value), assert_refused(#place))

static void assert_refused(const char *place)
{
    ck_assert_msg(reload(), "damage to %s went unnoticed", place);
}

TEST(each_kind_of_damage_is_noticed)
{
    ck_assert_pstr_eq(reload(), NULL);
    assert_noticed(saved.format, 2);
    assert_noticed(saved.profile, 4);
    assert_noticed(saved.profile, GUEST_HLE);
    assert_noticed(saved.budget, 8);
    assert_noticed(saved.budget, UINT32_MAX);
    assert_noticed(saved.allocations[3], 1);
    assert_noticed(saved.threads[31].live, 1);
    assert_noticed(saved.threads[0].pin, 1);
    assert_noticed(saved.map.count, saved.map.count - 1);
    assert_noticed(at(0x100)->count, 0);
    assert_noticed(at(0x100)->count, 0x8000);
    assert_noticed(at(0x100)->count, UINT32_MAX);
    assert_noticed(at(0x100)->backing, -1);
    assert_noticed(at(0x100)->kind, GUEST_KIND_SYSTEM);
    assert_noticed(at(0x100)->kind, 99);
    assert_noticed(at(0x100)->state, 200);
    assert_noticed(at(0x100)->permissions, 8);
    assert_noticed(at(0x100)->label[0], '\033');
    assert_noticed(at(0x8001)->state, GUEST_ALIASED);
    assert_noticed(at(0x8001)->state, GUEST_LOCKED);
    assert_noticed(at(0x9000)->backing, 0x8004);
    assert_noticed(at(0x9000)->backing, INT32_MAX);
    assert_noticed(at(0x10000)->backing, at(0x10000)->backing + 1);
    assert_noticed(at(0x10000)->tag, 200);
    assert_noticed(saved.blocks[0].count, 2);
    assert_noticed(saved.blocks[2].backing, saved.blocks[1].backing + 1);
    assert_noticed(saved.blocks[2].backing, INT32_MAX);
    assert_noticed(saved.blocks[2].handle, 65);
    assert_noticed(saved.blocks[2].origin, 7);
    assert_noticed(saved.blocks[9].count, 1);
}

TEST(a_cut_state_is_refused)
{
    for (size_t size = 0; size < guest_saved_size(&saved); size++)
        REQUIRE(guest_load(&loaded, &saved, size));
}

TEST(a_state_cannot_lower_its_own_charge)
{
    saved.used = 0;
    ck_assert_pstr_eq(reload(), NULL);
    ck_assert_uint_eq(loaded.used, guest_current(record)->used);
}

TEST(a_state_cannot_claim_a_block_of_another_space)
{
    saved.blocks[2].place = GUEST_BLOCK_FOREIGN;
    saved.blocks[2].origin = 7;
    ck_assert_pstr_eq(reload(), NULL);
    ck_assert_int_eq(guest_succeed(&loaded, guest_current(record), &(struct guest_succession){0}),
                     GUEST_LACKS_FOREIGN);
}
