/* The journal makes a group of stores to kept memory atomic against a kill at any instruction.
 *
 * Before it changes kept bytes, a caller saves their old value. One store commits the group by
 * emptying the log. Whoever finds the log not empty at start puts the old values back, which is
 * safe to repeat. Only the process can die, not the memory, so compiler barriers order enough.
 */
#pragma once

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Lives in kept memory. Each entry is the old bytes, padded to 8, then a journal_entry. */
struct journal {
    uint64_t length;
    uint64_t capacity;
    unsigned char log[];
};

struct journal_entry {
    uint64_t offset;
    uint32_t file;
    uint32_t size;
};

/* One mapping of kept memory. Entries name it by id, because its address changes between runs. */
struct journal_file {
    struct journal *journal;
    unsigned char *base;
    uint32_t id;
};

static inline size_t journal_padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

/* Saves bytes of the file that the caller is about to change. */
static inline void journal_save(const struct journal_file *file, const void *bytes, size_t size)
{
    struct journal *journal = file->journal;
    uint64_t end = journal->length + journal_padded(size);
    struct journal_entry entry = {(uint64_t)((const unsigned char *)bytes - file->base), file->id,
                                  (uint32_t)size};

    assert(end + sizeof(entry) <= journal->capacity);
    memcpy(journal->log + journal->length, bytes, size);
    memcpy(journal->log + end, &entry, sizeof(entry));
    atomic_signal_fence(memory_order_seq_cst); /* the entry is whole before it counts */
    journal->length = end + sizeof(entry);
    atomic_signal_fence(memory_order_seq_cst); /* and it counts before the bytes change */
}

/* Saves an lvalue and assigns to it. */
#define JOURNAL_SET(file, place, value)                                                            \
    (journal_save((file), &(place), sizeof(place)), (void)((place) = (value)))

static inline void journal_commit(struct journal *journal)
{
    atomic_signal_fence(memory_order_seq_cst);
    journal->length = 0;
    atomic_signal_fence(memory_order_seq_cst);
}

/* Makes an empty journal in `size` bytes of memory. */
struct journal *journal_init(void *memory, size_t size);

typedef void journal_visit_fn(void *context, const struct journal_entry *entry,
                              const unsigned char *old_bytes);

/* Visits the entries since the last commit, newest first. Putting each one's bytes back in that
 * order, and then committing, undoes them all. */
void journal_walk_back(const struct journal *journal, journal_visit_fn *visit, void *context);
