/* The rules of each profile, applied page by page. */
#include "tests/guest/model.h"

#include <stdlib.h>
#include <string.h>

#define BAD_ADDRESS 0xe0e01bf1U
#define BAD_SIZE 0xe0e01bf2U
#define BAD_ARGUMENT 0xe0e01beeU
#define OUT_OF_RANGE 0xe0e01bf5U
#define WRONG_STATE 0xe0a01bf5U
#define NO_ROOM 0xd86007f3U
#define BAD_HANDLE 0xd8e007f7U

enum {
    PAGE = 4096,
    PRIVATE = 5,
    SHARED,
    CONTINUOUS,
    ALIASED,
    ALIAS,
    LOCKED = 11
};

bool model_next_page(const struct model *model, uint32_t *page)
{
    ++*page;
    for (int i = 0; i < MODEL_ZONES; i++) {
        if (*page < model->zones[i].end) {
            *page = *page < model->zones[i].first ? model->zones[i].first : *page;
            return true;
        }
    }
    return false;
}

static bool is_hle(const struct model *model)
{
    return model->profile == MODEL_HLE;
}

static uint32_t linear_first(const struct model *model)
{
    return model->profile == MODEL_NEW3DS ? 0x30000 : 0x14000;
}

static uint32_t cells_new(struct model *model, uint32_t count)
{
    model->cell_count += count;
    REQUIRE(model->cell_count <= COUNT_OF(model->cells));
    return model->cell_count - count;
}

static void pages_map(struct model *model, uint32_t first, uint32_t count, struct model_page page)
{
    page.group = ++model->groups;
    model->group_sizes[page.group] = count;
    for (uint32_t i = 0; i < count; i++, page.cell++)
        model->pages[first + i] = page;
}

static void pages_load(struct model *model, uint32_t first, uint32_t count, uint8_t permissions,
                       uint8_t state)
{
    pages_map(model, first, count,
              (struct model_page){state, permissions, .cell = cells_new(model, count)});
}

struct model *model_new(uint32_t profile)
{
    static const struct model_zone zones[][MODEL_ZONES] = {
        {{0xff, 0x102},
         {0x7ff0, 0x8100},
         {0xfff0, 0x10050},
         {0x13ff0, 0x14100},
         {0x1ff7f, 0x1ff87}},
        {{0xff, 0x102},
         {0x7ff0, 0x8100},
         {0xfff0, 0x10050},
         {0x1ff7f, 0x1ff87},
         {0x2fff0, 0x30100}},
        {{0, 0x50}, {0x7fff0, 0x80050}, {0xfffc0, 0x100000}},
    };
    struct model *model = calloc(1, sizeof(*model));

    REQUIRE(model);
    model->profile = profile;
    memcpy(model->zones, zones[profile ? profile - 1 : 0], sizeof(model->zones));
    if (profile != MODEL_CUSTOM) {
        pages_load(model, 0x100, 1, 5, 4);
        pages_load(model, 0x8000, 1, 3, PRIVATE);
        pages_load(model, 0xfffc, 4, 3, LOCKED);
        pages_load(model, 0x1ff80, 1, 1, LOCKED);
        pages_load(model, 0x1ff81, 1, 1, LOCKED);
        pages_load(model, 0x1ff82, 1, 3, LOCKED);
        model->cells[model->pages[0x1ff80].cell] = 0x023a0000;
    }
    return model;
}

struct census {
    uint32_t used, allocations, fragments, blocks;
};

static struct census census_take(const struct model *model)
{
    static bool seen[COUNT_OF(model->group_sizes)];
    struct census census = {0};

    memset(seen, 0, model->groups + 1);
    for (uint32_t at = UINT32_MAX; model_next_page(model, &at);) {
        const struct model_page *page = &model->pages[at];

        if (!page->state || model->profile == MODEL_CUSTOM)
            continue;
        census.fragments +=
            page[-1].group != page->group || page[-1].permissions != page->permissions;
        if (page->heap && is_hle(model)) {
            census.allocations += !seen[page->group];
            census.used += seen[page->group] ? 0 : model->group_sizes[page->group];
            seen[page->group] = true;
        } else if (page->state != SHARED && page->state != ALIAS) {
            census.used += is_hle(model) || at < 0x1ff80 || at >= 0x30000;
        }
    }
    for (const struct model_block *block = model->blocks; block < model->blocks + MODEL_BLOCKS;
         block++) {
        bool counts = block->exists && (is_hle(model) || !block->service);

        census.blocks += counts;
        census.used += counts && !block->source ? block->count : 0;
    }
    return census;
}

