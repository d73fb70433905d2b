/* One heap in private memory, for the allocator's tests. */
#pragma once

#include "heap/inspect.h"
#include "tests/support/suite.h"

enum {
    OWNER = 1,
    OTHER_OWNER = 2,
    OWNERS = 4,
    PAGE = 4096
};

#define KIB(count) ((uint64_t)(count) << 10)
#define MIB(count) ((uint64_t)(count) << 20)

extern struct heap heap;
extern struct heap_owner owners[OWNERS];
extern uint64_t discarded_bytes;

void fixture_create(uint64_t reserve, bool debug);
/* Validates the heap, unless the test has damaged it on purpose. */
void fixture_destroy(void);
void fixture_expect_damage(void);
void fixture_commit(void);
/* What a new daemon does: undoes the journal, and rebuilds all that is derived. */
void fixture_recover(void);

heap_status try_alloc(struct heap_request request, struct block **block);
/* These commit, and fail the test on a refusal. */
struct block *alloc(uint64_t size);
void release(struct block *block);
unsigned char *payload(const struct block *block);

struct picture {
    struct heap_summary summary;
    struct heap_block_info *blocks;
};

/* Valid until the next but one call, so that two can be compared. */
const struct picture *picture_take(void);
bool pictures_equal(const struct picture *a, const struct picture *b);
