/* What the scribbler writes, and what it asks. Any refusal is fine. */
#include "tests/fault/scribbler.h"

#include <sys/mman.h>

#include "heap/size_class.h"
#include "tests/support/support.h"

/* A slot of one of the runs, or what lies beyond its last. */
struct pick {
    uint64_t offset, ref;
    uint32_t word, slot_size; /* a grain's word is counted on from those of the runs */
};

static void lease_open(struct scribbler *scribbler)
{
    scribbler->heaps[0] = wire_open(&scribbler->wires[0], SCRIBBLED_HEAP, SCRIBBLED_RESERVE);
    scribbler->page =
        wire_map(&scribbler->wires[0], BODY(MAP_LEASE), scribbler->heaps[0], &scribbler->page_size);
}

static void slots_lease(struct scribbler *scribbler, uint64_t slot_size, uint32_t count)
{
    Heapd__Lease lease = HEAPD__LEASE__INIT;
    struct wire *wire = &scribbler->wires[0];

    lease.heap = scribbler->heaps[0];
    lease.block_size = slot_size;
    lease.count = count;
    if (wire_call(wire, BODY(LEASE), &lease))
        return;

    const Heapd__Grant *grant = wire->reply.grant;
    for (size_t i = 0; i < grant->n_runs; i++)
        scribbler->runs[scribbler->granted++ % SCRIBBLER_RUNS] =
            (struct scribbled_run){grant->chunks[i], grant->first_words[i], (uint32_t)slot_size};
}

void scribbler_start(struct scribbler *scribbler)
{
    wire_hello(&scribbler->wires[0], SCRIBBLER_QUOTA);
    wire_hello(&scribbler->wires[1], SCRIBBLER_QUOTA);
    lease_open(scribbler);
    scribbler->heaps[1] = wire_open(&scribbler->wires[1], SCRIBBLED_HEAP, SCRIBBLED_RESERVE);
    scribbler->granted = 0;
    scribbler->first_grain = 1;
    for (int i = 0; i < SCRIBBLER_RUNS; i++)
        scribbler->runs[i] = (struct scribbled_run){(uint32_t)i + 1, 1, HEAP_MIN_BLOCK};
    /* Without a run, the daemon would read none of the garbage. */
    slots_lease(scribbler, HEAP_MIN_BLOCK, 12);
    REQUIRE(scribbler->granted == 1);
}

void scribbler_end(struct scribbler *scribbler)
{
    munmap(scribbler->page, scribbler->page_size);
    wire_deinit(&scribbler->wires[0]);
    wire_deinit(&scribbler->wires[1]);
}

static struct pick grain_pick(const struct scribbler *scribbler, struct dice *dice)
{
    size_t words =
        (scribbler->page_size - lease_grain_bytes(SCRIBBLED_RESERVE) - sizeof(struct lease_page)) /
        sizeof(uint64_t);
    uint32_t grain = scribbler->first_grain + dice_byte(dice) % 24;
    uint32_t word = (uint32_t)words + grain;
    uint64_t offset = grain_offset(grain);

    return (struct pick){offset, ref_make(offset, word_generation(scribbler->page->words[word])),
                         word, (1U + dice_byte(dice) % 8U) * HEAP_GRAIN};
}

static struct pick slot_pick(const struct scribbler *scribbler, struct dice *dice)
{
    if (dice_byte(dice) % 3 == 0)
        return grain_pick(scribbler, dice);

    const struct scribbled_run *run = &scribbler->runs[dice_byte(dice) % SCRIBBLER_RUNS];
    uint32_t slots = run_capacity(run->slot_size) + 1;
    uint32_t choice = dice_byte(dice);
    uint32_t index = choice < 192 ? choice % 12 % slots : slots - 1 - choice % 12 % slots;
    uint64_t offset = chunk_first_offset(run->chunk) + (uint64_t)index * run->slot_size;
    uint32_t word = run->first_word + index;

    return (struct pick){offset, ref_make(offset, word_generation(scribbler->page->words[word])),
                         word, run->slot_size};
}

static void ask_for_slots(struct scribbler *scribbler, struct dice *dice)
{
    uint64_t slot_size = size_for_request(dice_number(dice) % SIZE_CLASS_MAX, false);

    slots_lease(scribbler, slot_size, (uint32_t)dice_number(dice));
}

static void ask_for_span(struct scribbler *scribbler, struct dice *dice)
{
    Heapd__Lease lease = HEAPD__LEASE__INIT;
    struct wire *wire = &scribbler->wires[0];
    unsigned shape = dice_byte(dice);

    lease.heap = scribbler->heaps[0];
    lease.grains = shape & 1 ? dice_byte(dice) : (uint32_t)dice_number(dice);
    lease.spare_grains = (uint32_t)dice_number(dice);
    lease.alignment = shape & 2 ? 1U << dice_byte(dice) % 23 : 0;
    if (shape & 4)
        lease.first_grain =
            (uint32_t)(shape & 8 ? scribbler->first_grain + dice_byte(dice) : dice_number(dice));
    if (!wire_call(wire, BODY(LEASE), &lease) && wire->reply.grant->grains)
        scribbler->first_grain = wire->reply.grant->first_grain;
}

static void write_words(struct scribbler *scribbler, struct dice *dice)
{
    struct pick pick = slot_pick(scribbler, dice);
    unsigned shape = dice_byte(dice);
    uint32_t generation = shape & 8 ? (uint32_t)dice_number(dice) : ref_generation(pick.ref);
    uint64_t requested = shape & 16 ? dice_number(dice) : pick.slot_size - HEAP_HEADER;
    uint64_t word = word_make(generation, requested, shape % 8) | (shape > 240 ? WORD_QUEUED : 0);
    uint32_t stride = shape & 32 ? 2 : 1;

    for (uint32_t i = 0, count = shape & 64 ? dice_byte(dice) : 1; i < count; i++)
        scribbler->page->words[pick.word + i * stride] = word;
}

