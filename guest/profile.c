/* The table of profiles. */
#include "guest/profile.h"

#include <stddef.h>

enum {
    SYSTEM_PAGES = 6
}; /* configuration, time, and TLS for the most threads */

#define CONSOLE                                                                                    \
    .end = GUEST_KERNEL_END, .max_budget = 256 * GUEST_MIB, .fragments = GUEST_MAX_FRAGMENTS,      \
    .blocks = 16, .threads = GUEST_MAX_THREADS, .service_budget = 8 * GUEST_MIB,                   \
    .region_flags = 0x300, .over_budget = GUEST_OVER_COMMIT_LIMIT,                                 \
    .wrong_unmap = GUEST_NOT_MAPPED_THERE, .kernel = true, .lenient_free = true, .aliases = true,  \
    .lenient_blocks = true

const struct guest_profile guest_profiles[GUEST_PROFILES] = {
    [GUEST_HLE] = {.name = "hle",
                   .end = GUEST_KERNEL_END,
                   .default_budget = 64 * GUEST_MIB,
                   .max_budget = 64 * GUEST_MIB,
                   .fragments = 32,
                   .blocks = 8,
                   .threads = 8,
                   .allocations = GUEST_MAX_ALLOCATIONS,
                   .region_flags = 0x100,
                   .over_budget = GUEST_EXHAUSTED,
                   .wrong_unmap = GUEST_WRONG_STATE,
                   .kernel = true,
                   .places_heap = true,
                   .protect_linear = true},
    [GUEST_OLD3DS] = {.name = "old3ds", .default_budget = 64 * GUEST_MIB, CONSOLE},
    [GUEST_NEW3DS] = {.name = "new3ds",
                      .default_budget = 124 * GUEST_MIB,
                      .new_linear = true,
                      CONSOLE},
    [GUEST_CUSTOM] = {.name = "custom",
                      .end = GUEST_PAGES,
                      .default_budget = 256 * GUEST_MIB,
                      .max_budget = GUEST_PAGES,
                      .fragments = GUEST_MAX_FRAGMENTS,
                      .blocks = GUEST_MAX_BLOCKS,
                      .over_budget = GUEST_OVER_COMMIT_LIMIT},
};

struct guest_window guest_linear_window(bool new_linear)
{
    return new_linear ? (struct guest_window){0x30000, 0x40000}
                      : (struct guest_window){0x14000, 0x1c000};
}

struct guest_window guest_pool(const struct guest_profile *profile, uint32_t budget)
{
    uint32_t first = profile->kernel ? GUEST_KERNEL_END : 0;

    /* Twice what may be in use, so that the gaps between blocks seldom matter. */
    return (struct guest_window){first, first + 2 * (budget + profile->service_budget)};
}

uint32_t guest_most_pages(const struct guest_profile *profile, uint32_t budget)
{
    return budget + profile->service_budget + SYSTEM_PAGES;
}

const char *guest_state_name(uint32_t state)
{
    static const char *const names[] = {
        [GUEST_FREE] = "free",
        [GUEST_CODE] = "code",
        [GUEST_PRIVATE] = "private",
        [GUEST_SHARED] = "shared",
        [GUEST_CONTINUOUS] = "continuous",
        [GUEST_ALIASED] = "aliased",
        [GUEST_ALIAS] = "alias",
        [GUEST_LOCKED] = "locked",
    };

    return state <= GUEST_LOCKED ? names[state] : NULL;
}
