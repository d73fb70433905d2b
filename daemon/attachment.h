/* An attachment is one client's use of one region, and the owner of the blocks that it allocates
 * there. After it is closed it stays for as long as any of them does. */
#pragma once

#include "daemon/region.h"

enum attachment_phase {
    ATTACHMENT_OPEN,
    ATTACHMENT_CLOSING,
    ATTACHMENT_CLOSED
};

struct kept_attachment {
    uint32_t serial;
    uint32_t client, region; /* indexes */
    uint32_t read_only;
    uint32_t phase;
    uint32_t has_lease;
};

struct attachment {
    struct kept_attachment *kept;
    struct client *client;
    struct region *region;
    struct lease *lease;
    struct account debts;  /* blocks that were freed while it held them */
    struct account guests; /* the pages of the spaces that it owns */
    uint64_t held, published;
    LIST_HEAD(, hold) holds;
    LIST_ENTRY(attachment) of_client, of_region;
    block_id reclaim_cursor;
    struct chore chore;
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

/* Needs the clients, and the regions' table. */
bool attachments_restore(void);

/* The attachment that a handle names, if it has the access. NULL after a refusal. */
struct attachment *attachment_find(const struct request *request, uint32_t handle,
                                   enum access access);
/* Starts the chore that reclaims what it has. Does nothing if it is not open. */
void attachment_close(struct attachment *attachment);
/* Removes a closed attachment by a chore, if it owns nothing. */
void attachment_settle(struct attachment *attachment);
/* Removes a closed attachment now. Blocks that it still owns are written off. */
void attachment_remove(struct attachment *attachment);

bool handle_open(struct request *request, const Heapd__Open *open);
bool handle_close(struct request *request, const Heapd__Handle *handle);
bool handle_map_heap(struct request *request, const Heapd__Handle *handle);
