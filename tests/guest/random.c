/* Seeded random calls on each profile, compared page by page with the model. */
#include <stdlib.h>

#include "tests/guest/fixture.h"
#include "tests/guest/model.h"

static struct guest_answer edit(struct model_call call)
{
    struct guest *draft = guest_draft(record);
    struct guest_edit change = {call.operation, call.address, call.size, call.permissions,
                                call.handle,    call.source,  ""};

    return fixture_settle(guest_answer(draft, guest_edit(draft, &change) != NULL, 0));
}

static struct guest_answer perform(struct model_call call)
{
    switch (call.kind) {
    case MODEL_CONTROL:
        return control(call.operation, call.address, call.source, call.size, call.permissions);
    case MODEL_THREAD_START:
        return CALL(guest_thread_start, call.address);
    case MODEL_THREAD_EXIT:
        return CALL(guest_thread_exit, call.address);
    case MODEL_BLOCK_CREATE:
        return call.service ? service_create(call.size, call.permissions)
                            : block_create(call.address, call.size, call.permissions);
    case MODEL_BLOCK_MAP:
        return CALL(guest_block_map, call.handle, call.address, call.permissions);
    case MODEL_BLOCK_UNMAP:
        return CALL(guest_block_unmap, call.handle, call.address);
    case MODEL_BLOCK_CLOSE:
        return CALL(guest_block_close, call.handle);
    default:
        return edit(call);
    }
}

static void page_compare(struct model *model, uint32_t page, struct rng *rng)
{
    const struct model_page *expected = &model->pages[page];
    uint32_t address = page * GUEST_PAGE_SIZE;
    struct guest_region region = guest_query_memory(record, address);

    model_check_region(model, page, region.base, region.size, region.permissions, region.state);
    REQUIRE(allows(address, GUEST_WRITE) == ((expected->permissions & 2) != 0));
    if (!expected->state)
        return;
    REQUIRE(load(address) == model->cells[expected->cell]);
    model->cells[expected->cell] = (uint32_t)rng_next(rng);
    store(address, model->cells[expected->cell]);
}

TEST_LOOP(random_calls_agree_with_the_model, 4 * GUEST_PROFILES)
{
    uint32_t profile = (uint32_t)_i % GUEST_PROFILES;
    struct rng rng = rng_seed((uint64_t)_i);
    struct model *model = model_new(profile);

    fixture_start(profile, guest_bytes(MODEL_BUDGET));
    for (int step = 0; step < 2500; step++) {
        struct model_call call = model_random_call(model, &rng);
        struct guest_answer answer = perform(call);

        model_check_call(model, call, answer.result, answer.value);
        if (answer.result != GUEST_OK)
            continue;
        REQUIRE(guest_current(record)->used == model_used(model));
        for (uint32_t page = UINT32_MAX; model_next_page(model, &page);)
            page_compare(model, page, &rng);
    }
    ck_assert_uint_gt(record->counters.generation, 50);
    free(model);
}