uint32_t model_used(const struct model *model)
{
    return census_take(model).used;
}

static uint32_t over_budget(const struct model *model)
{
    return is_hle(model) ? NO_ROOM : 0xc860180a;
}

static bool pages_are_free(const struct model *model, uint32_t first, uint32_t count)
{
    while (count > 0 && !model->pages[first + count - 1].state)
        count--;
    return count == 0;
}

static uint32_t model_alloc(struct model *model, struct model_call call, bool linear,
                            uint32_t *value)
{
    uint32_t low = linear ? linear_first(model) : 0x8000;
    uint32_t first = call.address / PAGE;
    uint32_t count = call.size / PAGE;
    struct census census = census_take(model);

    if (first == 0 && (linear || is_hle(model))) {
        for (first = low; !pages_are_free(model, first, count);)
            first++;
    }
    if (first < low || first + count > low + 0x8000)
        return OUT_OF_RANGE;
    if (!pages_are_free(model, first, count))
        return WRONG_STATE;
    if (census.used + count > MODEL_BUDGET)
        return over_budget(model);
    if (is_hle(model) && (census.allocations == 16 || census.fragments == 32))
        return NO_ROOM;
    pages_map(model, first, count,
              (struct model_page){linear ? CONTINUOUS : PRIVATE, (uint8_t)call.permissions, true,
                                  .cell = cells_new(model, count)});
    *value = first * PAGE;
    return 0;
}

static bool page_may_change(const struct model *model, const struct model_page *page, bool freeing)
{
    for (int i = 0; is_hle(model) && i < MODEL_BLOCKS; i++) {
        if (model->blocks[i].pin == page->group || model->threads[i % 32].pin == page->group)
            return false;
    }
    if (!freeing && (page->state == ALIAS || page->state == ALIASED))
        return true;
    return page->heap &&
           (page->state == PRIVATE || (page->state == CONTINUOUS && (freeing || is_hle(model))));
}

static uint32_t model_change(struct model *model, struct model_call call, bool freeing)
{
    struct model_page *pages = &model->pages[call.address / PAGE];
    struct model_page before[16];
    uint32_t count = call.size / PAGE;

    for (uint32_t i = 0; i < count; i++) {
        if (!page_may_change(model, &pages[i], freeing))
            return WRONG_STATE;
    }
    if (freeing && call.permissions)
        return BAD_ARGUMENT;
    memcpy(before, pages, sizeof(before));
    for (uint32_t i = 0; i < count; i++) {
        pages[i].permissions = (uint8_t)call.permissions;
        if (freeing)
            pages[i] = (struct model_page){0};
    }
    if (!is_hle(model) || census_take(model).fragments <= 32)
        return 0;
    memcpy(pages, before, sizeof(before));
    return NO_ROOM;
}

static uint32_t model_alias(struct model *model, struct model_call call, bool mapping)
{
    struct model_page *target = &model->pages[call.address / PAGE];
    struct model_page *source = &model->pages[call.source / PAGE];
    uint32_t count = call.size / PAGE;

    if (call.address < 0x08000000 || call.address + call.size > 0x14000000)
        return WRONG_STATE;
    for (uint32_t i = 0; i < count; i++) {
        if (mapping ? target[i].state || source[i].state != PRIVATE || source[i].permissions != 3
                    : target[i].state != ALIAS || source[i].state != ALIASED ||
                          target[i].cell != source[i].cell)
            return WRONG_STATE;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct model_page alias = {ALIAS, (uint8_t)call.permissions, .cell = source[i].cell};

        target[i] = mapping ? alias : (struct model_page){0};
        source[i].state = mapping ? ALIASED : PRIVATE;
        source[i].permissions = mapping ? 3 : alias.permissions;
    }
    return 0;
}

