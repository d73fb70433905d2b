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

/* A memory block or a bank. It lives while it is open, mapped or exported. */
struct guest_block {
    uint32_t handle; /* 0 in an empty slot */
    uint32_t count;
    int32_t backing;
    uint32_t origin, origin_handle; /* of a foreign block: the space, and its handle there */
    uint8_t place;
    uint8_t permissions, other_permissions;
    uint8_t pin; /* the allocation that it pins, plus one */
    uint8_t open, exported, service, unused;
    char name[GUEST_LABEL_SIZE];
};

struct guest_thread {
    uint8_t live;
    uint8_t pin;
};

struct guest {
    uint32_t format, profile, budget, new_linear;
    uint32_t blocks_made;
    uint32_t used, exempt; /* derived: pages inside the budget, and outside it */
    uint32_t allocations[GUEST_MAX_ALLOCATIONS]; /* the pages that each had at first */
    struct guest_thread threads[GUEST_MAX_THREADS];
    struct guest_block blocks[GUEST_MAX_BLOCKS];
    struct guest_map map;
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

/* ---- guest.c: the whole ---- */

void guest_copy(struct guest *to, const struct guest *from);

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

/* Lists the backing pages in use, sorted and apart. Returns how many ranges there are. */
size_t guest_backing(const struct guest *guest, struct guest_range ranges[GUEST_MAX_RANGES]);

typedef void guest_range_fn(void *context, uint32_t first, uint32_t count);

/* Reports the backing pages that `guest` uses and `other` does not. A NULL `guest` uses all. */
void guest_backing_beyond(const struct guest *guest, const struct guest *other,
                          guest_range_fn *found, void *context);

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
};

/* An open block, or NULL. */
const struct guest_block *guest_block_find(const struct guest *guest, uint32_t handle);
const struct guest_block *guest_block_named(const struct guest *guest, const char *name);

struct guest_answer guest_block_create(struct guest *guest, struct guest_block_request request);
/* Opens a block of the space `origin`, whose extent starts `distance` pages after this one's. */
struct guest_answer guest_block_import(struct guest *guest, const struct guest_block *block,
                                       uint32_t origin, int32_t distance);
/* Says whether other spaces use the block. Then call guest_finish. */
void guest_block_set_exported(struct guest *guest, uint32_t handle, bool exported);
bool guest_imports(const struct guest *guest, uint32_t origin, uint32_t origin_handle);
struct guest_answer guest_block_map(struct guest *guest, uint32_t handle, uint32_t address,
                                    uint32_t permissions);
struct guest_answer guest_block_unmap(struct guest *guest, uint32_t handle, uint32_t address);
struct guest_answer guest_block_close(struct guest *guest, uint32_t handle);

static inline uint32_t guest_block_slot(uint32_t handle)
{
    return handle % GUEST_MAX_BLOCKS;
}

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

/* Printable ASCII that fits in a label with its NUL. */
bool guest_label_is_valid(const char *label, size_t length);

/* ---- saved.c: a guest as the bytes of a checkpoint ---- */

/* The size of what guest_save writes. */
size_t guest_saved_size(const struct guest *guest);

/* Believes nothing in the bytes. Returns what is wrong with them, or NULL. */
const char *guest_load(struct guest *guest, const void *bytes, size_t size);

/* Makes a loaded guest fit to replace `present`. Returns why it cannot, or NULL. */
const char *guest_succeed(struct guest *loaded, const struct guest *present);
