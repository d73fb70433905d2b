/* Seeded random calls on each profile, compared with the page model through every view. */
#include "tests/guest/model.h"
#include "tests/space/fixture.h"

TEST_FIXTURE(fixture_setup, fixture_teardown)

static heapd_space *space, *seen;
static uint8_t **table;
static uint8_t *arena;
/* What the hooks have said of each page. */
static heapd_run *told;

static void run_mapped(void *context, const heapd_run *run)
{
    (void)context;
    for (uint64_t at = 0; at < run->size; at += PAGE) {
        heapd_run *page = &told[(run->address + at) / PAGE];

        REQUIRE(!page->host);
        *page = (heapd_run){run->address, run->permissions, run->size, (char *)run->host + at};
    }
}

static void run_unmapped(void *context, const heapd_run *run)
{
    (void)context;
    REQUIRE(told[run->address / PAGE].host == run->host &&
            told[run->address / PAGE].size == run->size);
    memset(&told[run->address / PAGE], 0, run->size / PAGE * sizeof(*told));
}

static heapd_answer perform_custom(struct model_call call, int step)
{
    heapd_edit edit = {call.operation, call.address, call.size, call.permissions,
                       call.handle,    call.source,  NULL};
    heapd_bank bank = {0};

    if (call.kind == MODEL_EDIT)
        return (heapd_answer){.result = heapd_remap(space, &edit, 1) != 0};
    if (call.kind == MODEL_BLOCK_CLOSE)
        return (heapd_answer){.result = heapd_bank_close(space, call.handle) ? 0xd8e007f7 : 0};

    char *name = text_format("bank %d", step);
    int error = heapd_bank_create(space, name, call.size, &bank);
    free(name);
    return (heapd_answer){error == HEAPD_E_QUOTA ? 0xc860180a
                          : error                ? 0xd86007f3
                                                 : 0,
                          bank.handle, false};
}

static int perform(struct model_call call, heapd_answer *answer)
{
    switch (call.kind) {
    case MODEL_THREAD_START:
        return heapd_thread_start(space, call.address, answer);
    case MODEL_THREAD_EXIT:
        return heapd_thread_exit(space, call.address, answer);
    case MODEL_BLOCK_CREATE:
        return heapd_memblock_create(space, call.address, call.size, call.permissions,
                                     call.permissions, call.service, answer);
    case MODEL_BLOCK_MAP:
        return heapd_memblock_map(space, call.handle, call.address, call.permissions, answer);
    case MODEL_BLOCK_UNMAP:
        return heapd_memblock_unmap(space, call.handle, call.address, answer);
    case MODEL_BLOCK_CLOSE:
        return heapd_memblock_close(space, call.handle, answer);
    default:
        return heapd_control_memory(space, call.operation, call.address, call.source, call.size,
                                    call.permissions, answer);
    }
}

static void contents_compare(uint32_t address, uint32_t permissions, uint32_t expected)
{
    uint32_t value;

    OK(heapd_peek(seen, address, &value, sizeof(value)));
    REQUIRE(value == expected && memcmp(told[address / PAGE].host, &expected, 4) == 0);
    if (permissions & HEAPD_PERM_READ)
        REQUIRE(load(space, address) == expected && load(seen, address) == expected &&
                memcmp(arena + address, &expected, 4) == 0);
}

static void page_compare(struct model *model, uint32_t page, struct rng *rng)
{
    const struct model_page *expected = &model->pages[page];
    uint32_t permissions = expected->permissions;
    uint32_t address = page * PAGE;
    uint32_t value = (uint32_t)rng_next(rng);
    heapd_region region;
    uint8_t byte;

    OK(heapd_query_memory(seen, address, &region));
    model_check_region(model, page, region.base, region.size, region.permissions, region.state);
    REQUIRE(told[page].permissions == permissions && !told[page].host == !expected->state);
    REQUIRE(table[page] == ((permissions & 3) == 3 ? told[page].host : NULL));
    REQUIRE((heapd_load8(space, address, &byte) == 0) == (permissions & 1));
    REQUIRE((heapd_load8(seen, address, &byte) == 0) == (permissions & 1));
    if (rng_below(rng, 8) == 0)
        REQUIRE(host_can(arena + address, false) == (permissions & 1) &&
                host_can(arena + address, true) == ((permissions & 3) == 3));
    /* The system's pages change by themselves. */
    if (model->profile != MODEL_CUSTOM && page >= 0x1ff80 && page < 0x30000)
        return;
    if (expected->state)
        contents_compare(address, permissions, model->cells[expected->cell]);
    REQUIRE(!heapd_store32(space, address, value) == !!(permissions & 2));
    if (permissions & 2)
        model->cells[expected->cell] = value;
}

TEST_LOOP(random_calls_agree_with_the_model_through_every_view, 4)
{
    heapd_space_options options = options_for((uint32_t)_i, 0);
    heapd_hooks hooks = {
        .struct_size = sizeof(hooks), .mapped = run_mapped, .unmapped = run_unmapped};
    struct model *model = model_new((uint32_t)_i);
    struct rng rng = rng_seed((uint64_t)_i);

    told = calloc(1 << 20, sizeof(*told));
    options.budget = (uint64_t)MODEL_BUDGET * PAGE;
    OK(heapd_space_create(emulator, "game", &options, &space));
    seen = space_attach("game", HEAPD_READ_ONLY);
    OK(heapd_pointer_table(space, &table));
    OK(heapd_arena(space, &arena));
    OK(heapd_set_hooks(space, &hooks));
    for (int step = 0; step < 1000; step++) {
        struct model_call call = model_random_call(model, &rng);
        heapd_answer answer;

        if (_i == MODEL_CUSTOM)
            answer = perform_custom(call, step);
        else
            OK(perform(call, &answer));
        model_check_call(model, call, answer.result, answer.value);
        if (step % 200 == 199)
            test_daemon_restart(server);
        if (answer.result)
            continue;
        REQUIRE(charged(emulator) == (uint64_t)model_used(model) * PAGE);
        for (uint32_t page = UINT32_MAX; model_next_page(model, &page);)
            page_compare(model, page, &rng);
    }
    free(model);
    free(told);
}
