/* Greed for the daemon's time: many requests at once, and single ones that are as much work as
 * the quota allows. */
#include <unistd.h>

#include "tests/greed/contest/greedy.h"
#include "tests/support/guest.h"

enum {
    READ_WRITE = HEAPD_PERM_READ | HEAPD_PERM_WRITE,
    EDITS = 1000,
    MAPPINGS = 8000,
    MOST_SPACES = 400,
    ACCESSES = 1024,
    PIPELINED_BATCHES = 8,
};

/* As many clients as the user may have each send a pipeline of full batches, all at once. */
void greed_for_turns(struct greedy *greedy)
{
    static uint64_t refs[MAX_BATCH];
    struct wire **wires = calloc(greedy->limits.max_connections, sizeof(*wires));
    size_t count = 0;

    for (struct wire *wire; (wire = greedy_wire()); wires[count++] = wire) {
        Heapd__FreeBatch batch = {
            .heap = wire_open(wire, "first", 0), .n_refs = MAX_BATCH, .refs = refs};

        for (int i = 0; i < PIPELINED_BATCHES; i++)
            wire_put(wire, BODY(FREE_BATCH), &batch);
    }
    for (size_t i = 0; i < count; i++)
        wire_flush(wires[i]);
    for (size_t i = 0; i < count * PIPELINED_BATCHES; i++)
        wire_await(wires[i % count]);
    free(wires);
}

/* For a custom space, in a heap that has room for any. */
static heapd_space_options custom_options(heapd_client *client, uint32_t flags, uint64_t budget)
{
    heapd_heap_options widest = {.struct_size = sizeof(widest), .reserve = MIB(64 << 10)};
    heapd_space_options options = options_for(HEAPD_PROFILE_CUSTOM, flags);
    heapd_heap *heap;

    options.heap = "guests";
    options.budget = budget;
    OK(heapd_open(client, options.heap, HEAPD_CREATE, &widest, &heap));
    return options;
}

/* A space with many mappings of one page, which the first such space made. NULL if refused. */
static heapd_space *aliased_space_create(heapd_client *client, uint64_t number)
{
    static heapd_edit edits[EDITS];
    heapd_space_options options = custom_options(client, HEAPD_SPACE_OWNERLESS, PAGE);
    heapd_space *space;
    heapd_bank bank;

    if (!GRANTED(heapd_space_create(client, greedy_name("alias", number), &options, &space)) ||
        !GRANTED(number ? heapd_bank_open(space, "alias-0", "ram", &bank)
                        : heapd_bank_create(space, "ram", PAGE, &bank)))
        return NULL;
    for (uint32_t first = 0; first < MAPPINGS; first += EDITS) {
        for (uint32_t i = 0; i < EDITS; i++)
            edits[i] = (heapd_edit){.kind = HEAPD_EDIT_MAP,
                                    .address = (first + i) * PAGE,
                                    .size = PAGE,
                                    .permissions = READ_WRITE,
                                    .bank = bank.handle};
        if (!GRANTED(heapd_remap(space, edits, EDITS)))
            return NULL;
    }
    return space;
}

/* Each write shows in every mapping of every space. */
void greed_for_access_lists(struct greedy *greedy)
{
    static heapd_access accesses[ACCESSES];
    static char bytes[MAX_TRANSFER];
    heapd_space *first = aliased_space_create(greedy->client, 0);
    for (uint64_t i = 1; i < MOST_SPACES && aliased_space_create(greedy->client, i); i++)
        continue;
    for (uint32_t i = 0; i < ACCESSES; i++)
        accesses[i] = (heapd_access){HEAPD_ACCESS_WRITE, (i + 1) * PAGE - 2, 4, bytes};
    GRANTED(heapd_batch(first, accesses, ACCESSES, FOR_EVER, NULL));
    GRANTED(heapd_write(first, 0, bytes, sizeof(bytes)));
}

/* Fills the quota with tiny blocks, each of which points to the one before. Returns the last. */
static void **tiny_blocks_chain(heapd_heap *heap)
{
    void **last = NULL;

    for (void **block; GRANTED(RESULT_OF(block = heapd_malloc(heap, sizeof(*block)))); last = block)
        *block = last;
    return last;
}

/* The whole quota is parked in tiny slots, and then one request needs it all back. */
void greed_for_recalls(struct greedy *greedy)
{
    heapd_block large;

    for (void **block = tiny_blocks_chain(greedy->heap), **before; block; block = before) {
        before = *block;
        OK(heapd_free(greedy->heap, block));
    }
    GRANTED(heapd_ref_alloc(greedy->heap, greedy->limits.quota / 8 * 7, 0, false, &large));
}

/* Over pages that have been used, for a block and for a guest. */
void greed_for_zeroing(struct greedy *greedy)
{
    uint64_t size = greedy->limits.quota / 8 * 7;
    heapd_space_options options = custom_options(greedy->client, 0, size);
    heapd_space *space;
    heapd_block block;
    heapd_bank bank;

    for (int i = 0; i < 2; i++) {
        OK(heapd_ref_alloc(greedy->heap, size, 0, true, &block));
        memset(heapd_resolve(greedy->heap, block.ref), 1, size);
        OK(heapd_ref_free(greedy->heap, block.ref));
    }
    OK(heapd_space_create(greedy->client, "large", &options, &space));
    for (int i = 0; i < 2 && GRANTED(heapd_bank_create(space, "ram", size, &bank)); i++) {
        memset(bank.host, 1, size);
        OK(heapd_bank_close(space, bank.handle));
    }
}

void greed_for_snapshots(struct greedy *greedy)
{
    struct wire *wire = greedy_wire();
    Heapd__TakeSnapshot take = {.heap = wire_open(wire, "first", 0), .capacity = UINT64_MAX};

    tiny_blocks_chain(greedy->heap);
    greedy_ask(wire, BODY(SNAPSHOT), &take);
    GRANTED(heapd_validate(greedy->heap));
    OK(heapd_trim(greedy->heap));
}

/* Kills a tool once the daemon has accepted its restore's map, which leaves the daemon to copy the
 * pages. */
static void restore_abandon(heapd_space *space, const heapd_checkpoint *checkpoint)
{
    heapd_space_info before = info_of(space);
    pid_t tool = process_fork();

    if (tool == 0) {
        heapd_space *own;

        OK(heapd_space_attach(client_new(), before.name, 0, &own));
        _exit(GRANTED(heapd_checkpoint_restore(own, checkpoint, FOR_EVER)) ? 0 : EXIT_FAILURE);
    }
    while (info_of(space).generation == before.generation && !process_has_ended(tool))
        sleep_us(50);
    process_kill(tool);
    WAIT_UNTIL(info_of(space).generation == before.generation ||
               info_of(space).restores > before.restores);
}

void greed_for_abandoned_restores(struct greedy *greedy)
{
    uint64_t size = greedy->limits.quota / 2;
    heapd_space_options options = custom_options(greedy->client, HEAPD_SPACE_OWNERLESS, size);
    heapd_checkpoint *checkpoint;
    heapd_space *space;
    heapd_bank bank;

    OK(heapd_space_create(greedy->client, "large", &options, &space));
    OK(heapd_bank_create(space, "ram", size, &bank));
    memset(bank.host, 1, size);
    OK(heapd_checkpoint_save(space, NULL, FOR_EVER, &checkpoint));
    OK(heapd_bank_close(space, bank.handle));
    restore_abandon(space, checkpoint);
}
