/* A guest as the daemon keeps it and everyone else reads it: two copies, and a number that says
 * which is current.
 *
 * The one writer drafts a change in the idle copy. To accept it is one journalled store, so a kill
 * at any instruction leaves the old guest or the new. After the commit it publishes the number.
 * Readers never wait and never write: they read the published copy, then check that the number has
 * not moved.
 */
#pragma once

#include <stdatomic.h>

#include "guest/guest.h"
#include "util/journal.h"

enum {
    GUEST_HISTORY = 1024
};

struct guest_counters {
    uint64_t requests, failures;
    uint64_t generation, exec_generation;
    uint32_t last_operation, last_address, last_result, unused;
};

struct guest_record {
    _Atomic uint64_t published;
    uint64_t accepted;
    struct guest_counters counters;
    /* The pages that each recent change touched, so that a long read need not start again for a
     * change elsewhere. */
    struct guest_window history[GUEST_HISTORY];
    struct guest copies[2];
};

/* ---- The writer ---- */

static inline const struct guest *guest_current(const struct guest_record *record)
{
    return &record->copies[record->accepted & 1];
}

/* The draft or, until the next one starts, the guest that the latest change replaced. */
static inline struct guest *guest_idle(struct guest_record *record)
{
    return &record->copies[~record->accepted & 1];
}

/* Starts a change. The one before it must have been published. */
struct guest *guest_draft(struct guest_record *record);
/* Makes the draft current, and moves the generations that it calls for. */
void guest_accept(struct guest_record *record, const struct journal_file *file);
/* After the journal's commit. */
void guest_publish(struct guest_record *record);
/* Publishes after a restart, which may have left a draft in any state. */
void guest_recover(struct guest_record *record);

/* ---- Readers ---- */

static inline uint64_t guest_read_begin(const struct guest_record *record)
{
    return atomic_load_explicit(&record->published, memory_order_acquire); /* guest_publish */
}

/* Whether what was read of copies[sequence & 1] can be believed. */
static inline bool guest_read_holds(const struct guest_record *record, uint64_t sequence)
{
    atomic_thread_fence(memory_order_acquire); /* the fence in guest_draft */
    return atomic_load_explicit(&record->published, memory_order_relaxed) == sequence;
}

/* Takes a whole copy. Returns its number. */
uint64_t guest_read_copy(const struct guest_record *record, struct guest *copy);

/* As guest_read_copy for a reader that has copy number `known`, but the map of `change` gets only
 * the fragments between `*margins`. Those in the margins are as the reader has them. */
uint64_t guest_read_change(const struct guest_record *record, uint64_t known, struct guest *change,
                           struct guest_margins *margins);

/* Gives a block that is open or mapped. */
bool guest_read_block(const struct guest_record *record, uint32_t handle,
                      struct guest_block *block);

/* Gives the fragment that holds the page, or a Free one that describes the gap. Returns its index,
 * or that of the next. */
uint32_t guest_lookup(const struct guest_record *record, uint32_t page,
                      struct guest_fragment *fragment);

/* QueryMemory's r0 to r5. */
struct guest_region {
    guest_result result;
    uint32_t base, size, permissions, state, flags;
};

struct guest_region guest_query_memory(const struct guest_record *record, uint32_t address);

/* Bytes of guest memory, and what their pages must allow; 0 accepts any that are mapped. */
struct guest_access {
    uint32_t address;
    uint64_t size;
    uint32_t permissions;
    uint32_t bank; /* if not 0, a bank's handle, and `address` is an offset in that bank */
};

/* `offset` is that of the bytes from backing page 0; `done` counts the bytes before them. */
typedef void guest_piece_fn(void *context, int64_t offset, uint64_t done, size_t size);

/* Checks the whole access and then, if `visit` is not NULL, visits its bytes in order. On failure
 * `*fault` is the first address out of reach. */
bool guest_access(const struct guest_record *record, struct guest_access access,
                  guest_piece_fn *visit, void *context, uint32_t *fault);

/* As guest_access, for reading what one map shows however the map changes meanwhile. It may visit
 * bytes more than once, and the last visit counts. */
bool guest_read_pieces(const struct guest_record *record, struct guest_access access,
                       guest_piece_fn *visit, void *context, uint32_t *fault);

/* These copy through `memory`, which is backing page 0. */
bool guest_read(const struct guest_record *record, const unsigned char *memory,
                struct guest_access access, void *out, uint32_t *fault);
bool guest_write(const struct guest_record *record, unsigned char *memory,
                 struct guest_access access, const void *data, uint32_t *fault);
