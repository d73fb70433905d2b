/* A guest address space as a plain value, and the calls that change it.
 *
 * Every call works on a draft (guest/record.h). A call that fails may leave the draft half edited:
 * it is then simply dropped, which is how a failure comes to change nothing.
 */
#pragma once

#include "guest/map.h"

enum {
    GUEST_FORMAT = 0x48470001,
    GUEST_TLS_SIZE = 512,
    GUEST_ERROR_SIZE = 160
};

/* Where a block's pages are. */
enum {
    GUEST_BLOCK_POOLED,  /* its own */
    GUEST_BLOCK_SOURCED, /* part of the guest's memory */
    GUEST_BLOCK_FOREIGN, /* another space's */
};

/* A mirrored bank is a copy of memory that the owner keeps elsewhere. After the pages of the copy
 * come as many again, for the bytes that tools have written, and then a bit for each byte that says
 * whether the owner has yet to take it. A constant bank has only the copy. */
enum {
    GUEST_MIRRORED = 1,
    GUEST_CONSTANT = 2,
};

/* A memory block or a bank. It lives while it is open, mapped or exported. */
struct guest_block {
    uint32_t handle; /* 0 in an empty slot */
    uint32_t count;
    int32_t backing;
    uint32_t origin; /* the space that a foreign block is from */
    union {
        uint32_t origin_handle; /* its handle there */
        uint32_t length;        /* of a mirrored bank, in bytes */
    };
    uint8_t place;
    uint8_t permissions, other_permissions;
    uint8_t pin; /* the allocation that it pins, plus one */
    uint8_t open, exported, service, mirror;
    char name[GUEST_LABEL_SIZE];
};

struct guest_thread {
    uint8_t live;
    uint8_t pin;
};

/* Bytes of a mirrored bank that are mapped, but not as whole pages. No fragment is on their pages.
 */
struct guest_sliver {
    uint32_t address, size;
    uint32_t offset; /* in the bank */
    uint8_t permissions, tag, unused[2];
};

struct guest {
    uint32_t format, profile, budget;
    uint8_t new_linear;
    uint8_t has_pool_apart; /* its pool is `pool_apart`, which is empty until a bank needs it */
    uint16_t sliver_count;
    uint32_t blocks_made;
    uint32_t used, exempt; /* derived: pages inside the budget, and outside it */
    uint32_t allocations[GUEST_MAX_ALLOCATIONS]; /* the pages that each had at first */
    struct guest_thread threads[GUEST_MAX_THREADS];
    struct guest_block blocks[GUEST_MAX_BLOCKS];
    struct guest_map map;
    struct guest_sliver slivers[GUEST_MAX_SLIVERS]; /* in address order */
    struct guest_window pool_apart;
    uint32_t unused[3];
};

struct guest_answer {
    guest_result result;
    uint32_t value;
    bool unsupported;
};

static inline const struct guest_profile *guest_profile(const struct guest *guest)
{
    return &guest_profiles[guest->profile];
}

/* The backing pages that the guest's blocks and banks take theirs from. */
static inline struct guest_window guest_own_pool(const struct guest *guest)
{
    return guest->has_pool_apart ? guest->pool_apart
                                 : guest_pool(guest_profile(guest), guest->budget);
}

/* How many bytes of a block can be read and mapped. */
static inline uint64_t guest_block_size(const struct guest_block *block)
{
    return block->mirror ? block->length : guest_bytes(block->count);
}

/* Of a backing page, from backing page 0. */
static inline int64_t guest_offset(int64_t backing)
{
    return backing * GUEST_PAGE_SIZE;
}

/* ---- guest.c: the whole ---- */

void guest_copy(struct guest *to, const struct guest *from);
/* Copies all but the map. */
void guest_copy_rest(struct guest *to, const struct guest *from);
/* Starts a change to a finished guest, so that only what it touches is worked on. */
void guest_begin(struct guest *guest);

/* Ends an edit: drops what nothing refers to, derives the rest, and checks the profile's limits. */
guest_result guest_finish(struct guest *guest);
/* guest_finish, as a call's last step. */
struct guest_answer guest_answer(struct guest *guest, guest_result result, uint32_t value);

/* Leaves nothing but the blocks that other spaces still use. */
void guest_end(struct guest *guest);

struct guest_range {
    uint32_t first, count;
};

enum {
    GUEST_MAX_RANGES = GUEST_MAX_FRAGMENTS + GUEST_MAX_BLOCKS
};

/* Lists the backing pages in use, sorted and apart, but for those of the fragments in the margins.
 * Returns how many ranges there are. */
size_t guest_backing(const struct guest *guest, struct guest_margins margins,
                     struct guest_range ranges[GUEST_MAX_RANGES]);

typedef void guest_range_fn(void *context, uint32_t first, uint32_t count);

/* Reports the backing pages that `guest` uses and `other` does not. The two maps must be the same
 * in the margins. A NULL `guest` uses all that `other` could. */
void guest_backing_beyond(const struct guest *guest, const struct guest *other,
                          struct guest_margins margins, guest_range_fn *found, void *context);

/* The block that has a backing page, or NULL. */
const struct guest_block *guest_block_at(const struct guest *guest, int64_t page);
/* Whether a backing page is the guest's own memory, or a block's. */
bool guest_uses(const struct guest *guest, int64_t page);

