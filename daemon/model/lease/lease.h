/* Leases: runs and spans, whose slots a client allocates and frees by itself. proto/lease_page.h
 * describes what the two sides share, and how a slot is recalled.
 *
 * The heap's records say what is leased. The words say only what the client does with it, and
 * cannot be undone, so each change to a word is safe whether or not the request commits: a vacant
 * slot that is still leased is taken back later, and an adopted word that is still leased reads as
 * it did before.
 *
 *   zone   a fixed stretch of the heap's grains, in which the lease has had spans
 *   plot   a run or a zone: as much of a lease as the daemon looks through in one step
 *   round  a kind of visit to every plot, which may take many slices
 */
#pragma once

#include "daemon/model/attachment.h"
#include "daemon/state/effort.h"
#include "heap/run.h"

enum {
    ZONE_GRAINS = 4096
};

/* What `has_lease` holds for an attachment that has one. */
enum lease_format {
    LEASE_WITHOUT_GRAINS = 1, /* from kept state 1; it is granted nothing more */
    LEASE_WITH_GRAINS,
};

enum round {
    ROUND_RECALL,
    ROUND_IDLE,
    ROUND_TRIM,
    ROUND_DECAY,
    ROUNDS_OF_LEASE
};

struct plot {
    /* For each round, the plots are queued in the order of their last visits. */
    TAILQ_ENTRY(plot) links[ROUNDS_OF_LEASE];
    uint64_t visits[ROUNDS_OF_LEASE]; /* stamps of efforts */
    uint64_t checksum;                /* of its words, at the last decay */
    struct run *run;                  /* NULL for a zone */
    bool is_listed;
};

struct run {
    struct kept_run *kept;
    struct lease *lease;
    _Atomic uint64_t *words;
    struct plot plot;
    bool has_room;        /* it may have vacant slots or holes */
    LIST_ENTRY(run) link; /* among those of its class that have room, or that are spare */
    struct charge charges;
};

struct lease {
    struct attachment *attachment;
    struct kept_file file;
    struct lease_page *page;
    _Atomic uint64_t *grains; /* their words; NULL in the old format */
    struct plot *zones;       /* NULL until it has a span */
    uint32_t word_count, used_words, run_count;
    struct {
        uint32_t head;
        uint32_t replayed; /* entries that an earlier daemon may have served */
        uint32_t goal;     /* the tail, when it was last read */
        uint64_t read_at;  /* the stamp of that effort */
    } queue;
    uint32_t searched_chunk; /* where the search for holes to start a run in has got to */
    uint32_t growths;        /* by request, since a block was last sent back to the lease */
    uint64_t idle_classes;   /* for its latest ROUND_IDLE */
    uint32_t decays_due;
    bool is_decaying;
    uint64_t end_effort; /* when it began, or 0 */
    /* The descriptor store lacked its file, so private memory stands in for it. Nothing can be
     * recalled, adopted or granted, and all stays the client's until it closes the heap. */
    bool is_lost;
    bool is_asking; /* one of its threads is waiting for a grant */
    TAILQ_HEAD(, plot) plots[ROUNDS_OF_LEASE];
    LIST_HEAD(, run) with_room[SIZE_CLASSES], spares[SIZE_CLASSES];
    LIST_ENTRY(lease) link, of_client;
    struct charge charges;
};

extern LIST_HEAD(lease_list, lease) leases;
extern struct table runs;

static inline struct heap *lease_heap(const struct lease *lease)
{
    return &lease->attachment->hosted->heap;
}

static inline uint32_t zone_first_grain(const struct lease *lease, const struct plot *zone)
{
    return (uint32_t)(zone - lease->zones) * ZONE_GRAINS;
}

/* How many words its pieces and spans can have. */
static inline uint64_t lease_most_words(const struct lease *lease)
{
    const struct account *owned = &attachment_owner(lease->attachment)->account;

    return owned->blocks + (lease->zones ? owned->bytes / HEAP_GRAIN : 0);
}

/* Needs the heaps. */
bool leases_restore(void);
bool lease_new(struct attachment *attachment);
/* For a lease that has no plots. */
void lease_remove(struct lease *lease);
/* The client has been using it, so decay will have work to do. */
void lease_note_use(struct lease *lease);
/* Makes the client's next allocation or free ask the daemon, and every one after that. */
void lease_stop(struct lease *lease);
/* Gives back the pages of words that mean nothing. The journal must be empty. */
void lease_discard_words(const struct lease *lease);
uint64_t lease_count_allocs(const struct lease *lease);
uint64_t lease_count_threads(const struct lease *lease);

void plot_unlist(struct lease *lease, struct plot *plot);

/* Readies the lease for spans. False after a refusal. */
bool zones_prepare(struct lease *lease);
/* Lists the zones that some grains lie in. */
void zones_list(struct lease *lease, uint32_t first, uint32_t count);

struct run *run_new(struct lease *lease, uint32_t slot_size);
void run_activate(struct run *run, uint32_t chunk);
/* Retires a run that has no pieces left, and remembers that any other has room. */
void run_settle(struct run *run);
struct run *run_at(const struct hosted_heap *hosted, uint64_t offset);
void run_note_room(const struct hosted_heap *hosted, uint64_t offset);
void run_forget_room(struct run *run);
