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
    LIST_ENTRY(attachment) of_client, of_heap;
    block_id reclaim_cursor;
    struct chore chore;
    struct {
        struct charge record, opening;
    } charges;
};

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

/* NULL for a block that is nobody's. */
static inline struct attachment *attachment_of(const struct block *block)
{
    return block->owner ? (struct attachment *)attachments.live + block->owner : NULL;
}

/* Needs the clients, and the table of heaps. */
bool attachments_restore(void);

/* The client's open attachment with this access, or a new one. NULL after a refusal. */
struct attachment *attachment_open(struct client *client, struct hosted_heap *hosted,
                                   bool read_only);
/* The attachment that a client's handle names, if it has the access. NULL after a refusal. */
struct attachment *attachment_find(const struct client *client, uint32_t handle,
                                   enum access access);
/* Starts the chore that reclaims what it has. Does nothing if it is not open. */
void attachment_close(struct attachment *attachment);
/* Whether it owns no block, and has left no offer. */
bool attachment_is_empty(const struct attachment *attachment);
/* Removes a closed attachment by a chore, if it is empty. */
void attachment_settle(struct attachment *attachment);
/* Removes a closed attachment now. Blocks that it still owns are written off. */
void attachment_remove(struct attachment *attachment);
