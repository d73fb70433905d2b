/* Random operations against a model that knows only which bytes are whose. */
#include "heap/run.h"
#include "tests/heap/fixture.h"

enum {
    RESERVE = 2 << 20,
    PLACES = 400,
    STEPS = 12000,
    VALIDATE_EVERY = 50
};

static struct model {
    struct entry {
        uint64_t ref, offset, size, requested;
        owner_id owner;
    } entries[PLACES];
    bool taken[RESERVE / HEAP_ALIGNMENT];
} model;

static struct rng rng;

TEST_FIXTURE(NULL, fixture_destroy)

static void model_mark(uint64_t offset, uint64_t size, bool taken)
{
    for (uint64_t unit = offset / HEAP_ALIGNMENT; unit < (offset + size) / HEAP_ALIGNMENT; unit++) {
        REQUIRE(unit < COUNT_OF(model.taken) && model.taken[unit] != taken);
        model.taken[unit] = taken;
    }
}

static uint64_t model_largest_gap(void)
{
    uint64_t largest = 0;

    for (uint64_t unit = 0, run = 0; unit < COUNT_OF(model.taken); unit++) {
        run = model.taken[unit] ? 0 : run + HEAP_ALIGNMENT;
        largest = max_u64(largest, run);
    }
    return largest;
}

/* Written from the table of classes, not from the allocator's arithmetic. */
static uint64_t model_size(uint64_t requested)
{
    uint64_t size = heap.header->debug ? max_u64(requested + 40, 64) : max_u64(requested + 16, 48);
    uint64_t step = size <= 256     ? 16
                    : size <= 1024  ? 64
                    : size <= 4096  ? 256
                    : size <= 16384 ? 1024
                                    : 16;

    return (size + step - 1) / step * step;
}

static void entry_adopt(struct entry *entry, const struct block *block)
{
    *entry = (struct entry){block_ref(block), block_offset(block), block_size(block),
                            block->requested, block->owner};
    model_mark(entry->offset, entry->size, true);
    memset(payload(block), (int)(entry - model.entries), entry->requested);
}

static struct block *entry_check(const struct entry *entry)
{
    struct block *block = heap_find(&heap, entry->ref);
    unsigned char mark = (unsigned char)(entry - model.entries);

    REQUIRE(block && block_size(block) == entry->size && block->requested == entry->requested);
    REQUIRE(payload(block)[0] == mark &&
            memcmp(payload(block), payload(block) + 1, entry->requested - 1) == 0);
    return block;
}

static uint64_t random_size(void)
{
    return rng_between(&rng, 1, UINT64_C(1) << rng_between(&rng, 3, 17));
}

static void step_allocate(struct entry *entry)
{
    struct heap_request request = {.size = random_size(),
                                   .alignment =
                                       rng_below(&rng, 10) ? 0 : UINT64_C(1) << rng_below(&rng, 14),
                                   .owner = (owner_id)rng_between(&rng, 1, OWNERS - 1)};
    uint64_t needed = model_size(request.size);
    struct block *block = NULL;

    if (try_alloc(request, &block) != HEAP_OK) {
        REQUIRE(model_largest_gap() <
                needed + (request.alignment > 16 ? request.alignment + 64 : 0));
        return;
    }
    REQUIRE(block_size(block) >= needed && block_size(block) < needed + heap.min_block);
    REQUIRE(heap_payload_offset(&heap, block) % max_u64(request.alignment, 16) == 0);
    entry_adopt(entry, block);
}

static void step_change(struct entry *entry)
{
    struct block *block = entry_check(entry);

    if (rng_below(&rng, 4)) {
        heap_free(&heap, block);
        REQUIRE(!heap_find(&heap, entry->ref));
        model_mark(entry->offset, entry->size, false);
        entry->ref = 0;
    } else if (heap_resize(&heap, block, random_size(), UINT64_MAX)) {
        model_mark(entry->offset, entry->size, false);
        entry_adopt(entry, block);
    }
}

static void ignore_claim(void *context, uint32_t first, uint32_t count)
{
    (void)context, (void)first, (void)count;
}

/* Places a run, makes holes in it, claims some back, keeps one slot and frees the rest. */
static void step_run(struct entry *entry)
{
    uint32_t slot_size = (uint32_t)size_for_request(min_u64(random_size(), 16000), false);
    struct block *piece = run_place(&heap, OWNER, slot_size, (uint32_t)rng_between(&rng, 1, 2000));

    if (!piece)
        return;

    uint32_t chunk = piece_chunk(piece);
    if (piece_slots(piece) > 2) {
        heap_free(&heap, piece_cut(&heap, piece, block_offset(piece) + slot_size,
                                   rng_between(&rng, 1, piece_slots(piece) - 2) * slot_size));
        run_claim(&heap, piece, (uint32_t)rng_below(&rng, 2000), ignore_claim, NULL);
        REQUIRE(heap_validate(&heap, NULL) == HEAP_OK);
        piece = run_first_piece(&heap, chunk);
    }
    piece =
        piece_cut(&heap, piece,
                  block_offset(piece) + rng_below(&rng, piece_slots(piece)) * slot_size, slot_size);
    piece_adopt(&heap, piece, heap_next_generation(&heap), slot_size - HEAP_HEADER, 0);
    entry_adopt(entry, piece);
    while ((piece = run_first_piece(&heap, chunk)))
        heap_free(&heap, piece);
}