static uint32_t model_control(struct model *model, struct model_call call, uint32_t *value)
{
    uint32_t operation = call.operation & (is_hle(model) ? ~0x100U : ~0x300U);
    bool lenient = operation == 1 && !is_hle(model);

    if (lenient)
        call.source = call.permissions = 0;
    if (call.address % PAGE || call.source % PAGE)
        return BAD_ADDRESS;
    if (call.size % PAGE || (!call.size && !lenient))
        return BAD_SIZE;
    if (call.permissions > 3)
        return BAD_ARGUMENT;
    if ((operation == 4 || operation == 5) && !is_hle(model))
        return model_alias(model, call, operation == 4);
    if (call.source)
        return BAD_ARGUMENT;
    if (operation == 3 || operation == 0x10003)
        return model_alloc(model, call, operation != 3, value);
    return operation == 1 || operation == 6 ? model_change(model, call, operation == 1)
                                            : BAD_ARGUMENT;
}

static uint32_t model_thread_start(struct model *model, uint32_t top, uint32_t *value)
{
    const struct model_page *stack = &model->pages[(top - 1) / PAGE];

    if (stack->permissions != 3)
        return WRONG_STATE;
    for (uint32_t slot = 0; slot < (is_hle(model) ? 8 : 32); slot++) {
        if (model->threads[slot].live)
            continue;
        model->threads[slot].live = true;
        model->threads[slot].pin = stack->group;
        if (!model->pages[0x1ff82 + slot / 8].state)
            pages_load(model, 0x1ff82 + slot / 8, 1, 3, LOCKED);
        *value = 0x1ff82000 + slot * 512;
        return 0;
    }
    return NO_ROOM;
}

static uint32_t model_thread_exit(struct model *model, uint32_t slot)
{
    if (!model->threads[slot].live)
        return BAD_HANDLE;
    model->threads[slot].live = false;
    model->threads[slot].pin = 0;
    return 0;
}

static bool may_be_source(const struct model *model, const struct model_page *pages, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if ((is_hle(model) && !pages[i].heap) || pages[i].permissions != 3 ||
            (pages[i].state != PRIVATE && pages[i].state != CONTINUOUS) ||
            (is_hle(model) && pages[i].group != pages->group))
            return false;
    }
    return true;
}

static uint32_t model_block_create(struct model *model, struct model_call call, uint32_t handle)
{
    static const uint32_t slots[] = {8, 16, 16, 64};
    struct model_page *source = &model->pages[call.address / PAGE];
    struct census census = census_take(model);
    bool counts = is_hle(model) || !call.service;
    uint32_t count = call.size / PAGE;
    uint32_t slot = 0;

    if (call.address && !may_be_source(model, source, count))
        return WRONG_STATE;
    if (!call.address && counts && census.used + count > MODEL_BUDGET)
        return over_budget(model);
    while (slot < MODEL_BLOCKS && model->blocks[slot].exists)
        slot++;
    if (slot == MODEL_BLOCKS || (counts && census.blocks == slots[model->profile]))
        return NO_ROOM;
    model->blocks[slot] = (struct model_block){true,
                                               true,
                                               call.service,
                                               handle,
                                               count,
                                               call.address / PAGE,
                                               cells_new(model, count),
                                               call.permissions,
                                               call.address ? source->group : 0};
    for (uint32_t i = 0; call.address && !is_hle(model) && i < count; i++) {
        source[i].state = LOCKED;
        source[i].permissions = (uint8_t)call.permissions;
        source[i].block = slot + 1;
    }
    return 0;
}

static void block_show(struct model *model, uint32_t slot, struct model_call call, uint8_t state)
{
    const struct model_block *block = &model->blocks[slot];
    struct model_page *pages = &model->pages[call.address / PAGE];

    pages_map(model, call.address / PAGE, call.size / PAGE,
              (struct model_page){state, (uint8_t)call.permissions, .block = slot + 1,
                                  .cell = block->cell + call.source / PAGE});
    for (uint32_t i = 0; block->source && i < block->count; i++)
        pages[i].cell = model->pages[block->source + i].cell;
}

static uint32_t block_pages_shown(const struct model *model, uint32_t slot)
{
    uint32_t count = 0;

    for (uint32_t at = UINT32_MAX; model_next_page(model, &at);)
        count += model->pages[at].block == slot + 1 && model->pages[at].state != LOCKED;
    return count;
}