/* A fragment or a sliver. */
struct guest_mapping {
    uint32_t address;
    uint64_t size;
    int64_t offset; /* of its bytes, from backing page 0 */
    uint8_t permissions, state;
    const struct guest_block *block; /* that it shows, or NULL */
    const char *label;
};

/* Goes through a guest's mappings in address order. Start it with the guest and zeros. */
struct guest_cursor {
    const struct guest *guest;
    uint32_t fragment, sliver;
};

bool guest_next_mapping(struct guest_cursor *cursor, struct guest_mapping *mapping);

/* ---- layout.c: the start, and the system's pages ---- */

struct guest_segment {
    uint32_t address, size;
};

/* Zero means the default. */
struct guest_layout {
    uint32_t profile;
    uint64_t budget_size;
    bool new_linear;
    struct guest_segment text, rodata, data;
    uint32_t bss_size, stack_size;
    bool has_pool_apart;
};

bool guest_init(struct guest *guest, const struct guest_layout *layout,
                char error[GUEST_ERROR_SIZE]);

/* `memory` is backing page 0, here and everywhere. The pages must be zero. */
void guest_fill_system_pages(const struct guest *guest, unsigned char *memory);
void guest_set_ticks(unsigned char *memory, uint64_t ticks);

/* Answers with the thread's TLS slot, which the caller zeroes. */
struct guest_answer guest_thread_start(struct guest *guest, uint32_t stack_top);
struct guest_answer guest_thread_exit(struct guest *guest, uint32_t tls);

/* ---- control.c ---- */

enum {
    GUEST_OP_FREE = 1,
    GUEST_OP_ALLOC = 3,
    GUEST_OP_MAP = 4,
    GUEST_OP_UNMAP = 5,
    GUEST_OP_PROTECT = 6,
    GUEST_OP_ALLOC_LINEAR = 0x10003,
};

struct guest_control {
    uint32_t operation, address, source, size, permissions;
};

struct guest_answer guest_control_memory(struct guest *guest, struct guest_control call);

/* ---- block.c: memory blocks and banks ---- */

struct guest_block_request {
    uint32_t address;
    uint64_t size;
    uint32_t permissions, other_permissions;
    bool service;
    const char *name; /* of a bank */
    uint8_t mirror;   /* if not 0, the size need not be whole pages */
};

/* An open block, or NULL. */
const struct guest_block *guest_block_find(const struct guest *guest, uint32_t handle);
const struct guest_block *guest_block_named(const struct guest *guest, const char *name);

/* How many pages a mirrored bank of this length takes. */
uint64_t guest_mirror_pages(uint8_t mirror, uint64_t length);
/* A new handle for a block in this slot. It fits in 24 bits. */
uint32_t guest_handle_new(struct guest *guest, uint32_t slot);
/* Whether no block has any of these pages of the pool. */
bool guest_pool_is_free(const struct guest *guest, uint32_t first, uint32_t count);
/* Sets the block's backing to the lowest gap of the pool that fits it, if there is one. */
bool guest_pool_place(const struct guest *guest, struct guest_block *block);

struct guest_answer guest_block_create(struct guest *guest, struct guest_block_request request);
/* Opens a block of the space `origin`, whose extent starts `distance` pages after this one's. */
struct guest_answer guest_block_import(struct guest *guest, const struct guest_block *block,
                                       uint32_t origin, int32_t distance);
/* Says whether other spaces use the block. Then call guest_finish. */
void guest_block_set_exported(struct guest *guest, uint32_t handle, bool exported);
/* Whether it has a block of another space, or another has one of its own. */
bool guest_shares(const struct guest *guest);
bool guest_imports(const struct guest *guest, uint32_t origin, uint32_t origin_handle);
struct guest_answer guest_block_map(struct guest *guest, uint32_t handle, uint32_t address,
                                    uint32_t permissions);
struct guest_answer guest_block_unmap(struct guest *guest, uint32_t handle, uint32_t address);
struct guest_answer guest_block_close(struct guest *guest, uint32_t handle);

static inline uint32_t guest_block_slot(uint32_t handle)
{
    return handle % GUEST_MAX_BLOCKS;
}

bool guest_text_is_printable(const char *text, size_t length);
/* Printable ASCII that fits in a label with its NUL. */
bool guest_label_is_valid(const char *label, size_t length);

/* A fragment that shows all of a block. */
struct guest_fragment guest_block_fragment(const struct guest_block *block, uint32_t first,
                                           uint32_t permissions);

/* ---- edit.c: the custom profile's changes to its map ---- */

enum {
    GUEST_EDIT_MAP,
    GUEST_EDIT_PROTECT,
    GUEST_EDIT_UNMAP
};

struct guest_edit {
    uint32_t kind, address;
    uint64_t size;
    uint32_t permissions, bank;
    uint64_t bank_offset;
    const char *label; /* empty for the bank's name */
};

/* One of up to GUEST_MAX_EDITS edits, after which comes guest_finish. Returns what is wrong with
 * it, or NULL. */
const char *guest_edit(struct guest *guest, const struct guest_edit *edit);
