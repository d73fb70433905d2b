/* The guest's vocabulary, and the profiles: rows of data that one implementation reads.
 *
 * Unless a name says `address` or `size`, everything in guest/ counts in pages. A backing page is
 * a page of the space's extent of the heap. The guest's own memory is backed at its own page
 * number; after it comes a pool, from which memory blocks and banks take theirs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GUEST_PAGE_SIZE 4096U
#define GUEST_PAGES 0x100000U
#define GUEST_MIB 256U

enum {
    GUEST_READ = 1,
    GUEST_WRITE = 2,
    GUEST_READ_WRITE = 3,
    GUEST_EXECUTE = 4,
    GUEST_ANY_PERMISSION = 7,
    GUEST_CHANGE = 8, /* only in an access: any page allows it but a constant bank's */
    GUEST_DONT_CARE = 0x10000000,
};

/* What QueryMemory reports. */
enum {
    GUEST_FREE = 0,
    GUEST_CODE = 4,
    GUEST_PRIVATE = 5,
    GUEST_SHARED = 6,
    GUEST_CONTINUOUS = 7,
    GUEST_ALIASED = 8,
    GUEST_ALIAS = 9,
    GUEST_LOCKED = 11,
};

/* What the guest finds in r0. */
typedef uint32_t guest_result;
#define GUEST_OK 0U
#define GUEST_MISALIGNED_ADDRESS 0xe0e01bf1U
#define GUEST_MISALIGNED_SIZE 0xe0e01bf2U
#define GUEST_BAD_COMBINATION 0xe0e01beeU
#define GUEST_OUT_OF_RANGE 0xe0e01bf5U
#define GUEST_WRONG_STATE 0xe0a01bf5U
#define GUEST_NOT_MAPPED_THERE 0xe0a01835U
#define GUEST_EXHAUSTED 0xd86007f3U
#define GUEST_OVER_COMMIT_LIMIT 0xc860180aU
#define GUEST_BAD_HANDLE 0xd8e007f7U

/* Places that all profiles with a kernel share. */
enum {
    GUEST_HEAP_FIRST = 0x08000,
    GUEST_HEAP_END = 0x10000, /* the main stack ends here too, and memory blocks start */
    GUEST_SHARED_END = 0x14000,
    GUEST_CONFIG_PAGE = 0x1ff80,
    GUEST_TIME_PAGE = 0x1ff81,
    GUEST_TLS_PAGE = 0x1ff82,
    GUEST_KERNEL_END = 0x40000,
};

enum {
    GUEST_HLE,
    GUEST_OLD3DS,
    GUEST_NEW3DS,
    GUEST_CUSTOM,
    GUEST_PROFILES,
};

/* The most that any profile allows. */
enum {
    GUEST_MAX_FRAGMENTS = 8192,
    GUEST_MAX_ALLOCATIONS = 16,
    GUEST_MAX_BLOCKS = 64,
    GUEST_MAX_THREADS = 32,
    GUEST_MAX_EDITS = 1024,
    GUEST_MAX_BLOCK_MAPPINGS = 4,
    GUEST_MAX_SLIVERS = 256,
};

struct guest_window {
    uint32_t first, end;
};

struct guest_profile {
    const char *name;
    uint32_t end; /* of the address space */
    uint32_t default_budget, max_budget;
    uint32_t fragments, blocks, threads;
    /* If not 0, so many allocations are told apart. Each is charged in full until its last page is
     * freed, and is pinned whole by a thread's stack or a memory block. */
    uint32_t allocations;
    /* If not 0, service blocks have this budget, and the system's pages are outside any. */
    uint32_t service_budget;
    uint32_t region_flags; /* bits of an operation that make no difference */
    guest_result over_budget, wrong_unmap;
    bool kernel;       /* a loader's layout, ControlMemory, threads; else banks */
    bool new_linear;   /* linear memory is always in the higher window */
    bool places_heap;  /* ALLOC at address 0 takes the lowest gap */
    bool lenient_free; /* FREE ignores permission and source, and accepts size 0 */
    bool aliases;      /* MAP and UNMAP */
    bool protect_linear;
    /* A memory block may be made of the image's data, and be mapped in the heap's window too. A
     * service's may be mapped at address 0, which takes the lowest gap of the old linear window. */
    bool lenient_blocks;
};

extern const struct guest_profile guest_profiles[GUEST_PROFILES];

struct guest_window guest_linear_window(bool new_linear);

/* Where the pool is in an extent that has one. No backing of its own lies past its end. */
struct guest_window guest_pool(const struct guest_profile *profile, uint32_t budget);

/* The most backing pages that a space can use at once. */
uint32_t guest_most_pages(const struct guest_profile *profile, uint32_t budget);

/* NULL for a number that is no state. */
const char *guest_state_name(uint32_t state);

static inline bool guest_window_holds(struct guest_window window, uint32_t first, uint32_t count)
{
    return first >= window.first && (uint64_t)first + count <= window.end;
}

static inline bool guest_is_aligned(uint64_t bytes)
{
    return bytes % GUEST_PAGE_SIZE == 0;
}

static inline uint64_t guest_bytes(uint64_t pages)
{
    return pages * GUEST_PAGE_SIZE;
}

static inline uint64_t guest_pages_for(uint64_t bytes)
{
    return bytes / GUEST_PAGE_SIZE + !guest_is_aligned(bytes);
}
