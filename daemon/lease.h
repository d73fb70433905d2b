/* Leases: runs of slots that a client allocates and frees by itself. proto/lease_page.h describes
 * what the two sides share, and how a slot is recalled.
 *
 * The heap's records say which slots are leased. The words say only what the client does with
 * them, and cannot be undone, so each change to a word is safe whether or not the request commits:
 * a vacant slot that is still leased is taken back later, and an adopted word that is still leased
 * reads as it did before. */
#pragma once

#include "daemon/attachment.h"
#include "proto/lease_page.h"

/* One for each size class, and one for all larger slots. */
enum {
    RUN_KINDS = SIZE_CLASSES + 1
};

/* A row outlasts its run: it keeps its words, for the next run of its kind. */
struct kept_run {
    uint32_t serial;
    uint32_t attachment;
    uint32_t number; /* in its lease */
    uint32_t first_word;
    uint32_t slot_size;
    uint32_t chunk;
    uint32_t active;
};

struct run {
    struct kept_run *kept;
    struct lease *lease;
    _Atomic uint64_t *words;
    uint64_t checksum;     /* of its words, at the last decay */
    bool has_room;         /* it may have vacant slots or holes */
    TAILQ_ENTRY(run) link; /* among the active, or the spares of its kind */
    LIST_ENTRY(run) room_link;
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
    uint32_t trims; /* of its region, counting one that has passed it and is not finished */
    bool is_asking; /* one of its threads is waiting for a grant */
    struct run_list active, spares[RUN_KINDS];
    LIST_HEAD(, run) with_room[SIZE_CLASSES];
    LIST_ENTRY(lease) link;
};

/* What a word said when it was read, made safe. */
struct slot {
    struct run *run;
    uint32_t index;
    uint64_t word;
    bool live, was_used;
    unsigned flags;
    uint32_t requested;
};

/* The words that threads are in the middle of taking. */
struct takers {
    uint32_t count;
    uint32_t words[LEASE_THREADS];
};

extern LIST_HEAD(lease_list, lease) leases;

/* lease.c: leases, and the rows of their runs */

/* Needs the regions. */
bool leases_restore(void);
/* Takes back all but the shared slots of a client that has gone. False if time ran out. */
bool lease_end(struct lease *lease);
uint64_t lease_count_allocs(const struct lease *lease);
struct run *run_new(struct lease *lease, uint32_t slot_size);
void run_activate(struct run *run, uint32_t chunk, uint32_t slot_size);
/* Retires a run that has no pieces left, and remembers that any other has room. */
void run_settle(struct run *run);
struct run *run_at(const struct region *region, uint64_t offset);
void run_note_room(const struct region *region, uint64_t offset);
void run_forget_room(struct run *run);
bool handle_map_lease(struct request *request, const Heapd__Handle *handle);

/* lease_grant.c */

bool handle_lease(struct request *request, const Heapd__Lease *wanted);

/* lease_slot.c: reading words, and adopting their slots */

static inline struct slot slot_decode(uint64_t word, uint32_t slot_size)
{
    uint32_t capacity = slot_size - HEAP_HEADER;
    uint32_t requested = word_requested(word);
    bool sensible = requested > 0 && requested <= capacity;

    return (struct slot){
        .word = word,
        .live = word_state(word) > WORD_PARKED,
        .was_used = requested > 0,
        .flags = sensible && word_generation(word) && (word & WORD_SHARED) == WORD_SHARED
                     ? BLOCK_SHARED
                     : 0,
        .requested = sensible ? requested : capacity,
    };
}

struct slot slot_of(struct run *run, uint32_t index);
/* For the offset of a leased slot. */
struct slot slot_read(const struct region *region, uint64_t offset);
/* For any ref. Not live unless a word claims that very ref; the slot may still not be leased. */
struct slot slot_read_shared(const struct region *region, uint64_t ref);
/* Makes a live slot of a piece a block like any other. NULL if the client has changed it. */
struct block *slot_adopt(const struct slot *slot, struct block *piece);
struct block *slot_adopt_shared(struct region *region, uint64_t ref);
void takers_read(struct takers *takers, const struct lease *lease);
bool takers_include(const struct takers *takers, const struct run *run, uint32_t index);

static inline bool slot_is_vacant(const struct run *run, uint32_t index)
{
    return word_state(atomic_load_explicit(&run->words[index], memory_order_relaxed)) ==
           WORD_VACANT;
}

/* Vacant, and no thread is about to make it live. */
static inline bool slot_is_spare(const struct run *run, const struct takers *takers, uint32_t index)
{
    return slot_is_vacant(run, index) && !takers_include(takers, run, index);
}

/* lease_recall.c; each commits as it goes, if the journal was empty */

/* Takes back parked slots, until about `bytes` of them are back. */
void lease_recall(struct lease *lease, uint64_t bytes);
void leases_recall_region(struct region *region);
/* From runs that have not changed since the last decay, takes back the parked slots, and the waste
 * of large ones where it is more than usual. False if time ran out. */
bool lease_recall_cold(struct lease *lease);
/* Takes back what large live slots have beyond their requested sizes. */
void lease_trim_live(struct lease *lease);
/* Frees the run's spare slots; or `everything`, which needs no takers. */
void run_release_slots(struct run *run, const struct takers *takers, bool everything);

/* lease_queue.c: frees that clients did not wait for */

void lease_drain(struct lease *lease);
void leases_drain_own(struct client *client);
void leases_drain_region(struct region *region);
void leases_drain_all(void);
/* The client has been freeing. */
void leases_wake(struct client *client);
