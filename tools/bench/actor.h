/* One client of a load test, on either path: what it does next, the blocks that it keeps, and the
 * stamps that it writes into them, to notice if their bytes are given to someone else as well. */
#pragma once

#include "tools/bench/plan.h"
#include "tools/bench/tally.h"

enum action {
    ACTION_ALLOCATE,
    ACTION_FREE,
    ACTION_HOLD,
    ACTION_RELEASE,
    ACTION_GUEST_ALLOCATE,
    ACTION_GUEST_FREE,
    ACTION_SNAPSHOT,
    ACTION_EXCHANGE,
};

/* The page that a guest load allocates and frees. */
#define ACTOR_GUEST_PAGE 0x08000000U

struct kept_block {
    union {
        heapd_ref ref; /* on the socket path */
        void *payload; /* on the lease path */
    };
    uint32_t size, stamp;
};

struct actor {
    const struct plan *plan;
    struct tally *tally;
    uint32_t index;
    uint64_t random;
    struct kept_block *blocks;
    uint32_t block_count;
    bool crowded; /* an allocation was refused, so a free comes next */
    bool holding, guest_allocated;
    struct kept_block shared; /* what it holds and releases, by ref */
};

bool actor_init(struct actor *actor, const struct plan *plan, struct tally *tally, uint32_t index);
void actor_deinit(struct actor *actor);

/* What it needs before the test begins. */
bool actor_needs_shared_block(const struct actor *actor);
bool actor_needs_space(const struct actor *actor);
bool actor_exchanges(const struct actor *actor);
void actor_name_space(const struct actor *actor, char name[HEAPD_NAME_SIZE]);

enum action actor_next(struct actor *actor);
uint32_t actor_next_size(struct actor *actor);

/* Stamps a new block. */
void actor_stamp(struct actor *actor, struct kept_block *block, void *payload);
/* Counts the block as damaged unless its stamps are intact. */
void actor_check(struct actor *actor, const struct kept_block *block, const void *payload);
/* The same for another client's block, whose stamps must all be equal to its first. */
void actor_check_foreign(struct actor *actor, const void *payload, uint32_t size);
/* Stamps a new block, and keeps it. */
void actor_keep(struct actor *actor, struct kept_block block, void *payload);
/* Gives up a block at random. */
struct kept_block actor_drop(struct actor *actor);
