/* Leases: runs of slots that a client allocates and frees by itself. proto/lease_page.h describes
 * what the two sides share, and how a slot is recalled.
 *
 * The heap's records say which slots are leased. The words say only what the client does with
 * them, and cannot be undone, so each change to a word is safe whether or not the request commits:
 * a vacant slot that is still leased is taken back later, and an adopted word that is still leased
 * reads as it did before. */
#pragma once

#include "daemon/model/attachment.h"
#include "heap/run.h"

/* One for each size class, and one for all larger slots. */
enum {
    RUN_KINDS = SIZE_CLASSES + 1
};

struct run {
    struct kept_run *kept;
    struct lease *lease;
    _Atomic uint64_t *words;
    uint64_t checksum;     /* of its words, at the last decay */
    bool has_room;         /* it may have vacant slots or holes */
    TAILQ_ENTRY(run) link; /* among the active, or the spares of its kind */
    LIST_ENTRY(run) room_link;
    struct charge charges;
};

TAILQ_HEAD(run_list, run);

struct lease {
    struct attachment *attachment;
    struct kept_file file;
    struct lease_page *page;
    uint32_t word_count, used_words, run_count, active_count;
    uint32_t queue_head;
    uint32_t replayed; /* entries of the queue that an earlier daemon may have served */
    uint32_t decays_due;
    uint32_t runs_to_decay;
    uint32_t trims; /* the heap's count of trims, plus one if an unfinished trim has been here */
    bool is_asking; /* one of its threads is waiting for a grant */
    struct run_list active, spares[RUN_KINDS];
    LIST_HEAD(, run) with_room[SIZE_CLASSES];
    LIST_ENTRY(lease) link;
    struct charge charges;
};

extern LIST_HEAD(lease_list, lease) leases;

/* Needs the heaps. */
bool leases_restore(void);
bool lease_new(struct attachment *attachment);
/* For a lease that has no active runs. */
void lease_remove(struct lease *lease);
/* The client has been using it, so decay will have work to do. */
void lease_note_use(struct lease *lease);
uint64_t lease_count_allocs(const struct lease *lease);

struct run *run_new(struct lease *lease, uint32_t slot_size);
void run_activate(struct run *run, uint32_t chunk, uint32_t slot_size);
/* Retires a run that has no pieces left, and remembers that any other has room. */
void run_settle(struct run *run);
struct run *run_at(const struct hosted_heap *hosted, uint64_t offset);
void run_note_room(const struct hosted_heap *hosted, uint64_t offset);
void run_forget_room(struct run *run);
