/* Seeded random edits of a mirrored bank at any byte, compared with a table of bytes. */
#include "tests/guest/fixture.h"

enum {
    SIZE = 4 * GUEST_PAGE_SIZE,
    LENGTH = 3 * GUEST_PAGE_SIZE + 100
};

static struct byte {
    bool is_mapped;
    uint32_t offset, permissions;
} bytes[SIZE];

/* Half are whole pages. */
static uint32_t place_below(struct rng *rng, uint32_t bound)
{
    uint32_t place = (uint32_t)rng_below(rng, bound);

    return rng_below(rng, 2) ? place : place - place % GUEST_PAGE_SIZE;
}

/* Returns whether the edit is valid. */
static bool table_edit(const struct guest_edit *edit)
{
    struct byte *first = &bytes[edit->address];

    for (uint32_t i = 0; edit->kind == GUEST_EDIT_PROTECT && i < edit->size; i++)
        if (!first[i].is_mapped)
            return false;
    if (edit->kind == GUEST_EDIT_MAP && edit->bank_offset + edit->size > LENGTH)
        return false;
    for (uint32_t i = 0; i < edit->size; i++) {
        first[i].is_mapped = edit->kind != GUEST_EDIT_UNMAP;
        first[i].permissions = edit->permissions;
        if (edit->kind == GUEST_EDIT_MAP)
            first[i].offset = (uint32_t)edit->bank_offset + i;
    }
    return edit->size > 0;
}

static void piece_note(void *context, int64_t offset, uint64_t done, size_t size)
{
    (void)done;
    (void)size;
    *(int64_t *)context = offset;
}

static void table_compare(uint32_t address)
{
    const struct byte *byte = &bytes[address];
    int64_t offset = -1;
    uint32_t fault;

    guest_access(record, (struct guest_access){address, 1, 0, 0}, piece_note, &offset, &fault);
    REQUIRE(offset == (byte->is_mapped ? (int64_t)byte->offset : -1));
    REQUIRE(guest_access(record, (struct guest_access){address, 1, GUEST_WRITE, 0}, NULL, NULL,
                         &fault) == (byte->is_mapped && (byte->permissions & GUEST_WRITE)));
}

TEST(random_edits_of_bytes_agree_with_a_table)
{
    struct rng rng = rng_seed(0);

    fixture_start(GUEST_CUSTOM, 0);

    uint32_t bank = succeed(CALL(
        guest_block_create,
        (struct guest_block_request){.size = LENGTH, .name = "ram", .mirror = GUEST_MIRRORED}));
    for (int step = 0; step < 300; step++) {
        struct guest *draft = guest_draft(record);
        struct guest_edit edit = {(uint32_t)rng_below(&rng, 3), .bank = bank, .label = ""};

        edit.address = place_below(&rng, SIZE);
        edit.size = place_below(&rng, SIZE - edit.address + 1);
        edit.permissions = (uint32_t)rng_below(&rng, 4);
        edit.bank_offset =
            rng_below(&rng, 2) ? edit.address % GUEST_PAGE_SIZE : place_below(&rng, LENGTH);

        bool is_refused = guest_edit(draft, &edit);
        REQUIRE(is_refused == !table_edit(&edit));
        fixture_settle(guest_answer(draft, is_refused, 0));
        for (uint32_t address = 0; address < SIZE; address++)
            table_compare(address);
    }
}
