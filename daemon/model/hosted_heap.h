/* A heap as the service hosts it: the allocator's heap with its files, its name, who may open it,
 * and when it ends. To a client that may not read it, it looks exactly like one that does not
 * exist. */
#pragma once

#include "daemon/model/watch.h"

struct hosted_heap {
    struct kept_heap *kept;
    struct user *user;
    struct user *payer; /* the owner, or once it is destroyed a user who keeps it open */
    struct heap heap;
    struct kept_file contents, records;
    uint64_t length;            /* that the file of contents is known to have */
    struct account usage;       /* all its owners' blocks and its guests' pages, for their peak */
    struct account openers;     /* counts the attachments that are open, or being closed */
    struct account subscribers; /* counts those of its queues */
    struct account unowned_guests; /* guest pages that users pay for, and no attachment */
    LIST_HEAD(, attachment) attachments, closed_attachments;
    LIST_HEAD(, name) names;
    LIST_HEAD(, site) sites;
    uint32_t site_count;
    LIST_HEAD(, space) spaces;
    LIST_HEAD(, survey) surveys; /* that are copying it */
    LIST_HEAD(, queue) queues;
    struct watch_list watches;
    void *names_by_text;
    uint32_t *runs_by_chunk;
    uint64_t decay_effort; /* when it began, or 0 */
    bool is_trimming;
    uint32_t decays_due;
    uint64_t charged_fragments;
    struct chore ending, decay, shedding;
    struct {
        struct charge record, reservation, spare_records, waiting;
    } charges;
};

enum access {
    ACCESS_READ = 4,
    ACCESS_WRITE = 2
};

/* Decay needs one tick to see how things stand, one to see that they have not changed, and one for
 * a client that was in the middle of a free. */
enum {
    DECAY_TICKS = 3
};

extern struct table hosted_heaps;

static inline bool hosted_heap_is_destroyed(const struct hosted_heap *hosted)
{
    return !hosted->kept->name[0] && hosted->kept->lifetime != LIFETIME_LOADING;
}

/* Needs the attachments' accounts, which it charges. */
bool hosted_heaps_restore(void);

/* Whether the settings allow the user the heap that an Open describes. */
bool hosted_heap_admissible(const struct user *user, const Heapd__Open *open);
/* NULL after a refusal. The new heap must get an attachment, or be settled. */
struct hosted_heap *hosted_heap_new(struct user *user, gid_t gid, const char name[NAME_SIZE],
                                    const Heapd__Open *open);
/* The user's heap of that name, if the client may know of it. NULL after a refusal. */
struct hosted_heap *hosted_heap_find(const struct client *client, uid_t uid, const char *name);

bool mode_is_valid(uint32_t mode);
/* Whether the client is its owner or root. */
bool hosted_heap_is_ruled_by(const struct hosted_heap *hosted, const struct client *client);
bool hosted_heap_allows(const struct hosted_heap *hosted, const struct client *client,
                        enum access access);
bool hosted_heap_is_visible(const struct hosted_heap *hosted, const struct client *client);

/* Something was freed or leased, so decay will have work to do. */
void hosted_heap_note_use(struct hosted_heap *hosted);
/* Takes its name away at once. It ends with its last client. */
void hosted_heap_unlink(struct hosted_heap *hosted);
/* Whether nothing keeps it any more. */
bool hosted_heap_is_due(const struct hosted_heap *hosted);
/* By a chore, ends the heap if it is due, or finds who pays for it if it was destroyed. */
void hosted_heap_settle(struct hosted_heap *hosted);
/* Gives back its pages from an offset on. False if the slice ran out. */
bool hosted_heap_discard_from(struct hosted_heap *hosted, uint64_t offset);
/* Makes the user pay for the heap itself. */
void hosted_heap_bill(struct hosted_heap *hosted, struct user *payer);
/* For a heap with no attachments, names or spaces left. */
void hosted_heap_remove(struct hosted_heap *hosted);