static void write_queue(struct scribbler *scribbler, struct dice *dice)
{
    struct lease_page *page = scribbler->page;
    uint64_t ref =
        slot_pick(scribbler, dice).ref & (dice_byte(dice) < 192 ? UINT64_MAX : UINT32_MAX);

    page->queue[page->queue_tail++ % LEASE_QUEUE] = dice_byte(dice) < 224 ? ref : dice_number(dice);
}

static void write_header(struct scribbler *scribbler, struct dice *dice)
{
    struct lease_page *page = scribbler->page;
    struct lease_thread *thread = &page->threads[dice_byte(dice) % 4];
    _Atomic uint32_t *places[] = {&page->awake, &page->thread_count, &page->queue_tail,
                                  &page->queue_head, &thread->taking};
    unsigned choice = dice_byte(dice) % (COUNT_OF(places) + 2);

    if (choice < COUNT_OF(places))
        *places[choice] = (uint32_t)dice_number(dice);
    else if (choice == COUNT_OF(places))
        thread->allocs = dice_number(dice);
    else
        thread->taking = slot_pick(scribbler, dice).word;
}

static Heapd__Target target_pick(struct scribbler *scribbler, struct dice *dice, struct wire **wire)
{
    Heapd__Target target = HEAPD__TARGET__INIT;
    struct pick pick = slot_pick(scribbler, dice);
    unsigned shape = dice_byte(dice);

    *wire = &scribbler->wires[shape & 1];
    target.heap = scribbler->heaps[shape & 1];
    target.by_offset = (shape & 2) != 0;
    target.ref = target.by_offset ? 0 : pick.ref;
    target.offset = shape < 224 ? pick.offset : dice_number(dice) * HEAP_ALIGNMENT;
    return target;
}

static void ask_about_slot(struct scribbler *scribbler, struct dice *dice)
{
    static const Heapd__Request__BodyCase kinds[] = {BODY(FREE), BODY(HOLD), BODY(RELEASE),
                                                     BODY(QUERY), BODY(SHARE)};
    struct wire *wire;
    Heapd__Target target = target_pick(scribbler, dice, &wire);

    wire_call(wire, kinds[dice_byte(dice) % COUNT_OF(kinds)], &target);
}

static void ask_to_resize(struct scribbler *scribbler, struct dice *dice)
{
    Heapd__Reallocate reallocate = HEAPD__REALLOCATE__INIT;
    struct wire *wire;
    Heapd__Target target = target_pick(scribbler, dice, &wire);

    reallocate.heap = target.heap;
    reallocate.ref = target.ref;
    reallocate.by_offset = target.by_offset;
    reallocate.offset = target.offset;
    reallocate.size = dice_number(dice);
    wire_call(wire, BODY(REALLOCATE), &reallocate);
}

static void ask_to_publish(struct scribbler *scribbler, struct dice *dice)
{
    Heapd__Publish publish = HEAPD__PUBLISH__INIT;
    struct wire *wire;
    Heapd__Target target = target_pick(scribbler, dice, &wire);

    publish.heap = target.heap;
    publish.ref = target.ref;
    publish.by_offset = target.by_offset;
    publish.offset = target.offset;
    publish.name = (ProtobufCBinaryData){1, (uint8_t *)"n"};
    wire_call(wire, BODY(PUBLISH), &publish);
}

/* This presses on the quota, or on the heap, and so brings recalls. */
static void ask_for_block(struct scribbler *scribbler, struct dice *dice)
{
    Heapd__Allocate allocate = HEAPD__ALLOCATE__INIT;
    unsigned shape = dice_byte(dice);

    allocate.heap = scribbler->heaps[shape & 1];
    allocate.alignment = shape & 2 ? HEAP_MAX_ALIGNMENT : 0;
    allocate.size = dice_number(dice);
    wire_call(&scribbler->wires[shape & 1], BODY(ALLOCATE), &allocate);
}

static void ask_about_heap(struct scribbler *scribbler, struct dice *dice)
{
    Heapd__TakeSnapshot take = HEAPD__TAKE_SNAPSHOT__INIT;
    struct wire *wire = &scribbler->wires[0];
    unsigned choice = dice_byte(dice);

    if (choice < 128) {
        wire_ask(wire, BODY(TRIM), scribbler->heaps[0]);
    } else if (choice < 240) {
        take.heap = scribbler->heaps[0];
        take.capacity = dice_number(dice);
        REQUIRE(!wire_call(wire, BODY(SNAPSHOT), &take));
        const Heapd__Snapshot *seen = wire->reply.snapshot;
        REQUIRE(seen->requested_bytes <= seen->live_bytes && seen->live_bytes <= seen->committed);
        REQUIRE(seen->total_allocs - seen->total_frees == seen->live_blocks);
    } else {
        wire_ask(wire, BODY(CLOSE), scribbler->heaps[0]);
        munmap(scribbler->page, scribbler->page_size);
        lease_open(scribbler);
    }
}

void scribbler_step(struct scribbler *scribbler, struct dice *dice)
{
    static void (*const steps[])(struct scribbler *, struct dice *) = {
        ask_for_slots,  ask_for_span,  write_words,    write_words,    write_words,
        write_queue,    write_header,  ask_about_slot, ask_about_slot, ask_to_resize,
        ask_to_publish, ask_for_block, ask_about_heap,
    };

    steps[dice_byte(dice) % COUNT_OF(steps)](scribbler, dice);
}