static uint32_t model_block_map(struct model *model, uint32_t slot, struct model_call call)
{
    const struct model_block *block = &model->blocks[slot];

    call.size = block->count * PAGE;
    if (call.address < (is_hle(model) ? 0x10000000 : 0x08000000) ||
        call.address + call.size > 0x14000000)
        return OUT_OF_RANGE;
    if (call.permissions & ~block->permissions)
        return BAD_ARGUMENT;
    if (block_pages_shown(model, slot) == 4 * block->count ||
        (is_hle(model) && census_take(model).fragments == 32))
        return NO_ROOM;
    if (!pages_are_free(model, call.address / PAGE, block->count))
        return WRONG_STATE;
    block_show(model, slot, call, SHARED);
    return 0;
}

static uint32_t model_block_unmap(struct model *model, uint32_t slot, uint32_t address)
{
    struct model_page *page = &model->pages[address / PAGE];

    if (page->state != SHARED || page->block != slot + 1 || page[-1].group == page->group)
        return is_hle(model) ? WRONG_STATE : 0xe0a01835;
    memset(page, 0, model->blocks[slot].count * sizeof(*page));
    return 0;
}

static uint32_t model_edit(struct model *model, uint32_t slot, struct model_call call)
{
    uint32_t first = call.address / PAGE;
    uint32_t end = first + call.size / PAGE;

    if (end > 1 << 20)
        return 1;
    if (call.operation == 0) {
        if (slot == MODEL_BLOCKS || call.source + call.size > model->blocks[slot].count * PAGE)
            return 1;
        block_show(model, slot, call, PRIVATE);
        return 0;
    }
    for (uint32_t at = first; call.operation == 1 && at < end; at++) {
        if (!model->pages[at].state)
            return 1;
    }
    for (uint32_t at = first; at < end; at++) {
        model->pages[at].permissions = (uint8_t)call.permissions;
        if (call.operation == 2)
            model->pages[at] = (struct model_page){0};
    }
    return 0;
}

static void blocks_collect(struct model *model)
{
    for (uint32_t slot = 0; slot < MODEL_BLOCKS; slot++) {
        struct model_block *block = &model->blocks[slot];

        if (!block->exists || block->open || block_pages_shown(model, slot))
            continue;
        for (uint32_t i = 0; block->source && !is_hle(model) && i < block->count; i++) {
            struct model_page *page = &model->pages[block->source + i];

            *page = (struct model_page){PRIVATE, 3, page->heap, page->group, 0, page->cell};
        }
        *block = (struct model_block){0};
    }
}

/* `*value` comes in as the real guest's, since any new handle will do. */
static uint32_t model_call(struct model *model, struct model_call call, uint32_t *value)
{
    uint32_t slot = 0;

    while (slot < MODEL_BLOCKS &&
           !(model->blocks[slot].open && model->blocks[slot].handle == call.handle))
        slot++;
    if (call.kind == MODEL_BLOCK_CREATE)
        return model_block_create(model, call, *value);

    bool echoes = call.kind == MODEL_CONTROL || call.kind == MODEL_BLOCK_MAP ||
                  call.kind == MODEL_BLOCK_UNMAP;
    *value = echoes ? call.address : 0;
    if (call.kind == MODEL_CONTROL)
        return model_control(model, call, value);
    if (call.kind == MODEL_THREAD_START)
        return model_thread_start(model, call.address, value);
    if (call.kind == MODEL_THREAD_EXIT)
        return model_thread_exit(model, (call.address - 0x1ff82000) / 512);
    if (call.kind == MODEL_EDIT)
        return model_edit(model, slot, call);
    if (slot == MODEL_BLOCKS)
        return BAD_HANDLE;
    if (call.kind == MODEL_BLOCK_MAP)
        return model_block_map(model, slot, call);
    if (call.kind == MODEL_BLOCK_UNMAP)
        return model_block_unmap(model, slot, call.address);
    model->blocks[slot].open = false;
    return 0;
}

void model_check_call(struct model *model, struct model_call call, uint32_t result, uint32_t value)
{
    uint32_t expected_value = value;
    uint32_t expected = model_call(model, call, &expected_value);

    if (result != expected || value != (expected ? 0 : expected_value))
        test_fail("call %d (%x, %x, %x, %x, %x) gave %x, %x and not %x, %x", call.kind,
                  call.operation, call.address, call.source, call.size, call.permissions, result,
                  value, expected, expected_value);
    blocks_collect(model);
}

