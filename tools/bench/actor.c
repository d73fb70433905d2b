/* Decides what a client of a load test does, and checks the data in its blocks. */
#include "tools/bench/actor.h"

#include <stdlib.h>
#include <string.h>

/* In a mixed load only the first few clients have a guest space. */
enum {
    MIXED_EMULATORS = 8
};

static const uint64_t golden = 0x9e3779b97f4a7c15;

bool actor_init(struct actor *actor, const struct plan *plan, struct tally *tally, uint32_t index)
{
    /* It allocates while it has no more than `live`, and a whole pipeline may be on its way. */
    size_t most = plan->live + (size_t)plan->pipeline * plan->batch;

    *actor = (struct actor){.plan = plan, .tally = tally, .index = index};
    actor->random = golden * (index + 1);
    actor->blocks = calloc(most, sizeof(*actor->blocks));
    return actor->blocks != NULL;
}

void actor_deinit(struct actor *actor)
{
    free(actor->blocks);
}

/* A linear congruential generator, of which only the high half is any good. */
static uint32_t random_next(struct actor *actor)
{
    actor->random = actor->random * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(actor->random >> 32);
}

static uint32_t random_below(struct actor *actor, uint32_t bound)
{
    return bound > 1 ? (uint32_t)((uint64_t)random_next(actor) * bound >> 32) : 0;
}

bool actor_needs_shared_block(const struct actor *actor)
{
    return actor->plan->workload == WORKLOAD_HOLD || actor->plan->workload == WORKLOAD_MIXED;
}

bool actor_needs_space(const struct actor *actor)
{
    return actor->plan->workload == WORKLOAD_GUEST ||
           (actor->plan->workload == WORKLOAD_MIXED && actor->index < MIXED_EMULATORS);
}

bool actor_exchanges(const struct actor *actor)
{
    return actor->plan->workload == WORKLOAD_NAMES || actor->plan->workload == WORKLOAD_QUEUES;
}

void actor_name_space(const struct actor *actor, char name[HEAPD_NAME_SIZE])
{
    snprintf(name, HEAPD_NAME_SIZE, "%s-%u", actor->plan->heap, actor->index);
}

/* Six calls in eight are allocates and frees. */
static enum workload workload_draw(struct actor *actor)
{
    uint32_t draw = random_below(actor, 8);

    if (draw == 0 && actor_needs_space(actor))
        return WORKLOAD_GUEST;
    return draw <= 1 ? WORKLOAD_HOLD : WORKLOAD_HEAP;
}

enum action actor_next(struct actor *actor)
{
    enum workload workload = actor->plan->workload;

    switch (workload == WORKLOAD_MIXED ? workload_draw(actor) : workload) {
    case WORKLOAD_HOLD:
        actor->holding = !actor->holding;
        return actor->holding ? ACTION_HOLD : ACTION_RELEASE;
    case WORKLOAD_GUEST:
        actor->guest_allocated = !actor->guest_allocated;
        return actor->guest_allocated ? ACTION_GUEST_ALLOCATE : ACTION_GUEST_FREE;
    case WORKLOAD_SNAPSHOT:
        return ACTION_SNAPSHOT;
    case WORKLOAD_NAMES:
    case WORKLOAD_QUEUES:
        return ACTION_EXCHANGE;
    default:
        return actor->block_count > (actor->crowded ? 0 : actor->plan->live) ? ACTION_FREE
                                                                             : ACTION_ALLOCATE;
    }
}

uint32_t actor_next_size(struct actor *actor)
{
    const struct size_range *range =
        &actor->plan->sizes[random_below(actor, actor->plan->size_count)];

    return range->least + random_below(actor, range->count);
}

/* A block is stamped in whole words: its first and its last, or all. Returns the distance between
 * them. A block of less than a word has one byte stamped. */
static size_t stamp_stride(const struct actor *actor, uint32_t size)
{
    return actor->plan->check_all || size < 16 ? 8 : (size & ~7U) - 8;
}

void actor_stamp(struct actor *actor, struct kept_block *block, void *payload)
{
    block->stamp = random_next(actor);

    const uint64_t word = block->stamp * golden;
    const size_t stride = stamp_stride(actor, block->size);
    if (block->size < sizeof(word))
        *(uint8_t *)payload = (uint8_t)word;
    for (size_t at = 0; at + sizeof(word) <= block->size; at += stride)
        memcpy((char *)payload + at, &word, sizeof(word));
}

static inline void stamps_check(struct actor *actor, const void *payload, uint32_t size,
                                uint64_t word)
{
    const size_t stride = stamp_stride(actor, size);
    bool damaged = size < sizeof(word) && *(const uint8_t *)payload != (uint8_t)word;

    for (size_t at = 0; at + sizeof(word) <= size; at += stride)
        damaged |= memcmp((const char *)payload + at, &word, sizeof(word)) != 0;
    actor->tally->damaged += damaged;
}

void actor_check(struct actor *actor, const struct kept_block *block, const void *payload)
{
    stamps_check(actor, payload, block->size, block->stamp * golden);
}

void actor_check_foreign(struct actor *actor, const void *payload, uint32_t size)
{
    uint64_t word = 0;

    memcpy(&word, payload, size < sizeof(word) ? 1 : sizeof(word));
    stamps_check(actor, payload, size, word);
}

void actor_keep(struct actor *actor, struct kept_block block, void *payload)
{
    actor_stamp(actor, &block, payload);
    actor->blocks[actor->block_count++] = block;
}

struct kept_block actor_drop(struct actor *actor)
{
    struct kept_block *slot = &actor->blocks[random_below(actor, actor->block_count)];
    struct kept_block block = *slot;

    *slot = actor->blocks[--actor->block_count];
    actor->crowded = false;
    return block;
}