static void model_compare(void)
{
    const struct picture *picture = picture_take();
    uint64_t charges[OWNERS] = {0};
    uint64_t blocks = 0;
    uint64_t requested = 0;
    uint64_t end = 0;

    for (const struct entry *entry = model.entries; entry < model.entries + PLACES; entry++) {
        blocks += entry->ref != 0;
        requested += entry->ref ? entry->requested : 0;
        charges[entry->owner] += entry->ref ? entry->size : 0;
    }
    REQUIRE(heap_validate(&heap, NULL) == HEAP_OK);
    REQUIRE(picture->summary.live_blocks == blocks &&
            picture->summary.requested_bytes == requested);
    for (owner_id owner = 1; owner < OWNERS; owner++)
        REQUIRE(owners[owner].account.bytes == charges[owner]);
    for (uint64_t i = 0; i < picture->summary.block_count; end += picture->blocks[i++].size)
        REQUIRE(picture->blocks[i].offset == end &&
                model.taken[end / HEAP_ALIGNMENT] == (picture->blocks[i].state == BLOCK_LIVE));
    REQUIRE(end == picture->summary.committed);
}

static void step(void)
{
    struct entry *entry = &model.entries[rng_below(&rng, PLACES)];

    if (entry->ref)
        step_change(entry);
    else if (!heap.header->debug && rng_below(&rng, 20) == 0)
        step_run(entry);
    else
        step_allocate(entry);
}

TEST_LOOP(the_heap_agrees_with_its_model, 4)
{
    rng = rng_seed((uint64_t)_i);
    fixture_create(RESERVE, _i % 2);
    for (int i = 0; i < STEPS; i++) {
        step();
        fixture_commit();
        if (i % VALIDATE_EVERY == 0) {
            heap_discard_free(&heap, i % 3 == 0);
            model_compare();
        }
    }
}

TEST(spare_records_are_given_back_and_that_too_can_be_undone)
{
    static struct block *blocks[20000];

    rng = rng_seed(8);
    fixture_create(RESERVE, false);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = alloc(1);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (i % 100 == 99)
            entry_adopt(&model.entries[i / 100], blocks[i]);
        else
            release(blocks[i]);

    const struct picture *before = picture_take();
    ck_assert(heap_compact(&heap));
    fixture_recover();
    ck_assert(pictures_equal(before, picture_take()));

    /* Each step is a short transaction, and leaves a heap that can be used. */
    for (bool goes_on = true; goes_on; fixture_commit()) {
        goes_on = heap_compact(&heap);
        ck_assert_uint_lt(heap.host.storage.journal->length, KIB(512));
        ck_assert_int_eq(heap_validate(&heap, NULL), HEAP_OK);
    }
    ck_assert_uint_eq(heap.header->records, heap_block_count(&heap) + 1);
    ck_assert_uint_le(heap.index_slots, 256);
    for (int i = 0; i < 2000; i++)
        step();
    model_compare();
}

TEST(a_record_that_the_caller_refers_to_is_not_moved)
{
    static struct block *blocks[10000];

    fixture_create(RESERVE, false);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = alloc(1);
    heap_set_flags(&heap, blocks[5000], BLOCK_PUBLISHED);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (i != 5000)
            release(blocks[i]);
    while (heap_compact(&heap))
        fixture_commit();
    ck_assert_ptr_eq(heap_covering(&heap, block_offset(blocks[5000])), blocks[5000]);
    ck_assert_uint_eq(heap.header->records, heap_block_id(&heap, blocks[5000]) + 1);
}

TEST(whatever_was_not_committed_is_undone_by_recovery)
{
    static struct model saved;

    rng = rng_seed(9);
    fixture_create(RESERVE, false);
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < 10; i++)
            step();
        fixture_commit();

        const struct picture *before = picture_take();
        saved = model;
        for (uint64_t i = rng_below(&rng, 40); i > 0; i--)
            step();
        fixture_recover();
        ck_assert(pictures_equal(before, picture_take()));

        /* The journal covers the records, not the payloads. */
        model = saved;
        for (int i = 0; i < PLACES; i++)
            if (model.entries[i].ref)
                memset(payload(heap_find(&heap, model.entries[i].ref)), i,
                       model.entries[i].requested);
        model_compare();
    }
}
