/* An attachment is one client's use of one heap, and the owner of the blocks that it allocates
 * there. After it is closed it stays for as long as any of them does. */
#pragma once

#include "daemon/model/hosted_heap.h"

struct attachment {
    struct kept_attachment *kept;
    struct client *client;
    struct hosted_heap *hosted;
    struct lease *lease;
    struct account debts;           /* blocks that were freed while it held them */
    struct account guests;          /* the pages of the spaces that it owns */
    struct account held, published; /* only for listings */
    LIST_HEAD(hold_list, hold) holds;
    struct hold_list offers; /* the rows that have nothing but offers left */
    LIST_HEAD(, sender) senders;
    LIST_HEAD(, subscriber) subscribers;
    LIST_ENTRY(attachment) of_client, of_heap;
    block_id reclaim_cursor;
    struct chore chore, leaving_queues;
    struct {
        struct charge record, opening, fragments;
    } charges;
};

/* Visits the attachments of a client (`of_client`) or a heap (`of_heap`), the closed ones too.
 * There may be very many of those. A `break` leaves only one of the two lists. */
#define attachments_for_each(attachment, parent, link)                                             \
    for (int closed = 0; closed <= 1; closed++)                                                    \
        LIST_FOREACH (attachment, closed ? &(parent)->closed_attachments : &(parent)->attachments, \
                      link)

extern struct table attachments;
/* An attachment's index is its owner_id. */
extern struct heap_owner *attachment_owners;

static inline owner_id attachment_id(const struct attachment *attachment)
{
    return (owner_id)(attachment - (const struct attachment *)attachments.live);
}

static inline struct heap_owner *attachment_owner(const struct attachment *attachment)
{
    return &attachment_owners[attachment_id(attachment)];
}

/* The blocks that are orphans once its client has ended: those that no name or queue owns. */
static inline struct account attachment_unowned(const struct attachment *attachment)
{
    const struct heap_owner *owner = attachment_owner(attachment);

    return (struct account){
        .bytes = owner->account.bytes - attachment->published.bytes - owner->queued.bytes,
        .blocks = owner->account.blocks - attachment->published.blocks - owner->queued.blocks};
}

/* NULL for a block that is nobody's. */
static inline struct attachment *attachment_of(const struct block *block)
{
    return block->owner ? (struct attachment *)attachments.live + block->owner : NULL;
}

/* Who pays for its blocks: its client's user, unless it was left behind in a destroyed heap. */
static inline struct user *attachment_payer(const struct attachment *attachment)
{
    return attachment_owner(attachment)->account.parent == &attachment->client->account
               ? attachment->client->user
               : attachment->hosted->payer;
}

/* The id that others see for its client: 0 if it is a user's estate. */
static inline uint32_t attachment_client_id(const struct attachment *attachment)
{
    return client_is_estate(attachment->client) ? 0 : attachment->client->kept->serial;
}

/* Whether its shared blocks are orphans, but for those that names own. */
static inline bool attachment_has_orphans(const struct attachment *attachment)
{
    return attachment->client->kept->ended && !attachment->hosted->kept->common;
}

/* Whether it has blocks that are due to pass to its user's estate. */
static inline bool attachment_has_bequest(const struct attachment *attachment)
{
    return attachment->hosted->kept->common && !hosted_heap_is_destroyed(attachment->hosted) &&
           attachment->client->kept->ended && !client_is_estate(attachment->client) &&
           attachment_owner(attachment)->first;
}

/* Needs the clients, and the table of heaps. */
bool attachments_restore(void);

/* The client's open attachment with this access, or a new one. NULL after a refusal. */
struct attachment *attachment_open(struct client *client, struct hosted_heap *hosted,
                                   bool read_only);
/* The attachment that a client's handle names, if it has the access. NULL after a refusal. */
struct attachment *attachment_find(const struct client *client, uint32_t handle,
                                   enum access access);
/* Starts the chore that reclaims what it has. If it is not open, it is only settled. */
void attachment_close(struct attachment *attachment);
/* Once nothing is left to reclaim. */
void attachment_finish_closing(struct attachment *attachment);
/* Whether it owns no block, and has left no offer. */
bool attachment_is_empty(const struct attachment *attachment);
/* Removes a closed attachment by a chore, if it is empty. */
void attachment_settle(struct attachment *attachment);
/* Removes a closed attachment now. Blocks that it still owns are written off. */
void attachment_remove(struct attachment *attachment);