static bool page_is(const struct model *model, uint64_t at, uint32_t permissions, uint32_t state)
{
    uint32_t end = model->profile == MODEL_CUSTOM ? 1 << 20 : 0x40000;

    return at < end && model->pages[at].permissions == permissions &&
           model->pages[at].state == state;
}

/* Since every page is asked about, a region is right if it holds the page and is maximal, and each
 * edge inside it is no edge. */
void model_check_region(const struct model *model, uint32_t page, uint32_t base, uint32_t size,
                        uint32_t permissions, uint32_t state)
{
    uint64_t first = base / PAGE;
    uint64_t end = first + (size ? size / PAGE : 1 << 20);

    if (page < first || page >= end || !page_is(model, page, permissions, state) ||
        page_is(model, first - 1, permissions, state) || page_is(model, end, permissions, state) ||
        (page > first && !page_is(model, page - 1, permissions, state)) ||
        (page + 1 < end && !page_is(model, page + 1, permissions, state)))
        test_fail("page %x is not in a region %x, %x, %u, %u", page, base, size, permissions,
                  state);
}

static uint32_t pick(struct rng *rng, uint32_t limit)
{
    return (uint32_t)rng_below(rng, limit);
}

#define PICK(rng, ...)                                                                             \
    ((const uint32_t[]){__VA_ARGS__}[pick(rng, COUNT_OF(((const uint32_t[]){__VA_ARGS__})))])

static struct model_call random_control(const struct model *model, struct rng *rng,
                                        struct model_call call)
{
    uint32_t linear = linear_first(model);

    call.kind = MODEL_CONTROL;
    call.operation =
        PICK(rng, 1, 1, 1, 3, 3, 6, 6, 6, 0x10003, 4, 5, 2) | PICK(rng, 0, 0, 0, 0, 0x100, 0x200);
    call.address = (PICK(rng, 0x7ffe, 0x7ffe, 0x7ffe, linear - 2, 0xfff8) + pick(rng, 40)) * PAGE;
    if ((call.operation & 7) == 3 && pick(rng, 3) == 0)
        call.address = 0;
    if ((call.operation & 7) == 1 && pick(rng, 8))
        call.permissions = 0;
    if ((call.operation & 6) == 4) /* few distances, so that an UNMAP often finds its pair */
        call.source = call.address - PICK(rng, 8, 16) * PAGE;
    if (pick(rng, 20) == 0) {
        uint32_t *fields[] = {&call.address, &call.source, &call.size, &call.permissions};

        *fields[pick(rng, 4)] = PICK(rng, 0, 4, PAGE);
    }
    return call;
}

struct model_call model_random_call(const struct model *model, struct rng *rng)
{
    struct model_call call = {.size = PICK(rng, 1, 1, 1, 2, 2, 3, 7) * PAGE,
                              .permissions = PICK(rng, 0, 1, 2, 3, 3, 3, 3),
                              .handle =
                                  model->blocks[pick(rng, PICK(rng, 3, 9, MODEL_BLOCKS))].handle};

    if (model->profile == MODEL_CUSTOM) {
        call.kind = PICK(rng, MODEL_BLOCK_CREATE, MODEL_BLOCK_CLOSE, MODEL_EDIT, MODEL_EDIT,
                         MODEL_EDIT, MODEL_EDIT);
        if (call.kind == MODEL_EDIT) {
            call.operation = PICK(rng, 0, 0, 1, 2);
            call.address = (PICK(rng, 0, 0x7fff8, 0xfffe0) + pick(rng, 32)) * PAGE;
            call.source = PICK(rng, 0, 0, 1, 2) * PAGE;
            call.permissions |= PICK(rng, 0, 0, 4);
        }
        return call;
    }
    if (pick(rng, 4))
        return random_control(model, rng, call);

    call.kind = MODEL_THREAD_START + pick(rng, 6);
    call.address = (0x8000 + pick(rng, 40)) * PAGE;
    if (call.kind == MODEL_THREAD_EXIT)
        call.address = 0x1ff82000 + pick(rng, PICK(rng, 2, 8, 32)) * 512;
    if (call.kind == MODEL_BLOCK_MAP || call.kind == MODEL_BLOCK_UNMAP)
        call.address = (0xffff + pick(rng, 8)) * PAGE;
    if (call.kind == MODEL_BLOCK_CREATE && pick(rng, 3) == 0) {
        call.address = 0;
        call.service = pick(rng, 3) == 0;
    }
    return call;
}
