/* The steps of the load. Many would be refused if the daemon took them twice. */
#include "tests/fault/load_thread.h"

#include <inttypes.h>
#include <stdio.h>

const char *const load_names[LOAD_NAMES] = {"red", "green", "blue"};

bool load_admitted(struct load_thread *thread, int error)
{
    if (error != HEAPD_E_QUOTA)
        OK(error);
    thread->load->quota_refusals += error != 0;
    return error == 0;
}

/* A few small classes, so that their runs fill and empty; any class; large slots. */
static size_t size_choose(struct rng *rng)
{
    static const size_t most[] = {64, 64, 64, 200, 200, 16000, 60000, 300000};

    return rng_between(rng, PATTERN_MIN, most[rng_below(rng, COUNT_OF(most))]);
}

static void owned_set(struct load_thread *thread, struct owned *owned, void *block, size_t size)
{
    *owned = (struct owned){block, size, rng_next(&thread->rng)};
    pattern_write(block, size, owned->tag);
}

static void step_allocate(struct load_thread *thread, struct owned *owned)
{
    size_t size = size_choose(&thread->rng);
    uint64_t way = rng_below(&thread->rng, 8);
    unsigned char *block = way == 0 ? heapd_calloc(thread->heap, 1, size)
                           : way <= 2
                               ? heapd_aligned_alloc(thread->heap, way == 1 ? 64 : 4096, size)
                               : heapd_malloc(thread->heap, size);

    if (!load_admitted(thread, RESULT_OF(block)))
        return;
    REQUIRE(way != 0 || (block[0] == 0 && block[size - 1] == 0));
    owned_set(thread, owned, block, size);
}

static void step_free(struct load_thread *thread, struct owned *owned)
{
    REQUIRE(heapd_block_size(thread->heap, owned->block) == owned->size);
    OK(heapd_free(thread->heap, owned->block));
    owned->block = NULL;
}

static void step_reallocate(struct load_thread *thread, struct owned *owned)
{
    size_t size = size_choose(&thread->rng);
    void *block = heapd_realloc(thread->heap, owned->block, size);

    if (!load_admitted(thread, RESULT_OF(block)))
        return;
    pattern_expect(block, size < owned->size ? size : owned->size, owned->tag);
    owned_set(thread, owned, block, size);
}

static void received_hold_and_free(struct load_thread *thread, heapd_ref ref)
{
    void *block;
    size_t size;
    bool held = load_admitted(thread, heapd_hold(thread->heap, ref, &block, &size));

    OK(heapd_ref_free(thread->heap, ref));
    if (held) {
        pattern_expect(block, size, pattern_tag(block));
        OK(heapd_release(thread->heap, ref));
    }
    EXPECT(heapd_release(thread->heap, ref), HEAPD_E_NOT_HELD);
    EXPECT(heapd_ref_free(thread->heap, ref), HEAPD_E_STALE);
}

static void received_grow_and_free(struct load_thread *thread, heapd_ref ref)
{
    heapd_block old;
    heapd_block grown;

    OK(heapd_ref_query(thread->heap, ref, &old));
    if (load_admitted(thread, heapd_ref_realloc(thread->heap, ref, old.requested + 500, &grown)))
        ref = grown.ref;

    void *block = heapd_resolve(thread->heap, ref);
    pattern_expect(block, old.requested, pattern_tag(block));
    OK(heapd_free(thread->heap, block));
}

static void step_hand_over(struct load_thread *thread, struct owned *owned)
{
    heapd_ref ref = heapd_share(thread->heap, owned->block);
    uint64_t way = rng_below(&thread->rng, 4);

    OK(RESULT_OF(ref));
    owned->block = NULL;
    ref = atomic_exchange(&thread->load->mailboxes[rng_below(&thread->rng, LOAD_MAILBOXES)], ref);
    if (!ref)
        return;
    if (way == 0)
        received_hold_and_free(thread, ref);
    else if (way == 1)
        received_grow_and_free(thread, ref);
    else
        OK(heapd_free_ref(thread->heap, ref));
}

static const char *name_choose(struct load_thread *thread)
{
    return load_names[rng_below(&thread->rng, LOAD_NAMES)];
}

static void step_publish(struct load_thread *thread, struct owned *owned)
{
    OK(RESULT_OF(heapd_publish(thread->heap, name_choose(thread), owned->block)));
    owned->block = NULL;
}

static void step_look_up(struct load_thread *thread)
{
    heapd_ref ref;
    void *block;
    size_t size;

    if (!load_admitted(thread,
                       heapd_lookup(thread->heap, name_choose(thread), &ref, &block, &size)))
        return;
    pattern_expect(block, size, pattern_tag(block));
    OK(heapd_release(thread->heap, ref));
}

static void unique_name(struct load_thread *thread, char name[HEAPD_NAME_SIZE])
{
    snprintf(name, HEAPD_NAME_SIZE, "own-%" PRIx64, rng_next(&thread->rng));
}

static void step_visit_own_heap(struct load_thread *thread)
{
    unsigned debug = rng_below(&thread->rng, 2) ? HEAPD_DEBUG : 0;
    char name[HEAPD_NAME_SIZE];
    uint64_t blocks = 0;

    unique_name(thread, name);
    heapd_heap *heap = must_open(thread->client, name, HEAPD_EXCLUSIVE | debug);
    for (int i = 0; i < 3; i++)
        blocks += load_admitted(thread, RESULT_OF(heapd_malloc(heap, size_choose(&thread->rng))));
    REQUIRE(live_blocks_in(heap) == blocks);
    heapd_close(heap);
}

void load_step(struct load_thread *thread)
{
    struct owned *owned = &thread->blocks[rng_below(&thread->rng, THREAD_BLOCKS)];
    uint64_t choice = rng_below(&thread->rng, 200);

    if (!owned->block) {
        step_allocate(thread, owned);
        return;
    }
    pattern_expect(owned->block, owned->size, owned->tag);
    if (choice < 20)
        load_guest_step(thread);
    else if (choice < 75)
        step_free(thread, owned);
    else if (choice < 110)
        step_reallocate(thread, owned);
    else if (choice < 166)
        step_hand_over(thread, owned);
    else if (choice < 180)
        step_publish(thread, owned);
    else if (choice < 196)
        step_look_up(thread);
    else if (choice < 198)
        OK(heapd_trim(thread->heap));
    else
        step_visit_own_heap(thread);
}
